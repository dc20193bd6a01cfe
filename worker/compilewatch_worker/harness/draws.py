"""Tests whether a random call draws from the same distribution when compiled as it does in eager.

Its values cannot be compared, since compiled code draws other numbers. So once the script has ended, both are
called in rounds, in an order that is drawn by lot, and some statistics of each result are taken. If the two
distributions are the same, a statistic is as likely to be higher as lower in any round. One that is off to
the same side in every round shows a fault: chance does that once in 500 million times.
"""

from __future__ import annotations

import random
import time
from typing import Any, Callable

import torch

from . import snapshot
from .repeats import KeptCall

_ROUNDS = 30
_ROUND_SECONDS, _MOST_CALLS = 0.02, 64
_RELATIVE_MARGIN, _LEAST_MARGIN = 0.03, 1e-4
"""A smaller difference may be rounding."""
_MOST_OUTPUTS, _MOST_ELEMENTS = 16, 1 << 16
_SIZE, _SPREAD = "mean size", "change from draw to draw"


def lopsided(kept: KeptCall) -> list[dict[str, Any]]:
    """List the statistics that differ in every round, each with its last value in both."""
    torch.set_grad_enabled(kept.grad_enabled)
    started = time.process_time()
    kept.eager()
    count = max(2, min(_MOST_CALLS, int(_ROUND_SECONDS / max(time.process_time() - started, 1e-6))))
    lots, sides = random.Random(0), None
    for _ in range(_ROUNDS):
        taken = {call: _statistics(call, count) for call in lots.sample([kept.call, kept.eager], 2)}
        compiled, eager = taken[kept.call], taken[kept.eager]
        now = {
            (key, compiled[key] > value)
            for key, value in eager.items()
            if key in compiled and eager[key[0], _SPREAD] and abs(compiled[key] - value) > _margin(eager, key)
        }
        sides = now if sides is None else sides & now
        if not sides:
            return []
    keys = sorted(key for key, _ in sides or ())
    return [
        {"path": key[0], "statistic": key[1], "eager": eager[key], "compiled": compiled[key]} for key in keys
    ]


def _margin(eager: dict[tuple[str, str], float], key: tuple[str, str]) -> float:
    return max(_LEAST_MARGIN, _RELATIVE_MARGIN * max(abs(eager[key]), eager[key[0], _SIZE]))


def _statistics(call: Callable[[], Any], count: int) -> dict[tuple[str, str], float]:
    """Call some times, and return statistics of each tensor that always has the same shape."""
    results = [_numbers(call()) for _ in range(count)]
    found: dict[tuple[str, str], float] = {}
    earlier: dict[Any, tuple[str, Any]] = {}
    for path, first in results[0].items():
        if any(path not in result or result[path].shape != first.shape for result in results):
            continue
        draws = torch.stack([result[path] for result in results])
        finite = draws.nan_to_num(0, 0, 0)
        measures = {
            "mean": finite,
            _SIZE: finite.abs(),
            _SPREAD: finite.diff(dim=0).abs(),
            "share that is not finite": (~draws.isfinite()).double(),
        }
        if first.shape in earlier:  # Two draws must not be merged into one.
            other, values = earlier[first.shape]
            measures[f"distance from {other}"] = (finite - values).abs()
        earlier[first.shape] = path, finite
        found.update({(path, name): float(values.mean()) for name, values in measures.items()})
    return found


def _numbers(result: Any) -> dict[str, Any]:
    found = snapshot.tensors_in(result, "output")
    with snapshot.unseen():
        tensors = [
            (path, value.reshape(-1))
            for path, value in found.items()
            if snapshot.is_plain(value) and value.numel() and not value.is_complex()
        ]
        return {
            path: flat[:: snapshot.block_size(len(flat), _MOST_ELEMENTS)].to("cpu", torch.float64, copy=True)
            for path, flat in tensors[:_MOST_OUTPUTS]
        }
