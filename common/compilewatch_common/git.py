"""Runs git, which is never left waiting for someone to answer it."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path

from compilewatch_common.errors import CompilewatchError

_SECONDS = 300
# Set when we are started from a git hook or by `git bisect run`, and then about another repository.
_FOREIGN = {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_INDEX_FILE"}
_OURS = {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", "GIT_OPTIONAL_LOCKS": "0"}


class GitError(CompilewatchError):
    """git failed. The message is git's own, which may hold a URL and so a password."""


def git(folder: Path, *arguments: str, lines: Collection[str] = (), **variables: str) -> bytes:
    """Run git in a folder, with `lines` as its input, and return its output."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments],
            input="".join(f"{line}\n" for line in lines).encode(),
            env={name: os.environ[name] for name in os.environ.keys() - _FOREIGN} | _OURS | variables,
            capture_output=True,
            timeout=_SECONDS,
            start_new_session=True,  # So that ssh cannot ask for a password either.
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git could not be run: {error}") from error
    if done.returncode not in (0, int("--no-index" in arguments)):  # That form exits 1 when files differ.
        raise GitError(done.stderr.decode(errors="replace").strip() or f"git exited with {done.returncode}")
    return done.stdout
