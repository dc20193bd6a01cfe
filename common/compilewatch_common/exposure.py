"""Decides whether a model has everything that a bug's script has."""

import ast
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from compilewatch_common.operators import family, operators_in
from compilewatch_common.similarity import EVERYDAY
from compilewatch_common.syntax import parse_python, unparse

_COMMON_OPERATORS = EVERYDAY.union(
    "dropout softmax layer_norm embedding copy setitem set_grad_enabled".split()
)
"""Most models or training steps have these, so a bug that has no others turns on something else."""
_DEFAULT_DTYPES = frozenset({"float32", "int64"})
"""A script has these unless it asks for others, so they are no condition of its bug."""
_COMMON_DTYPES = _DEFAULT_DTYPES | {"bool", "int32", "float16", "bfloat16", "float64"}
_OPTION_BY_NAME = {
    **dict.fromkeys(("backward", "grad"), "backward"),
    **dict.fromkeys(("mark_dynamic", "maybe_mark_dynamic", "Dim"), "dynamic"),
    **{name: name for name in ("autocast", "export", "channels_last", "inference_mode")},
}
_COMPILE_MODES = {
    "reduce-overhead": "cudagraphs",
    **dict.fromkeys(("max-autotune", "max-autotune-no-cudagraphs"), "config.max_autotune"),
}
_MODES = ("mode", "padding_mode", "reduce", "reduction", "rounding_mode", "approximate")


class Features(NamedTuple):
    """What a model, or a bug's script, is made of."""

    operators: frozenset[str]
    dtypes: frozenset[str]
    options: frozenset[str]
    spelt: frozenset[str]
    """The operators that the script's own text calls, whether or not they were compiled."""

    @classmethod
    def of(cls, operators: Iterable[str], dtypes: Iterable[str], code: str) -> "Features":
        """Describe a script. If no operator was captured, as when Dynamo raises, go by its text."""
        spelt = operators_in(code)
        return cls(frozenset(operators) or spelt, frozenset(dtypes), frozenset(_options_in(code)), spelt)

    @property
    def is_telling(self) -> bool:
        """Whether it has operators, and something that sets it apart from most models."""
        return bool(self.operators) and bool(
            _families(self.operators) - _COMMON_OPERATORS
            or self.dtypes - _COMMON_DTYPES
            or any(option.startswith("config.") for option in self.options)
        )


class Match(NamedTuple):
    bug: str
    score: float
    """How rare its operators are among the bugs."""
    shared: Features
    unseen: list[str]
    """The modes that the bug needs of an operator which the model calls inside a library."""


def likely_bugs(model: Features, causes: Mapping[str, Features]) -> list[Match]:
    """List the telling causes that the model has in full, those with the rarest operators first."""
    counts = Counter(name for cause in causes.values() for name in _families(cause.operators))
    found = []
    for bug, cause in causes.items():
        unseen = _unseen_modes(model, cause)
        if cause.is_telling and _lacking(model, cause) <= unseen:
            rarest = min(counts[name] for name in _families(cause.operators))
            shared = cause._replace(dtypes=cause.dtypes & model.dtypes, options=cause.options - unseen)
            found.append(Match(bug, round(math.log(1 + len(causes) / rarest), 3), shared, sorted(unseen)))
    return sorted(found, key=lambda each: (bool(each.unseen), -each.score, each.bug))


def _lacking(model: Features, cause: Features) -> frozenset[str]:
    # A cause without dtypes was read from text, and so has names such as `vmap` that no graph holds.
    present = model.operators if cause.dtypes else model.operators | model.spelt
    return (
        (_families(cause.operators) - _families(present))
        | (cause.dtypes - _DEFAULT_DTYPES - model.dtypes)
        | (cause.options - model.options)
    )


def _unseen_modes(model: Features, cause: Features) -> frozenset[str]:
    """Find the cause's modes that the model may have without its script saying so.

    Graphs are recorded without their arguments. So a script that calls `interpolate` itself shows which mode
    it uses, and one that leaves the call to a library does not.
    """
    if _families(cause.operators) - _COMMON_OPERATORS <= _families(model.spelt):
        return frozenset()
    return frozenset(option for option in cause.options - model.options if "=" in option)


def _families(operators: Iterable[str]) -> frozenset[str]:
    return frozenset(map(family, operators))


def _options_in(code: str) -> Iterator[str]:
    """Find what a script asks of the compiler, and the modes that it asks of operators."""
    nodes = list(ast.walk(parse_python(code)))
    assigned = {unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        match node:
            case ast.Attribute(attr=name) | ast.Name(id=name) if name in _OPTION_BY_NAME:
                yield _OPTION_BY_NAME[name]
            case ast.keyword(arg="dynamic", value=ast.Constant(value=True)):
                yield "dynamic"
            case ast.keyword(arg="mode", value=ast.Constant(value=str(text))) if text in _COMPILE_MODES:
                yield _COMPILE_MODES[text]
            case ast.keyword(arg=name, value=ast.Constant(value=str(text))) if name in _MODES:
                yield f"mode={text[:40]}"
            case ast.keyword(arg="ceil_mode", value=ast.Constant(value=True)):
                yield "ceil_mode=True"
            case ast.keyword(arg="options", value=value):
                keys = getattr(assigned.get(unparse(value), value), "keys", ())
                yield from (f"config.{key.value!s:.60}" for key in keys if isinstance(key, ast.Constant))
            case ast.Attribute(attr=name, ctx=ast.Store()) if "config" in unparse(node).split(".")[:3]:
                yield f"config.{name}"
