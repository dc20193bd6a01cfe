"""Which paths in PyTorch's repository a failure points to."""

import re
from collections.abc import Iterable

from compilewatch_common.vocabulary import Layer

_FRAME = re.compile(r'File "[^"\n]{0,500}/(torch/[\w/]{1,200}\.py)"', re.ASCII)
_PLACE = re.compile(r"\w+ at ([\w/]{1,200}\.py):", re.ASCII)
_LAYERS: dict[Layer, tuple[str, ...]] = {
    "dynamo": ("torch/_dynamo", "torch/csrc/dynamo"),
    "aotautograd": ("torch/_functorch", "torch/_decomp", "torch/_subclasses"),
    "inductor": ("torch/_inductor", "torch/csrc/inductor"),
    "export": ("torch/export", "torch/_export"),
}
_LAYER_WEIGHT, _FRAME_WEIGHT, _PLACE_WEIGHT, _GUILTY_WEIGHT = 1, 2, 4, 8
_MAX_FRAMES = 300

Leads = dict[str, int]
"""Files and folders that a failure points to, each with a weight, the most telling first."""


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
