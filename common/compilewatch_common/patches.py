"""Reads a patch to PyTorch, says which of its files can be tried without a C++ build, and applies those."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.overlays import in_wheel, is_native
from compilewatch_common.patch_paths import one_name, place

MAX_PATCH_BYTES = 1_000_000
_NAMED = 5
# `diff -N` dates a file that is absent at the epoch, in local time.
_EPOCH = re.compile(r"\b19(69|70)\b")
_BUILT = re.compile(
    r"(aten|c10|caffe2|cmake|third_party|torch/csrc|tools/autograd)/.+|setup\.py|"
    r"(.+/)?CMakeLists\.txt|.+\.(c|cc|cpp|cu|cuh|h|hpp|mm|metal|bzl)"
)


class BadPatch(CompilewatchError):
    """A patch that cannot be tried."""


@dataclass(frozen=True)
class FileChange:
    old: str | None
    """Its path in the repository before the patch, or None for a new file."""
    new: str | None
    hunks: list[Hunk]
    guessed_from: str | None = None
    """Its name in the patch, if that does not make clear where it lies."""

    @property
    def path(self) -> str:
        return self.new or self.old or ""

    def absence(self) -> str:
        """Say why a build that lacks the file cannot be patched."""
        if self.guessed_from is None:
            return f"the patch does not apply: this build has no file {self.old}"
        return (
            f"the patch does not make clear where in torch {self.guessed_from[:200]} lies, and this build "
            f"has no file {self.old}; write it with `git diff` at the top of the repository"
        )


@dataclass(frozen=True)
class Patch:
    text: str
    changes: list[FileChange]
    """Those to files that torch reads as it runs."""
    notes: list[str]

    def apply(self, read: Callable[[str], bytes | None]) -> dict[str, bytes | None]:
        """Work out the new content of each file, by its path from site-packages. `read` gives the old."""
        files: dict[str, bytes | None] = {}

        def present(path: str) -> bytes | None:
            return files[path] if path in files else read(path)

        for change in self.changes:
            sources, targets = in_wheel(change.old or ""), in_wheel(change.new or "")
            before = next((found for found in map(present, sources) if found is not None), None)
            if change.old and before is None:
                raise BadPatch(change.absence())
            if not change.old and any(present(path) is not None for path in targets):
                raise BadPatch(f"the patch does not apply: this build has {change.new} already")
            lines = (before or b"").decode(errors="surrogateescape").removesuffix("\n").split("\n")
            after = "".join(f"{line}\n" for line in _patched(lines if before else [], change))
            files |= dict.fromkeys(sources) | dict.fromkeys(targets, after.encode(errors="surrogateescape"))
        return files


def read_patch(text: str) -> Patch:
    """Parse a unified diff. Raise `BadPatch` if it needs a C++ build or changes nothing that can be tried."""
    if len(text.encode(errors="replace")) > MAX_PATCH_BYTES:
        raise BadPatch(f"the patch is larger than the limit of {MAX_PATCH_BYTES:,} bytes")
    uncoloured = re.sub(r"\x1b\[[\d;]*m", "", text)
    text = uncoloured.replace("\r\n", "\n").removeprefix("\ufeff").removesuffix("\n") + "\n"
    try:
        every = _changes(PatchSet(text))
    except UnidiffParseError as error:
        raise BadPatch(f"the patch is damaged or cut short: {str(error).strip()[:200]}") from error
    if not every:
        raise BadPatch("this is no patch: give a unified diff, as `git diff` writes it")
    shipped = [each for each in every if in_wheel(each.path)]
    others = [each.path for each in every if not in_wheel(each.path)]
    if built := [path for path in others if is_native(path) and _BUILT.fullmatch(path)]:
        raise BadPatch(f"the patch needs a C++ build, since it changes {_listed(built)}")
    if not shipped:
        raise BadPatch(f"the patch changes no file that torch runs, only {_listed(others)}")
    notes = [f"Passed over, since torch does not run them: {_listed(others)}."] if others else []
    if half := [each.path for each in shipped if is_native(each.path)]:
        notes.append(f"torch's own libraries were built without the changes to {_listed(half)}.")
    return Patch(text, shipped, notes)


def _changes(files: PatchSet) -> list[FileChange]:
    named = [(file, *_names(file)) for file in files]
    placing = place([name for _, *names in named for name in names if name])
    changes = []
    for file, old_name, new_name in named:
        old, new = (placing.paths[name] if name else None for name in (old_name, new_name))
        if in_wheel(new or "") and (file.is_binary_file or "\ncopy from " in str(file.patch_info)):
            raise BadPatch(
                f"the patch does not hold the text of {new}; write it with `git diff --no-renames`"
            )
        changes.append(FileChange(old, new, list(file), old_name if placing.is_doubtful else None))
    return changes


def _names(file: PatchedFile) -> tuple[str | None, str | None]:
    """Read a file's names before and after the patch. It has none on a side where it is absent."""
    old, new = (name.strip('"') for name in (file.source_file, file.target_file))
    is_added = old == "/dev/null" or _is_absent(file.source_timestamp, [h.source_length for h in file])
    is_removed = new == "/dev/null" or _is_absent(file.target_timestamp, [h.target_length for h in file])
    # Only git's header tells of a new name.
    if "/dev/null" not in (old, new) and not re.search(r"\n(rename|copy) from ", str(file.patch_info)):
        old = new = one_name(old, new)
    return None if is_added else old, None if is_removed else new


def _is_absent(timestamp: str | None, lengths: list[int]) -> bool:
    return lengths == [0] and bool(_EPOCH.search(timestamp or ""))


def _patched(lines: list[str], change: FileChange) -> Iterator[str]:
    """Yield the lines after the hunks. A hunk may have moved, but all of its context must be there."""
    done = shift = 0
    for hunk in change.hunks:
        old = [line.value.removesuffix("\n") for line in hunk if line.is_context or line.is_removed]
        expected = hunk.source_start - bool(old)
        start = _nearest(lines, old, done, expected + shift)
        new = [line.value.removesuffix("\n") for line in hunk if line.is_context or line.is_added]
        already = (
            _nearest(lines, new, done, expected + shift) if len(new) > len(old) or start is None else None
        )
        if start is None or (already is not None and old and already <= start < already + len(new)):
            cause = "is in this build already" if new and already is not None else "does not match this build"
            raise BadPatch(
                f"the patch does not apply: its change at line {hunk.source_start} of {change.path} {cause}"
            )
        yield from lines[done:start] + new
        done, shift = start + len(old), start - expected
    yield from lines[done:]


def _nearest(lines: list[str], wanted: list[str], first: int, expected: int) -> int | None:
    """Find the run of lines that is closest to where it was expected. Editors strip trailing spaces."""
    have, want = ([line.rstrip() for line in each] for each in (lines, wanted))
    starts = sorted(range(first, len(have) - len(want) + 1), key=lambda start: abs(start - expected))
    return next((start for start in starts if have[start : start + len(want)] == want), None)


def _listed(paths: list[str]) -> str:
    paths = list(dict.fromkeys(paths))
    return ", ".join(path[:200] for path in paths[:_NAMED]) + (
        f" and {len(paths) - _NAMED} more" if paths[_NAMED:] else ""
    )
