"""Reads a git clone of PyTorch. Its branches and working tree are never touched."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from io import BytesIO
from pathlib import Path

from compilewatch_common.git import GitError, git
from compilewatch_common.overlays import MAX_OVERLAY_BYTES, in_wheel, pack
from compilewatch_common.targets import CommitOverlay, shown_size
from compilewatch_server.bisection import spans
from compilewatch_server.bisection.spans import Edit, Logged, Span, Unavailable

log = logging.getLogger(__name__)

_UNREADABLE = "The clone could not be read; the server's log says why."
_ORDINARY_FILE = "100"


class Clone:
    """A git clone. Every method raises `Unavailable`, and takes only ids that `spans.is_sha` accepts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def message(self, sha: str) -> str:
        self._require(sha, "nightly")
        return self._text("cat-file", "commit", sha).partition("\n\n")[2]

    def span(self, old: str, new: str) -> Span:
        self._require(new, "main")
        self._require(old, "main")
        walk = ("rev-list", "--first-parent", f"{old}..{new}")
        if (count := int(self._text(*walk, "--count"))) > spans.MAX_COMMITS:
            return spans.too_long(old, new, count)
        lines = self._text(*walk, "--reverse", "--format=%P:%s").split("\n")
        shas = [line.removeprefix("commit ") for line in lines[:-1:2]]
        parents = [line.partition(":")[0][:40] for line in lines[1::2]]
        titles = [spans.title_of(line.partition(":")[2]) for line in lines[1::2]]
        edits = self._edits([f"{sha} {parent}".strip() for sha, parent in zip(shas, parents, strict=True)])
        commits = [Logged(sha, title, tuple(edits[sha])) for sha, title in zip(shas, titles, strict=True)]
        span = Span(old, new, count, commits)
        if parents[:1] != [old]:
            return replace(span, obstacle="In the clone, the newer build does not descend from the older.")
        if self._largest_overlay(span) > MAX_OVERLAY_BYTES:
            limit = shown_size(MAX_OVERLAY_BYTES)
            return replace(span, obstacle=f"The files that changed pass the limit of {limit} for an overlay.")
        return span

    def overlay(self, span: Span, sha: str) -> CommitOverlay:
        files = span.files_at(sha)
        blobs = set(filter(None, files.values()))
        stream, packed = BytesIO(self._git("cat-file", "--batch", lines=blobs)), {}
        while header := stream.readline().decode():
            blob, size = _described(header)
            packed[blob] = pack(stream.read(size + 1)[:size])
        return CommitOverlay(sha=sha, files={path: blob and packed[blob] for path, blob in files.items()})

    def _edits(self, commits_and_parents: list[str]) -> dict[str, list[Edit]]:
        options = ("--stdin", "-r", "-z", "--raw", "--no-abbrev", "--no-renames")
        fields = iter(self._text("diff-tree", *options, lines=commits_and_parents).split("\0"))
        edits, sha = defaultdict(list), ""
        for field in fields:
            if not field.startswith(":"):
                sha = field
                continue
            old_mode, new_mode, old, new, _ = field[1:].split()
            was_file, is_file = (mode.startswith(_ORDINARY_FILE) for mode in (old_mode, new_mode))
            edits[sha].append(Edit(next(fields), old if was_file else None, new if is_file else None))
        return edits

    def _largest_overlay(self, span: Span) -> int:
        """Bound an overlay's size by taking every file at its largest."""
        versions: dict[str, set[str]] = defaultdict(set)
        for edit in (edit for commit in span.commits for edit in commit.edits):
            for place in in_wheel(edit.path):
                versions[place].update(filter(None, (edit.old, edit.new)))
        answer = self._text("cat-file", "--batch-check", lines=set().union(*versions.values()))
        sizes = dict(map(_described, answer.splitlines()))
        return sum(max((sizes[blob] for blob in blobs), default=0) for blobs in versions.values())

    def _require(self, sha: str, branch: str) -> None:
        if self._has(sha):
            return
        for remote in self._text("remote").split():
            log.info("Fetching commit %.12s into the clone from %s", sha, remote)
            # The ref tells the next fetch what we have.
            wanted = f"+{sha}:refs/compilewatch/{branch}"
            with contextlib.suppress(Unavailable):
                options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
                self._git("fetch", *options, "--", remote, wanted)
            if self._has(sha):
                return
        raise Unavailable(f"The clone lacks commit {sha[:12]}, and could not fetch it.")

    def _has(self, sha: str) -> bool:
        return self._text("cat-file", "--batch-check", lines=[sha]).split()[1] == "commit"

    def _text(self, *arguments: str, lines: Collection[str] = ()) -> str:
        return self._git(*arguments, lines=lines).decode(errors="replace")

    def _git(self, *arguments: str, lines: Collection[str] = ()) -> bytes:
        try:
            return git(
                self._folder, *arguments, lines=lines, GIT_CEILING_DIRECTORIES=str(self._folder.parent)
            )
        except GitError as error:
            log.warning("git %s failed in %s: %s", arguments[0], self._folder, error)
            raise Unavailable(_UNREADABLE) from error


def _described(line: str) -> tuple[str, int]:
    match line.split():
        case [blob, "blob", size]:
            return blob, int(size)
    raise Unavailable("The clone lacks the content of some files.")
