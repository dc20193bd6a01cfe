"""Compares the compile work of two runs of one script, and of many scripts together."""

from collections.abc import Iterable, Mapping
from statistics import geometric_mean
from typing import Any, NamedTuple, get_args

from compilewatch_common.outcomes import is_fallback
from compilewatch_common.vocabulary import Kind, Layer, Verdict

LEAST_CHANGE = 0.03
"""Of the whole work, or of one layer's."""
_LEAST_SHARE = 0.01
"""A layer's change counts only if it is this much of the whole, since a small layer moves easily."""
WORK_FIELDS: dict[Layer, str] = {layer: f"{layer}_work" for layer in get_args(Layer)}
"""The field of a run's timings that holds each layer's part."""


class WorkChange(NamedTuple):
    ratio: float
    """The whole work after, over the whole work before."""
    layer: Layer
    """The one that moved furthest in that direction."""


def is_whole_compile(verdict: Verdict, kind: Kind | None, graphs: int | None) -> bool:
    """Say whether an attempt compiled something, and met no failure that may have cut that short."""
    return kind not in ("error", "crash", "timeout") and not is_fallback(verdict, graphs)


def work_change(before: Mapping[str, Any], after: Mapping[str, Any]) -> WorkChange | None:
    """Say how compile work differs between two runs' timings. Return None if it is alike, or unknown."""
    old, new = before.get("compile_work"), after.get("compile_work")
    if not (old and new) or abs(new - old) < _LEAST_SHARE * old:
        return None
    parts = {layer: (before.get(name) or 0, after.get(name) or 0) for layer, name in WORK_FIELDS.items()}
    layer = max(parts, key=lambda each: (parts[each][1] - parts[each][0]) * (new - old))
    is_change = any(max(pair) >= (1 + LEAST_CHANGE) * min(pair) > 0 for pair in ((old, new), parts[layer]))
    return WorkChange(new / old, layer) if is_change else None


def overall_ratio(pairs: Iterable[tuple[float, float]]) -> float | None:
    """Average many scripts' work after over their work before, so that large and small ones weigh alike."""
    ratios = [new / old for old, new in pairs]
    return geometric_mean(ratios) if ratios else None


def percent(ratio: float) -> str:
    """Write a ratio as a rise or a fall: 1.031 is +3.1%."""
    size = f"{abs(ratio - 1):.1%}"
    sign = "" if size == "0.0%" else "+" if ratio > 1 else "\N{MINUS SIGN}"
    return sign + size
