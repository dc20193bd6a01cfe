"""Records each compiled call and backward pass: what went in, what came out and what was changed."""

from __future__ import annotations

import collections
import contextlib
import statistics
import sys
import time
import weakref
from typing import Any, Callable

import torch

from . import randomness, snapshot
from .recording import Recorder, Recording, describe_exception
from .shadow import Reference

MAX_CALLS_PER_LINE = 100
"""Later calls from the same line are watched only for exceptions."""


class Observer:
    """Watches the calls of one pass, whose `mode` is one of:

    - `compiled`: the real thing.
    - `eager`: compiled callables run their original function.
    - `reference`: eager, on the compiled pass's inputs, with a float64 shadow of every tensor.
    - `identity`: `torch.compile` returns its argument and nothing is observed.
    """

    def __init__(self, run: dict[str, Any], recorder: Recorder) -> None:
        self.mode: str = run["mode"]
        self.compiling = self.mode == "compiled"
        self.backend: str | None = run["backend"]
        self.depth = 0
        self.compile_seconds = 0.0
        self._script: str = run["script"]
        self._recorder = recorder
        self._keeps_last_call = bool(run["time_budget"])
        self._eager = Recording(run["eager"]) if run["eager"] else None
        self._reference = Reference(Recording(run["replay"]), run["fill"]) if run["replay"] else None
        self._calls: collections.Counter[str] = collections.Counter()
        self._leaves: dict[str, weakref.ref[Any]] = {}
        self._last_call: tuple[Callable[[], Any], bool] | None = None

    def start(self, dynamo: Any) -> None:
        self._counters = dynamo.utils.counters
        if self._reference:
            self._reference.__enter__()

    def note_error(self, error: BaseException) -> None:
        """Record an error of the compiler's that no call may ever raise."""
        self._recorder.emit("error", raised=describe_exception(error, self._script))

    def watch_call(self, target: Any, original: Any, args: Any, kwargs: Any) -> Any:
        def reachable() -> dict[str, Any]:
            walk = snapshot.Walk(self._script)
            for name, value in (*((f"args[{i}]", arg) for i, arg in enumerate(args)), *kwargs.items()):
                walk.add(name, value)
            walk.add_surroundings(original)
            return walk.found

        self.depth += 1
        try:
            result = self._watch("call", lambda: target(*args, **kwargs), reachable)
        finally:
            self.depth -= 1
        if self._keeps_last_call:
            self._last_call = (lambda: target(*args, **kwargs), torch.is_grad_enabled())
        return result

    def watch_backward(self, run_backward: Any, args: Any, kwargs: Any) -> Any:
        def gradients() -> dict[str, Any]:
            leaves = ((name, leaf()) for name, leaf in self._leaves.items())
            return {f"{name}.grad": leaf.grad for name, leaf in leaves if leaf is not None}

        if not self._calls:
            return run_backward(*args, **kwargs)
        return self._watch("backward", lambda: run_backward(*args, **kwargs), gradients)

    def _watch(self, kind: str, act: Callable[[], Any], reachable: Callable[[], dict[str, Any]]) -> Any:
        line = self._script_line()
        site = f"{kind} at line {line}"
        self._calls[site] += 1
        key = f"{site} #{self._calls[site]}"
        detailed = self._calls[site] <= MAX_CALLS_PER_LINE
        event: dict[str, Any] = {"key": key, "kind": kind, "line": line, "detailed": detailed}
        with snapshot.unseen():
            if detailed:
                event["before"] = self._record_inputs(kind, key, reachable())
            generators = randomness.capture()
        self._recorder.emit("enter", key=key)
        counts, self.compile_seconds = self._graph_counts(), 0.0
        result = None
        try:
            with self._reference.inside() if self._reference else contextlib.nullcontext():
                result = act()
            _wait_for_device()  # A device-side assert is raised only by a later CUDA call.
            return result
        except BaseException as error:
            event["raised"] = describe_exception(error, self._script)
            raise
        finally:
            event["graphs"], event["breaks"] = (max(0, a - b) for a, b in zip(self._graph_counts(), counts))
            event["compile_seconds"] = self.compile_seconds
            with snapshot.unseen():
                event["generators"] = self._align_generators(key, generators)
                if detailed and "raised" not in event:
                    walk = snapshot.Walk(self._script)
                    walk.add("output", result)
                    event["outputs"] = self._describe(walk.found)
                    event["after"] = self._describe(reachable())
            event["erratic"] = bool(self._reference and self._reference.erratic)
            self._recorder.emit("call", **event)

    def _record_inputs(self, kind: str, key: str, found: dict[str, Any]) -> dict[str, Any]:
        if kind == "call":
            self._remember_leaves(found)
            if self._reference:
                self._reference.replay(key, found)
        return {path: snapshot.describe(value, self._recorder) for path, value in found.items()}

    def _describe(self, found: dict[str, Any]) -> dict[str, Any]:
        facts = {path: snapshot.describe(value, self._recorder) for path, value in found.items()}
        if self._reference:
            for path, value in found.items():
                facts[path].update(self._reference.describe(value, self._recorder))
        return facts

    def _remember_leaves(self, found: dict[str, Any]) -> None:
        """Note the tensors whose gradient may flow through this call, by their first name."""
        self._leaves = {name: leaf for name, leaf in self._leaves.items() if leaf() is not None}
        known = {id(leaf()) for leaf in self._leaves.values()}
        number = sum(self._calls.values())
        for path, value in found.items():
            if snapshot.is_tensor(value) and value.requires_grad:
                unknown = [leaf for leaf in _leaves_of(value) if id(leaf) not in known]
                for index, leaf in enumerate(unknown):
                    name = path if leaf is value else f"{path}.source[{index}]"
                    self._leaves[f"{name}@{number}"] = weakref.ref(leaf)
                    known.add(id(leaf))

    def _align_generators(self, key: str, before: dict[str, bytes]) -> dict[str, Any]:
        """Leave the generators where the eager pass left them, and return those that this call advanced."""
        advanced = {name: state for name, state in randomness.capture().items() if state != before.get(name)}
        if self._eager and key in self._eager.calls:
            recorded = self._eager.calls[key]["generators"]
            if recorded or advanced:
                randomness.restore({**before, **{k: self._eager.load(v) for k, v in recorded.items()}})
        return {name: self._recorder.store(state) for name, state in advanced.items()}

    def _graph_counts(self) -> tuple[int, int]:
        counters = self._counters
        # A frame that Dynamo gives up on is counted as unimplemented, not as a break.
        breaks = max(sum(counters.get(name, {}).values()) for name in ("graph_break", "unimplemented"))
        return counters.get("stats", {}).get("unique_graphs", 0), breaks

    def _script_line(self) -> int:
        frame: Any = sys._getframe()
        while frame is not None and frame.f_code.co_filename != self._script:
            frame = frame.f_back
        return int(frame.f_lineno) if frame else 0

    def time_last_call(self, budget: float) -> None:
        """Time the last call by repeating it. The script has ended, so this cannot reach the verdict."""
        if self._last_call is None:
            return
        call, grad_enabled = self._last_call
        self.depth += 1
        torch.set_grad_enabled(grad_enabled)
        call()
        samples: list[float] = []
        while len(samples) < 5 or (sum(samples) < budget and len(samples) < 2000):
            _wait_for_device()
            started = time.perf_counter()
            call()
            _wait_for_device()
            samples.append(time.perf_counter() - started)
        low, median, high = statistics.quantiles(samples, n=4)
        self._recorder.emit("timing", median=median, spread=high - low)


def _wait_for_device() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _leaves_of(tensor: Any) -> list[Any]:
    if tensor.is_leaf:
        return [tensor]
    nodes, seen = [tensor.grad_fn], set()
    for node in nodes:
        for parent, _ in node.next_functions:
            if parent is not None and parent not in seen:
                seen.add(parent)
                nodes.append(parent)
    return [node.variable for node in nodes if hasattr(node, "variable")]
