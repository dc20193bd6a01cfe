"""Works out where in PyTorch's repository the files that a patch names lie."""

import re
from dataclasses import dataclass
from itertools import takewhile

from compilewatch_common.overlays import in_wheel

_AT_THE_TOP = re.compile(
    r"torch|torchgen|functorch|aten|c10|caffe2|cmake|third_party|test|docs|benchmarks|tools|scripts|"
    r"\.ci|\.github|setup\.py"
)
_GIT_PREFIX = re.compile(r"^[abciw]/")
_LONGEST_NAME = 1000


@dataclass(frozen=True)
class Placing:
    paths: dict[str, str]
    """The path from the repository's top, for each name."""
    is_doubtful: bool
    """Whether the names could also be meant otherwise."""


def place(names: list[str]) -> Placing:
    """Find each name's path from the repository's top.

    The top is a folder that holds all of the files, and directly holds one of PyTorch's own, such as `torch`
    or `test`. In `/home/me/test/pytorch/torch/fx/node.py`, two folders do. Those from which the patch changes
    a file that torch runs come first. Of these, git's own top is taken, or else the innermost.
    If no folder does, the names start inside `torch/`.
    """
    # Diffs that were joined into one patch may have been written in both ways.
    groups = ([name for name in names if name.startswith("/") == kind] for kind in (True, False))
    found = [_place_together(group) for group in groups if group]
    paths = {name: path for each in found for name, path in each.paths.items()}
    return Placing(paths, any(each.is_doubtful for each in found))


def one_name(old: str, new: str) -> str:
    """Name the one file that a diff names twice, as in `lowering.py.orig` and `lowering.py`."""
    (old_copy, _, rest), (new_copy, _, new_rest) = old.partition("/"), new.partition("/")
    is_copied = rest and rest == new_rest and old_copy != new_copy
    if is_copied and not any(map(_AT_THE_TOP.fullmatch, (old_copy, new_copy))):
        return f"b/{rest}"

    def clarity(name: str) -> tuple[bool, bool]:
        placed = place([name])
        return bool(in_wheel(placed.paths[name])), not placed.is_doubtful

    return max(new, old, key=clarity)


def _place_together(names: list[str]) -> Placing:
    split = [_parts(name) for name in names]
    levels = zip(*(parts[:-1] for parts in split), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    depths = [n for n in range(shared, -1, -1) if any(_AT_THE_TOP.fullmatch(parts[n]) for parts in split)]
    if not depths:
        return Placing({name: "/".join(["torch", *_parts(name)]) for name in names}, is_doubtful=True)
    if all(map(_GIT_PREFIX.match, names)):
        depths.sort(key=bool)
    readings = [["/".join(parts[depth:]) for parts in split] for depth in depths]
    paths = next((paths for paths in readings if any(map(in_wheel, paths))), readings[0])
    return Placing(dict(zip(names, paths, strict=True)), is_doubtful=len(readings) > 1)


def _parts(name: str) -> list[str]:
    path = _GIT_PREFIX.sub("", name[-_LONGEST_NAME:].removeprefix("./")).rpartition("-packages/")[2]
    # The wheel keeps the repository's headers under `torch/include/`, and ATen's without `aten/src/`.
    path = path.replace("torch/include/ATen/", "aten/src/ATen/").replace("torch/include/", "")
    return path.split("/")
