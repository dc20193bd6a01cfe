"""Measurements that repeat some of a script's calls once it has ended, where they cannot disturb it."""

from __future__ import annotations

import contextlib
import statistics
import time
from typing import Any, Callable, Iterable, NamedTuple

import torch
from torch.utils._pytree import tree_flatten

from . import randomness, snapshot

_LEAST_TURNS, _STEADY_SECONDS = 5, 0.005
_ROUNDS = 9
_ROUND_SECONDS = 0.02
_DRAWS = 4
_STEPS = (1e-2, 1e-3)


class KeptCall(NamedTuple):
    """The latest call from one line."""

    key: str
    call: Callable[[], Any]
    eager: Callable[[], Any]
    grad_enabled: bool
    is_random: bool
    random_inputs: list[Any]
    """If the call drew random numbers, the tensors that it is differentiated by."""


def steady_time(kept: KeptCall) -> dict[str, float]:
    """Time a call that has been compiled already, and eager's, in turns. Give each median and its spread."""
    torch.set_grad_enabled(kept.grad_enabled)
    pair = kept.call, kept.eager
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + _STEADY_SECONDS
    while len(rounds) <= _LEAST_TURNS or time.perf_counter() < deadline:
        rounds.append([_seconds(each, 1, time.perf_counter) for each in pair])
    compiled, eager = zip(*rounds[1:])  # The first round fills the caches.
    ratios = [ours / theirs for ours, theirs in zip(compiled, eager)]
    found = {}
    for name, samples in (("compiled", compiled), ("eager", eager), ("call_ratio", ratios)):
        low, found[name], high = statistics.quantiles(samples, n=4)
        found[f"{name}_spread"] = high - low
    return found


def slowdown(calls: Iterable[KeptCall]) -> float:
    """Return the worst ratio of a compiled call's time to eager's.

    The two take turns, and each counts its fastest round. On a CPU, time spent waiting for it is left out.
    """
    clock = time.perf_counter if torch.cuda.is_initialized() else time.process_time
    ratios: list[float] = []
    for kept in calls:
        torch.set_grad_enabled(kept.grad_enabled)
        pair = kept.call, kept.eager
        once = [min(_seconds(each, 1, clock) for _ in range(2)) for each in pair]
        counts = [max(1, min(1000, int(_ROUND_SECONDS / max(seconds, 1e-6)))) for seconds in once]
        rounds = [
            [_seconds(each, count, clock) for each, count in zip(pair, counts)]
            for _ in range(_ROUNDS if sum(once) < 1 else 3)
        ]
        compiled, eager = map(min, zip(*rounds))
        ratios.append(compiled / max(eager, 1e-9))
    return max(ratios)


def gradient_errors(kept: KeptCall) -> list[float]:
    """For a few random draws, measure how far backward is from the slope of forward under that same draw."""
    torch.set_grad_enabled(True)
    inputs, errors = kept.random_inputs, []
    for draw in range(_DRAWS):
        torch.manual_seed(draw)
        state = randomness.capture()
        outputs = [t for t in tree_flatten(kept.call())[0] if snapshot.is_tensor(t) and t.requires_grad]
        weights = [torch.randn_like(output) for output in outputs]
        found = torch.autograd.grad(outputs, inputs, weights, allow_unused=True)
        pairs = [(tensor, gradient) for tensor, gradient in zip(inputs, found) if gradient is not None]
        slope = sum(float(gradient.double().square().sum()) for _, gradient in pairs)
        if not slope:
            continue

        def value(step: float, pairs: Any = pairs, state: Any = state, weights: Any = weights) -> float:
            with _moved(pairs, step):
                randomness.restore(state)
                again = [t for t in tree_flatten(kept.call())[0] if snapshot.is_tensor(t) and t.requires_grad]
                return sum(float((a.detach().double() * w).sum()) for a, w in zip(again, weights))

        steps = [step / max(float(gradient.abs().max()) for _, gradient in pairs) for step in _STEPS]
        errors.append(min(abs((value(step) - value(-step)) / (2 * step * slope) - 1) for step in steps))
    return errors


@contextlib.contextmanager
def _moved(pairs: list[tuple[Any, Any]], step: float) -> Any:
    """Move each tensor along its gradient for a while."""
    kept = [tensor.detach().clone() for tensor, _ in pairs]
    for tensor, gradient in pairs:
        tensor.data.add_(gradient, alpha=step)
    try:
        yield
    finally:
        for (tensor, _), values in zip(pairs, kept):
            tensor.data.copy_(values)


def _seconds(call: Callable[[], Any], count: int, clock: Callable[[], float]) -> float:
    snapshot.wait_for_device()
    started = clock()
    for _ in range(count):
        call()
    snapshot.wait_for_device()
    return (clock() - started) / count
