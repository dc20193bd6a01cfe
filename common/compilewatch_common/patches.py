"""Reads a patch to PyTorch, says which of its files can be tried without a C++ build, and applies those."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.overlays import in_wheel, is_native

MAX_PATCH_BYTES = 1_000_000
_NAMED = 5
_TOP = re.compile(
    r"(?:^|/)(?=(?:torch|torchgen|functorch|aten|c10|test|docs|benchmarks|tools|third_party|cmake|caffe2)/)"
)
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

    @property
    def path(self) -> str:
        return self.new or self.old or ""


@dataclass(frozen=True)
class Patch:
    text: str
    changes: list[FileChange]
    """Those to files that torch reads as it runs."""
    notes: list[str]

    def apply(self, read: Callable[[str], bytes | None]) -> dict[str, bytes | None]:
        """Work out the new content of each file, by its path from site-packages. `read` gives the old."""
        files: dict[str, bytes | None] = {}

        def present(place: str) -> bytes | None:
            return files[place] if place in files else read(place)

        for change in self.changes:
            sources, targets = in_wheel(change.old or ""), in_wheel(change.new or "")
            before = next((found for found in map(present, sources) if found is not None), None)
            if change.old and before is None:
                raise BadPatch(f"the patch does not apply: this build has no file {change.old}")
            if not change.old and any(present(place) is not None for place in targets):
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
        every = [_change(each) for each in PatchSet(text)]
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


def _change(file: PatchedFile) -> FileChange:
    old, new = _repository_path(file.source_file), _repository_path(file.target_file)
    # `diff -u lowering.py.orig lowering.py` names one file twice. Only git's header tells of a new name.
    is_renamed, is_copied = (f"\n{verb} from " in str(file.patch_info) for verb in ("rename", "copy"))
    if old and new and not (is_renamed or is_copied):
        old = new = new if in_wheel(new) or not in_wheel(old) else old
    if in_wheel(new or "") and (file.is_binary_file or is_copied):
        raise BadPatch(f"the patch does not hold the text of {new}; write it with `git diff --no-renames`")
    return FileChange(old, new, list(file))


def _repository_path(name: str) -> str | None:
    """Drop whatever precedes the repository's own folders: `a/`, a clone's path, or site-packages."""
    if name == "/dev/null":
        return None
    name = name.strip('"').rpartition("-packages/")[2]
    top = _TOP.search(name)
    path = name[top.end() :] if top else re.sub(r"^[abciw]/", "", name)
    return path.removeprefix("torch/include/") if path.startswith("torch/include/torch/") else path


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
