"""Records each compiled call and backward pass: what went in, what came out and what was changed."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
import weakref
from typing import Any, Callable, Iterator

import torch
from torch.utils._python_dispatch import _disable_current_modes

from . import (
    contrary,
    draws,
    lanes,
    listeners,
    randomness,
    repeats,
    snapshot,
    thread_state,
    turns,
    work,
    yields,
)
from .budget import Budget
from .effects import Effects
from .inspection import Inspection
from .recording import MAKING, Recorder, Recording, describe_exception, inputs_digest, script_frames
from .shadow import Reference
from .walk import Walk

_MAX_KEPT_CALLS = 8
_MAX_DIFFERENTIATED = 1 << 22
"""With more elements, repeating a random call twenty times to test its gradient would take too long."""

Found = Callable[[], "dict[str, Any]"]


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
        self.compiles_nothing: bool = run["compiles_nothing"]
        """Whether exports and higher-order operators are left to plain Python too."""
        self.backend: str | None = run["backend"]
        self.pretends: bool = run["pretends"]
        """Whether code that asks is told that it is being compiled, although it is not."""
        self.script: str = run["script"]
        self._program: str = run["program"] or self.script
        """The file that this process runs, which is another if the script has started it."""
        self._budget = Budget(recorder)
        self.compile_seconds = 0.0
        self.autograd_compilers = 0
        """Above zero while compiled autograd is on."""
        self.marks: set[str] = set()
        """What the call in progress has been seen to do, such as reading a clock."""
        self.inspection = Inspection(run, recorder)
        self._run = run
        self._recorder = recorder
        self._eager = Recording(run["eager"]) if run["eager"] else None
        self._reference = Reference(Recording(run["replay"]), run["fill"]) if run["replay"] else None
        self._counters: Any = {}
        self._counted = (0, 0)
        self._calls = 0
        self._leaves: dict[str, weakref.ref[Any]] = {}
        self._kept: dict[int, repeats.KeptCall] = {}
        self._has_run_backward = False
        self._replaced: list[tuple[Any, str, Any, Any]] = []

    def start(self, dynamo: Any) -> None:
        """Begin, now that Dynamo has been imported."""
        self._counters = dynamo.utils.counters
        if self.compiling:
            self.inspection.graphs.follow_dynamo(lambda: self.marks.add("dynamic"))
        if self._reference:
            self._reference.__enter__()

    def note(self, what: str) -> None:
        """Record that something happened which could not be observed."""
        self._recorder.emit("note", what=what)

    def note_error(self, error: BaseException) -> None:
        """Record an error of the compiler's that no call may ever raise."""
        self._recorder.emit("error", raised=describe_exception(error, self.script))

    def replace_outside_calls(self, owner: Any, name: str, ours: Any) -> None:
        """Set an attribute, which has its old value during observed calls so that no tracer meets it."""
        self._replaced.append((owner, name, ours, getattr(owner, name)))
        setattr(owner, name, ours)

    @contextlib.contextmanager
    def unreplaced(self) -> Iterator[None]:
        """Give the replaced attributes their old values for a while."""
        hidden = [each for each in self._replaced if vars(each[0]).get(each[1]) is each[2]]
        for owner, name, _, theirs in hidden:
            setattr(owner, name, theirs)
        try:
            yield
        finally:
            for owner, name, ours, _ in hidden:
                setattr(owner, name, ours)

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        """Keep nested calls from being observed."""
        lane = lanes.current.lane
        lane.depth += 1
        try:
            with self.unreplaced():
                yield
        finally:
            lane.depth -= 1

    @contextlib.contextmanager
    def making(self) -> Iterator[None]:
        """Let an export or the like be real. In eager, its failures and warnings are not the script's."""
        lane, started = lanes.current.lane, time.perf_counter()
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.inside())
            stack.callback(setattr, lane, "is_making", lane.is_making)
            lane.is_making = True
            listeners.stop_hearing_variables()
            if self._reference:
                stack.enter_context(_disable_current_modes())
            if not self.compiling:
                stack.enter_context(_silenced())
                self._recorder.emit("enter", key=MAKING)
                stack.callback(self._recorder.emit, "leave", key=MAKING)
            try:
                with work.of_layer("export"):
                    yield
            except Exception as error:
                vars(error)[MAKING] = True
                raise
            finally:
                self.compile_seconds = max(self.compile_seconds, time.perf_counter() - started)

    def watch_call(self, way: str, compiled: Any, original: Any, args: Any, kwargs: Any, **facts: Any) -> Any:
        """Observe a call of a function that Dynamo compiles, and all the state around it."""

        def reachable() -> dict[str, Any]:
            walk = self._walk(args, kwargs)
            walk.add_surroundings(original)
            return walk.found

        name = getattr(original, "__qualname__", type(original).__name__)
        return self._watch_either(
            compiled, original, args, kwargs, reachable, way=way, function=name, **facts
        )

    def watch_program(
        self, way: str, real: Any, eager: Any, args: Any, kwargs: Any, holder: Any = None
    ) -> Any:
        """Observe a call of an exported or packaged program, which changes nothing but tensors."""
        if lanes.current.lane.depth:
            return (real if self.compiling else eager)(*args, **kwargs)

        def reachable() -> dict[str, Any]:
            walk = self._walk(args, kwargs)
            for name, tensor in (*holder.named_parameters(), *holder.named_buffers()) if holder else ():
                walk.add(f"self.{name}", tensor)
            return walk.found

        return self._watch_either(real, eager, args, kwargs, reachable, way=way)

    def watch_step(self, way: str, step: str, act: Callable[[], Any], made: list[Any], module: Any) -> None:
        """Observe an export or the like, which `act` does and then tries out. `module` must stay as it is."""
        import torch._dynamo  # noqa: F401 - The reference pass starts with it.

        def reachable() -> dict[str, Any]:
            return self._walk((), {"self": module}).found

        with snapshot.unseen():
            generators = randomness.capture()
        try:
            with self.inside():
                self._watch(act, reachable, {"kind": "step", "way": way, "step": step, "made": made})
        except Exception:
            # If the step itself went through, only the trial failed, which the script never asked for.
            if self.compiling and not made:
                raise
        finally:
            with snapshot.unseen():
                randomness.restore(generators)

    def watch_backward(self, run_backward: Any, args: Any, kwargs: Any) -> Any:
        """Observe a backward pass, if compiled autograd runs it or a compiled call may lie on its way."""
        lane, is_compiled = lanes.current.lane, self.autograd_compilers > 0
        act = functools.partial(run_backward, *args, **kwargs)
        if lane.is_in_backward or not (self._calls or is_compiled):
            return act()

        def gradients() -> dict[str, Any]:
            leaves = ((name, leaf()) for name, leaf in list(self._leaves.items()))
            return {f"{name}.grad": leaf.grad for name, leaf in leaves if leaf is not None}

        if is_compiled:
            with snapshot.unseen():
                roots = args[0] if args else kwargs["tensors"]
                self._remember_leaves({f"loss[{index}]": root for index, root in enumerate(roots)})
        lane.is_in_backward = self._has_run_backward = True
        try:
            with self.inside() if is_compiled else contextlib.nullcontext():
                way = "compiled_autograd" if is_compiled else "compile"
                return self._watch(act, gradients, {"kind": "backward", "way": way})
        finally:
            lane.is_in_backward = False

    def repeat_calls(self) -> None:
        """Make the measurements that repeat calls. The script has ended, so they cannot disturb it."""
        kept = list(self._kept.values())
        with self.inside():
            for call in kept if self._has_run_backward else ():
                with contextlib.suppress(Exception):
                    if call.random_inputs:
                        self._recorder.emit("draws", key=call.key, errors=repeats.gradient_errors(call))
            for call in kept if self.compiling else ():
                with contextlib.suppress(Exception):
                    if call.is_random:
                        self._recorder.emit("lopsided", key=call.key, statistics=draws.lopsided(call))
            if kept and (self._run["timed"] or self._run["measures_slowdown"]):
                alone = turns.gpu_alone(self._recorder.files["turn"])
                with alone if self._run["shares_gpu"] else contextlib.nullcontext():
                    self._time(kept)

    def _time(self, kept: list[repeats.KeptCall]) -> None:
        if self._run["measures_slowdown"]:
            with contextlib.suppress(Exception):
                self._recorder.emit("slowdown", ratio=repeats.slowdown(kept))
        if self._run["timed"]:
            with contextlib.suppress(Exception):
                self._recorder.emit("timing", **repeats.steady_time(kept[-1]))

    def _walk(self, args: Any, kwargs: Any) -> Walk:
        walk = Walk(self._program)
        for name, value in (*((f"args[{i}]", arg) for i, arg in enumerate(args)), *kwargs.items()):
            walk.add(name, value)
        return walk

    def _watch_either(
        self, compiled: Any, eager: Any, args: Any, kwargs: Any, reachable: Found, **facts: Any
    ) -> Any:
        act = functools.partial(compiled if self.compiling else eager, *args, **kwargs)
        event = {"kind": "call", **facts}
        with self.inside():
            result = self._watch(act, reachable, event)
            in_eager = self._eager.calls.get(event.get("key"), event) if self._eager else event
            drew = bool(in_eager.get("generators"))
            is_recording = torch.is_grad_enabled()
            is_wanted = drew or self._run["timed"] or self._run["measures_slowdown"]
            if is_wanted and self._run["keeps_calls"] and "key" in event and not lanes.current.lane.name:
                with snapshot.unseen():
                    has_slope = event["generators"].keys() & {"cpu", "cuda"}
                    inputs = _differentiable(reachable()) if has_slope and is_recording else []
                original = functools.partial(eager, *args, **kwargs)
                call = repeats.KeptCall(event["key"], act, original, is_recording, drew, inputs)
                self._kept.pop(event["line"], None)
                self._kept[event["line"]] = call
                self._kept = dict(list(self._kept.items())[-_MAX_KEPT_CALLS:])
        return result

    def _watch(self, act: Callable[[], Any], reachable: Found, event: dict[str, Any]) -> Any:
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            self.note("capture")  # Reading a tensor now would end the capture with an error.
            return act()
        snapshot.wait_for_device()  # The fault of an earlier kernel is not this call's.
        self.inspection.prepare()
        state = thread_state.capture()
        with snapshot.unseen():
            self._begin(event, reachable)
            # Exported programs leave out Python's side effects by design, but exporting may leak a tensor.
            is_python = event["way"] in ("compile", "compiled_autograd") or event["kind"] == "step"
            most = event["most_elements"]
            effects = Effects(self._program) if most and is_python and not event["concurrent"] else None
            generators = randomness.capture()
        self._recorder.emit("enter", key=event["key"])
        self.marks, self.compile_seconds, cpu_seconds = set(), 0.0, work.cpu_seconds()
        lane, result = lanes.current.lane, None
        outer_way, lane.way = lane.way, event["way"] if lane.depth else ""
        try:
            act = self.inspection.taping(event["key"], act)
            with self._reference.inside(event["key"]) if self._reference else contextlib.nullcontext():
                is_spoilt = self._run["spoil"] and event["kind"] == "call"
                result = contrary.spoil(self._run["spoil"], act) if is_spoilt else act()
            snapshot.wait_for_device()  # A device-side assert is raised only by a later CUDA call.
            return result
        except BaseException as error:
            if type(error).__name__ == "_StopRecomputationError":
                event.update(stopped=True, most_elements=0)
            else:
                event["raised"] = describe_exception(error, self.script)
            raise
        finally:
            event["states"] = [state, thread_state.capture()]
            event.update(cpu_seconds=work.cpu_seconds() - cpu_seconds, compile_seconds=self.compile_seconds)
            with snapshot.unseen():
                event["generators"] = self._align_generators(event, generators)
                outputs = {}
                if event["most_elements"] and "raised" not in event:
                    outputs = self._walk((), {"output": result}).found
                    event.update(
                        outputs=self._describe(outputs, most), after=self._describe(reachable(), most)
                    )
                if effects:
                    event["effects"] = self._describe_effects(event["key"], effects, most)
            event["yields"] = yields.look_ahead(
                outputs,
                lambda found: self._describe(self._walk((), found).found, most),
                self._recorder.files.values(),
            )
            lane.way = outer_way
            self._end(event)
            self._budget.charge(event["site"], effects.values_read if effects else 0, event["yields"] != {})

    def _begin(self, event: dict[str, Any], reachable: Found) -> None:
        lane, lines = lanes.current.lane, [frame.f_lineno for frame in script_frames(self._program)]
        site = f"{event['way']} {event['kind']} at line {lines[0] if lines else 0}"
        lines = lines if self._program == self.script else self._run["started_at"]
        lane.calls[site] += 1
        self._calls += event["kind"] != "backward"
        event.update(key=f"{lane.name}{site} #{lane.calls[site]}", site=site, lane=lane.name, lines=lines)
        # A later pass records just what eager did.
        in_eager = self._eager.calls.get(event["key"]) if self._eager and not lane.name else None
        most = in_eager["most_elements"] if in_eager else self._budget.most_elements(site)
        event.update(line=lines[0] if lines else 0, most_elements=most, adrift=lane.is_adrift)
        event["concurrent"] = lanes.has_company()
        if not event["concurrent"]:
            self._counted = self._graph_counts()
        if not most:
            return
        found = reachable()
        if lane.name and self._eager:
            # A pool hands out its tasks in no fixed order.
            described = snapshot.describe_all(found, self._recorder, most)
            event["key"] = self._eager.key_for(event["key"], site, inputs_digest(described))
        if event["kind"] == "call":
            self._remember_leaves(found)
            if self._reference:
                self._reference.replay(event["key"], found)
        event["before"] = snapshot.describe_all(found, self._recorder, most)

    def _end(self, event: dict[str, Any]) -> None:
        counts, counted = self._graph_counts(), self._counted
        self._counted = counts  # So that threads which overlap count each graph once.
        event["graphs"], event["breaks"] = (max(0, new - old) for new, old in zip(counts, counted))
        if event["kind"] == "step":
            event["made"] = bool(event["made"])
            event["graphs"] = int(event["made"])
        if _has_fake_collectives():
            self.marks.add("fake_collectives")
        if _has_cuda_graphs():
            self.marks.add("cuda_graphs")
        if self._reference and self._reference.erratic:
            self.marks.add("erratic")
        self._recorder.emit("call", **event, marks=sorted(self.marks))

    def _describe(self, found: dict[str, Any], allowed: int) -> dict[str, Any]:
        facts = snapshot.describe_all(found, self._recorder, allowed)
        if self._reference:
            most = snapshot.most_elements(found.values(), allowed)
            for path, value in found.items():
                facts[path].update(self._reference.describe(value, self._recorder, most))
        return facts

    def _describe_effects(self, key: str, effects: Effects, most: int) -> dict[str, Any]:
        """Describe the old and new value of whatever this call changed, or changed in eager."""
        in_eager = self._eager.calls.get(key, {}).get("effects", {}) if self._eager else {}
        changes = effects.changes(in_eager)
        if effects.too_large:
            self.marks.add("large_variable")
        new = self._describe({path: value for path, (_, value) in changes.items()}, most)
        return {
            path: [snapshot.describe(old, self._recorder, most), new[path]]
            for path, (old, _) in changes.items()
        }

    def _remember_leaves(self, found: dict[str, Any]) -> None:
        """Note the tensors whose gradient may flow through this call, by their first name."""
        self._leaves = {name: leaf for name, leaf in list(self._leaves.items()) if leaf() is not None}
        known = {id(leaf()) for leaf in self._leaves.values()}
        number = sum(lanes.current.lane.calls.values())
        for path, value in found.items():
            if snapshot.is_tensor(value) and value.requires_grad:
                unknown = [leaf for leaf in _leaves_of(value) if id(leaf) not in known]
                for index, leaf in enumerate(unknown):
                    name = path if leaf is value else f"{path}.source[{index}]"
                    self._leaves[f"{name}@{number}"] = weakref.ref(leaf)
                    known.add(id(leaf))

    def _align_generators(self, event: dict[str, Any], before: dict[str, bytes]) -> dict[str, Any]:
        """Leave the generators where the eager pass left them, and return those that this call advanced."""
        advanced = randomness.advanced_since(before)
        if self._eager and event["key"] in self._eager.calls and not event["concurrent"]:
            recorded = self._eager.calls[event["key"]]["generators"]
            if recorded or advanced:
                randomness.restore({**before, **{k: self._eager.load(v) for k, v in recorded.items()}})
        return {name: self._recorder.store(state) for name, state in advanced.items()}

    def _graph_counts(self) -> tuple[int, int]:
        counters = self._counters
        # A frame that Dynamo gives up on is counted as unimplemented, not as a break.
        breaks = max(sum(list(counters.get(name, {}).values())) for name in ("graph_break", "unimplemented"))
        return counters.get("stats", {}).get("unique_graphs", 0), breaks


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    sys.stderr.flush()
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)


def _has_cuda_graphs() -> bool:
    of_this_thread = getattr(sys.modules.get("torch._inductor.cudagraph_trees"), "local", None)
    return bool(getattr(of_this_thread, "tree_manager_containers", None))


def _has_fake_collectives() -> bool:
    distributed = torch.distributed
    return (
        distributed.is_available()
        and distributed.is_initialized()
        and "fake" in str(distributed.get_backend())
    )


def _differentiable(found: dict[str, Any]) -> list[Any]:
    tensors = {id(value): value for value in found.values() if snapshot.is_tensor(value)}
    wanted = [each for each in tensors.values() if each.requires_grad and each.is_floating_point()]
    return wanted if sum(each.numel() for each in wanted) <= _MAX_DIFFERENTIATED else []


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
