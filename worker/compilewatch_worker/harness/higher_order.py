"""Plain Python in place of torch's higher-order operators, which compile even when called bare.

Each function takes what the operator itself takes, after the public function has flattened its arguments.
"""

from __future__ import annotations

import importlib
import math
import sys
from typing import Any, Callable, Sequence

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack
from torch.utils._pytree import tree_flatten, tree_unflatten

from . import lanes
from .shadow import Reference

FILES = frozenset(
    ["nn/attention/flex_attention.py"]
    + [f"_higher_order_ops/{name}.py" for name in ("cond", "while_loop", "scan", "associative_scan", "map")]
)
"""Where torch compiles the operators that have a plain form here."""
_INDEXING_MODE_HOMES = ("_dynamo._trace_wrapped_higher_order_op", "_higher_order_ops.flex_attention")


def is_transformed() -> bool:
    """Say whether a tracer or `vmap` is at work, under which only the real operator means anything."""
    is_traced = any(not isinstance(mode, Reference) for mode in _get_current_dispatch_mode_stack())
    layer = torch._C._functorch.peek_interpreter_stack()
    return is_traced or (layer is not None and "Grad" not in str(layer.key()))


def replace(note_use: Callable[[], None]) -> None:
    """Have the operators run their plain forms inside observed calls."""
    base = getattr(torch._ops, "HigherOrderOperator", None)
    if base is None:
        return
    real = base.__call__

    def call(operator: Any, *args: Any, **kwargs: Any) -> Any:
        lane, plain = lanes.current.lane, _PLAIN.get(operator.name())
        if plain is None or not lane.depth or lane.is_making or is_transformed():
            return real(operator, *args, **kwargs)
        note_use()
        return plain(*args, **kwargs)

    base.__call__ = call


def _cond(predicate: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> Any:
    return (if_true if predicate else if_false)(*operands)


def _while_loop(condition: Any, body: Any, carried: Sequence[Any], additional_inputs: Sequence[Any]) -> Any:
    structure = None
    while condition(*carried, *additional_inputs):
        carried, structure = tree_flatten(body(*carried, *additional_inputs))
    if structure is None:
        carried = [each.clone() if isinstance(each, torch.Tensor) else each for each in carried]
        structure = tree_flatten(body(*carried, *additional_inputs))[1]
    return tree_unflatten(list(carried), structure)


def _scan(
    combine: Any, carry: Sequence[Any], xs: Sequence[Any], additional_inputs: Sequence[Any] = ()
) -> Any:
    rows = []
    for items in zip(*xs):
        leaves, structure = tree_flatten(combine(*carry, *items, *additional_inputs))
        carry = leaves[: len(carry)]
        rows.append(leaves[len(carry) :])
    return tree_unflatten([*carry, *_stacked(rows)], structure)


def _associative_scan(combine: Any, xs: Sequence[Any], additional_inputs: Sequence[Any] = ()) -> Any:
    first, *rest = zip(*xs)
    rows, structure = [first], tree_flatten(combine(*first, *first, *additional_inputs))[1]
    for items in rest:
        rows.append(tree_flatten(combine(*rows[-1], *items, *additional_inputs))[0])
    return tree_unflatten(_stacked(rows), structure)


def _map(function: Any, xs: Sequence[Any], others: Sequence[Any]) -> Any:
    flat = [tree_flatten(function(*items, *others)) for items in zip(*xs)]
    return tree_unflatten(_stacked([leaves for leaves, _ in flat]), flat[0][1])


def _stacked(rows: Sequence[Sequence[Any]]) -> list[Any]:
    return [None if column[0] is None else torch.stack(column) for column in zip(*rows)]


def _flex_attention(
    query: Any, key: Any, value: Any, score_mod: Any, block_mask: Any, scale: float, *_: Any, **__: Any
) -> Any:
    working = torch.float64 if query.dtype == torch.float64 else torch.float32
    batch, heads = query.shape[:2]
    key, value = (
        each.repeat_interleave(heads // each.shape[1], 1).expand(batch, -1, -1, -1) for each in (key, value)
    )
    scores = query.to(working) @ key.to(working).transpose(-2, -1) * scale

    def modified(score: Any, *place: Any) -> Any:
        return torch.where(block_mask[-1](*place), score_mod(score, *place), -math.inf)

    for axis in reversed(range(4)):
        modified = torch.vmap(modified, (0, *(0 if each == axis else None for each in range(4))))
    # This mode lets a modification index a tensor under vmap. It has moved between releases.
    homes = (vars(importlib.import_module(f"torch.{name}")) for name in _INDEXING_MODE_HOMES)
    with next(filter(None, (home.get("TransformGetItemToIndex") for home in homes)))():
        scores = modified(scores, *(torch.arange(size, device=query.device) for size in scores.shape))
    is_empty = (scores == -math.inf).all(-1, keepdim=True)
    weights = scores.masked_fill(is_empty, 0).softmax(-1).masked_fill(is_empty, 0)
    output = (weights.to(working) @ value.to(working)).to(query.dtype)
    # The operator gives its statistics in base 2. The largest score came with later releases.
    total = scores.masked_fill(is_empty, 0).logsumexp(-1).masked_fill(is_empty[..., 0], -math.inf)
    statistics = [total, scores.detach().amax(-1)]
    count = 2 if hasattr(sys.modules["torch.nn.attention.flex_attention"], "AuxOutput") else 1
    return (output, *(each / math.log(2) for each in statistics[:count]))


_PLAIN: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "associative_scan": _associative_scan,
    "map_impl": _map,
    "flex_attention": _flex_attention,
}
