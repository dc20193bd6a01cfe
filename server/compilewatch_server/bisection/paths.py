"""What a path in PyTorch's repository is: where the wheel ships it, and whether a failure points to it."""

import re
from collections.abc import Iterable

from compilewatch_common.overlays import is_overlay_path
from compilewatch_common.vocabulary import Layer

_IN_PLACE = re.compile(
    r"torch/(?!csrc/|lib/).+\.(py|jinja|json|yaml)|torch/_inductor/.+\.(h|cpp|cu|cuh|ld)|"
    r"torch/csrc/inductor/aoti_runtime/model\.h|torchgen/.+\.py|"
    r"functorch/(__init__|(_src|compile|dim|einops|experimental)/.+)\.py"
)
_HEADER = re.compile(
    r"(?:aten/src/(?=ATen/(?!templates/|test/))|(?=c10/|torch/(?:csrc/|headeronly/|[^/]+$)))(.+\.(?:h|hpp|cuh))"
)
_INERT = re.compile(r"(test|docs|benchmarks)/.+|.+\.(md|rst|pyi)")
_FRAME = re.compile(r'File "[^"\n]{0,500}/(torch/[\w/]{1,200}\.py)"', re.ASCII)
_PLACE = re.compile(r"\w+ at ([\w/]{1,200}\.py):", re.ASCII)
_LAYERS: dict[Layer, tuple[str, ...]] = {
    "dynamo": ("torch/_dynamo", "torch/csrc/dynamo"),
    "aotautograd": ("torch/_functorch", "torch/_decomp", "torch/_subclasses"),
    "inductor": ("torch/_inductor", "torch/csrc/inductor"),
}
_LAYER_WEIGHT, _FRAME_WEIGHT, _PLACE_WEIGHT, _GUILTY_WEIGHT = 1, 2, 4, 8
_MAX_FRAMES = 300

Leads = dict[str, int]
"""Files and folders that a failure points to, each with a weight, the most telling first."""


def in_wheel(path: str) -> list[str]:
    """List where in site-packages torch reads this file at run time. Nowhere if only a C++ build uses it."""
    places = [path] if _IN_PLACE.fullmatch(path) else []
    if header := _HEADER.fullmatch(path):
        places.append(f"torch/include/{header[1]}")
    return list(filter(is_overlay_path, places))


def is_native(path: str) -> bool:
    """Say whether a file may alter the binaries or dependencies. Headers and torchgen do, though shipped."""
    is_only_read = in_wheel(path) == [path] and not path.startswith("torchgen/")
    return not (is_only_read or _INERT.fullmatch(path))


def leads(layer: Layer | None, signature: str | None, log: str, guilty: str | None = None) -> Leads:
    """Weigh what a failure points to. `guilty` is the file that its explanation blames."""
    place = _PLACE.match(signature or "")
    found = {f"torch/{place[1]}": _PLACE_WEIGHT} if place else {}
    found |= dict.fromkeys(_LAYERS[layer] if layer else (), _LAYER_WEIGHT)
    for path in reversed(_FRAME.findall(log)[:_MAX_FRAMES]):
        found.setdefault(path, _FRAME_WEIGHT)
    if guilty and re.fullmatch(r"torch/[\w/]{1,200}\.py", guilty, re.ASCII):
        return {guilty: _GUILTY_WEIGHT} | found | {guilty: _GUILTY_WEIGHT}
    return found


def touches(paths: Iterable[str], lead: str) -> bool:
    return any(path == lead or path.startswith(f"{lead}/") for path in paths)
