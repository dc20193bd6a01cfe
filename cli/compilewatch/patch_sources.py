"""Gets the patch that `try` is given: from a file, a working tree or a pull request."""

import sys
from pathlib import Path

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.files import decode, read_text
from compilewatch_common.git import GitError, git
from compilewatch_common.patches import MAX_PATCH_BYTES
from compilewatch_common.references import IssueRef
from compilewatch_common.settings import Settings
from compilewatch_server.github.client import GitHub
from compilewatch_server.github.errors import GitHubError, Unknown

# The user's own git configuration must not alter the format.
_DIFF = "diff --no-color --no-ext-diff --no-textconv --no-renames --src-prefix=a/ --dst-prefix=b/ -U3".split()


def from_file(path: Path) -> str:
    if str(path) == "-":
        return decode(sys.stdin.buffer.read(MAX_PATCH_BYTES + 1), "standard input")
    return read_text(path, MAX_PATCH_BYTES)


def from_pull_request(settings: Settings, pull: IssueRef) -> tuple[str, list[str]]:
    """Fetch a pull request's changes, with its parents' if ghstack made it. Also return notes on that."""
    with GitHub.configured(settings.github) as github:
        branches = github.pull(pull)
        if branches.stack is None:
            return github.pull_diff(pull).decode(errors="replace"), []
        try:
            diff = github.branch_diff(pull.repository, branches.trunk, branches.stack)
            note = f"with any parents in its ghstack stack ({branches.trunk}...{branches.stack})"
        except Unknown as error:
            # A stack's branches are deleted once it lands or is closed.
            diff = github.pull_diff(pull)
            note = f"without the parents that it may need, since {branches.stack} cannot be had ({error})"
        except GitHubError as error:
            raise CompilewatchError(f"--pr: cannot fetch {pull} with its ghstack parents: {error}") from error
    return diff.decode(errors="replace"), [f"{pull} is tried {note}."]


def from_tree(tree: Path, base: str, undoing: bool = False) -> str:
    """Write a working tree's differences from `base` as a patch, new files included. Nothing is altered."""
    diff = [*_DIFF, "-R"] if undoing else _DIFF
    parts = [_git(tree, *diff, "--relative", "--end-of-options", base, "--")]
    untracked = _git(
        tree, "ls-files", "-z", "--others", "--exclude-standard", "--", "torch", "torchgen", "functorch"
    )
    for name in filter(None, untracked.split("\0")):
        parts.append(_git(tree, *diff, "--no-index", "--", "/dev/null", name))
    if not any(parts):
        raise CompilewatchError(
            f"--tree: {tree} does not differ from {base}; name an earlier commit with --base"
        )
    return "".join(parts)


def _git(tree: Path, *arguments: str) -> str:
    try:
        return git(tree, *arguments).decode(errors="replace")
    except GitError as error:
        raise CompilewatchError(f"--tree: {str(error).splitlines()[0]}") from error
