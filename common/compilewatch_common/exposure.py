"""Ranks known bugs by how much of each one's cause a model has too."""

import ast
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from compilewatch_common.operators import family
from compilewatch_common.similarity import EVERYDAY
from compilewatch_common.syntax import parse_python, unparse

MOST = 10
_LEAST_SHARE = 0.4
_COMMON_WEIGHT = 0.25
_COMMON = EVERYDAY | {"float32", "int64", "bool", "dropout", "softmax", "layer_norm", "embedding"}
_OPTION_BY_NAME = {
    **dict.fromkeys(("backward", "grad"), "backward"),
    **dict.fromkeys(("mark_dynamic", "maybe_mark_dynamic", "Dim"), "dynamic"),
    **{name: name for name in ("autocast", "export", "channels_last", "inference_mode")},
}
_MODES = ("mode", "padding_mode", "reduce", "reduction", "rounding_mode", "approximate")


class Features(NamedTuple):
    """What a model, or a bug's cause, is made of."""

    operators: frozenset[str]
    dtypes: frozenset[str]
    options: frozenset[str]

    @classmethod
    def of(cls, operators: Iterable[str], dtypes: Iterable[str], code: str) -> "Features":
        return cls(frozenset(operators), frozenset(dtypes), frozenset(_options_in(code)))

    @property
    def names(self) -> set[str]:
        return {*map(family, self.operators), *self.dtypes, *self.options}


class Match(NamedTuple):
    bug: str
    score: float
    shared: Features
    lacking: list[str]
    """What the bug's cause has, and the model does not."""


def likely_bugs(model: Features, causes: Mapping[str, Features]) -> list[Match]:
    """List the bugs that the model is likeliest to meet. Only sharing something uncommon counts."""
    counts = Counter(name for cause in causes.values() for name in cause.names)

    def weight(name: str) -> float:
        return (_COMMON_WEIGHT if name in _COMMON else 1) * math.log((len(causes) + 10) / (counts[name] + 1))

    found, present = [], model.names
    for bug, cause in causes.items():
        operators = frozenset(name for name in cause.operators if family(name) in present)
        shared = Features(operators, cause.dtypes & present, cause.options & present)
        is_plain = not cause.operators - _COMMON
        telling = (shared.names if is_plain else shared.operators) - _COMMON - {"backward"}
        if not (operators and telling):
            continue
        evidence = sum(map(weight, shared.names))
        share = evidence / sum(map(weight, cause.names))
        if share >= _LEAST_SHARE:
            lacking = sorted(cause.names - present, key=lambda name: (-weight(name), name))
            found.append(Match(bug, round(share**2 * math.sqrt(evidence), 3), shared, lacking))
    return sorted(found, key=lambda each: (-each.score, each.bug))[:MOST]


def _options_in(code: str) -> Iterator[str]:
    """Find what a script asks of the compiler, and the modes that it asks of operators."""
    for node in ast.walk(parse_python(code)):
        match node:
            case ast.Attribute(attr=name) | ast.Name(id=name) if name in _OPTION_BY_NAME:
                yield _OPTION_BY_NAME[name]
            case ast.keyword(arg="dynamic", value=ast.Constant(value=True)):
                yield "dynamic"
            case ast.keyword(arg=name, value=ast.Constant(value=str(text))) if name in _MODES:
                yield f"mode={text[:40]}"
            case ast.keyword(arg="options", value=ast.Dict(keys=keys)):
                yield from (f"config.{key.value!s:.60}" for key in keys if isinstance(key, ast.Constant))
            case ast.Attribute(attr=name, ctx=ast.Store()) if "config" in unparse(node).split(".")[:3]:
                yield f"config.{name}"
