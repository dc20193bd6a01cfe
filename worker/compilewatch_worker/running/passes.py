"""Runs the passes over one script that the oracle asks for."""

import base64
import math
import os
import re
import tempfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from compilewatch_common.bugs import Bug
from compilewatch_common.messages import storable
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import AnyDevice, Device
from compilewatch_worker.builds.kernel_store import Kernels, KernelStore, add_kernels
from compilewatch_worker.builds.trees import Tree
from compilewatch_worker.harness.kernels import NEW_KERNELS
from compilewatch_worker.harness.recording import DISK_FULL
from compilewatch_worker.oracle import source
from compilewatch_worker.oracle.assertions import assertions_in
from compilewatch_worker.oracle.budgets import SAMPLE_CALL
from compilewatch_worker.oracle.case import Case, PassOptions
from compilewatch_worker.oracle.trace import Manner, Trace
from compilewatch_worker.running.rooms import Room, room_for
from compilewatch_worker.running.warm import WarmProcess
from compilewatch_worker.system import confinement, disk
from compilewatch_worker.system.gpu_turns import GpuTurns
from compilewatch_worker.system.machine import InfraError, Machine

_KEPT_OUTPUT_BYTES = 32_000
_SAMPLE = f"import torch\n{SAMPLE_CALL}\n"
_START_UP_SECONDS = 15
"""Added to a fresh interpreter's time limit, for the work that a fork finds done."""
_ORDINARY_PASS = {
    "tape": None,
    "collect": None,
    "fill": 0,
    "fallback_random": False,
    "spoil": None,
    "compiles_nothing": False,
}


@dataclass(frozen=True)
class Bench:
    """A build that is ready to run scripts on one device."""

    settings: Settings
    machine: Machine
    device: Device
    warm: WarmProcess
    kernel_store: KernelStore
    is_patched: bool = False
    readable: list[Path] = field(default_factory=list)
    """What every run may read of the build's own paths."""
    sandbox_gaps: list[str] = field(default_factory=list)
    """The parts of the sandbox that did not start when the build was proved."""
    withheld: set[str] = field(default_factory=set)
    """This gets the names of the worker's own variables that a run has looked for and was not given."""
    turns: GpuTurns = field(default_factory=GpuTurns)


@dataclass(frozen=True)
class Extras:
    """What one bug needs beyond the build."""

    packages: list[Path] = field(default_factory=list)
    """Folders of extra packages."""
    tools: list[Path] = field(default_factory=list)
    """Folders of packages that torch does not care about, and that so need no fresh interpreter."""
    tree: Tree | None = None
    readable: list[Path] = field(default_factory=list)
    """Further folders that the run may read."""
    variables: dict[str, str] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    """The commit of each model that is provided."""
    pins: list[str] = field(default_factory=list)
    """The packages that were installed for a suite's project."""


@dataclass
class Passes:
    bench: Bench
    bug: Bug
    folder: Path
    extras: Extras
    confirming: bool = False
    """The compiled pass gets a fresh interpreter even if the bug needs none."""
    timed: bool = False
    kernels: Kernels | None = None
    options: PassOptions = field(default_factory=PassOptions)
    most_seconds: float = math.inf
    """A further limit on each pass."""
    moved_from: AnyDevice | None = None
    """The device that the script was written for, if `bug` is a rewriting of it."""
    done: dict[str, Trace] = field(default_factory=dict)

    @property
    def needs_fresh(self) -> bool:
        """Whether passes need a new interpreter.

        torch reads variables and packages only on import. The warm process has used up the warnings that are
        given once, and has paid a part of every compile time. A cell cannot be shown further folders.
        """
        meta = self.bug.meta
        has_own_environment = (
            meta.env
            or self.extras.packages
            or self.extras.variables
            or source.sets_variables(source.own_code(self.bug))
        )
        is_about_first_use = meta.reported_warning or meta.max_compile_ratio
        needs_own_sandbox = self.bench.is_patched and (
            self.extras.tools or self.extras.tree or self.extras.readable
        )
        return (
            bool(has_own_environment or is_about_first_use or needs_own_sandbox)
            or not self.bench.warm.facts.forks
        )

    def eager(self) -> Trace:
        """Run eager, and keep the pass that gets furthest if code asks whether it is being compiled."""
        if "eager" not in self.done:
            first = self.done["eager"] = self._whole_eager(pretends=True)
            if (
                first.has_asked
                and not first.succeeded
                and (other := self.with_other_answer().eager()).succeeded
            ):
                self.done.update({"eager": other, "other answer": first})
        return self.done["eager"]

    def with_other_answer(self) -> "Passes":
        if "other answer" not in self.done:
            self.done["other answer"] = self._whole_eager(not self.eager().manner.pretends)
        shared = {name: trace for name, trace in self.done.items() if name == "compiled"}
        return replace(self, done=shared | {"eager": self.done["other answer"]})

    def compiled(self, repeat: int = 0) -> Trace:
        """Run compiled. The timed pass serves as the first, unless being slower could change its result."""
        name = f"compiled {repeat}" if repeat else "compiled"
        if self.timed and not (repeat or name in self.done or self._minds_time):
            timed = self.with_timings()
            if not (timed.died and timed.exceeded == "time"):
                self.done[name] = timed
        return self._once(name, "compiled", eager=self.eager())

    def with_timings(self) -> Trace:
        """Run compiled while counting the compiler's calls, and then time the last call against eager's."""
        return self._once("timed", "compiled", eager=self.eager(), timed=True)

    @property
    def _minds_time(self) -> bool:
        meta = self.bug.meta
        return bool(meta.max_compile_ratio or meta.reported_kind == "timeout") or source.watches_time(
            source.own_code(self.bug)
        )

    def references(self) -> list[Trace]:
        eager, compiled = self.eager(), self.compiled()
        how: dict[str, Any] = {"eager": eager, "replay": compiled, "manner": eager.manner}
        return [self._once(f"reference {n}", "reference", **how, fill=n) for n in (0, 1)]

    def identity(self) -> Trace:
        return self._once("identity", "identity")

    def uncompiled(self) -> Trace:
        """Run with nothing compiled, exported or packaged."""
        return self._once("uncompiled", "identity", compiles_nothing=True)

    def plain(self) -> Trace:
        """Run as plain Python does: in a new interpreter, with the real compiler and no observer."""
        return self._once("plain", "plain")

    def with_eager_random(self) -> Trace:
        return self._once("eager random", "compiled", eager=self.eager(), fallback_random=True)

    def spoilt(self, how: str) -> Trace:
        return self._once(f"spoilt {how}", "eager", manner=Manner(self.eager().manner.pretends), spoil=how)

    def sample(self, repeat: int) -> Trace:
        meta = self.bug.meta.model_copy(update={"test": None})
        sample = replace(self, bug=Bug(id="sample", script=_SAMPLE, meta=meta), options=PassOptions())
        return sample._once(f"sample {repeat}", "compiled")

    def taped(self, key: str) -> Trace:
        """Run eager, writing down what the call with this key does."""
        return self._once(f"tape {key}", "eager", manner=self.eager().manner, tape=key)

    def collecting(self, arguments: list[str]) -> Trace:
        """List the tests that pytest finds in the tree when given these arguments, and run none."""
        return self._once("collect", "identity", collect=arguments)

    def with_options(self, options: PassOptions) -> "Passes":
        """Return passes over the same script, with the compiler changed."""
        done = {"eager": self.eager()}
        return replace(self, confirming=False, timed=False, kernels=None, options=options, done=done)

    @property
    def case(self) -> Case:
        return Case(self.bug, self.bench.device, self.bench.warm.facts.vector_bits, self, self.moved_from)

    def storable(self, text: str) -> str:
        """Remove this machine's folders from a text, and whatever a database or JSON cannot hold."""
        text = re.sub(rf"{re.escape(str(self.folder))}/\w+/", "", text)
        warm = self.bench.warm
        if warm.cells:
            text = re.sub(rf"{re.escape(str(warm.cells.folder))}/\w+/\w+/", "", text)
        own = *self.extras.packages, *self.extras.tools, *self.extras.readable
        paths = *warm.facts.paths.all, *own, warm.cache
        for folder in sorted({str(path) for path in paths if len(path.parts) > 2}, key=len, reverse=True):
            text = text.replace(folder, f".../{Path(folder).name}")
        return storable(text)

    def _whole_eager(self, pretends: bool) -> Trace:
        """Run eager. If it stops between calls, as at a check about compiling, run it again past that."""
        first = self._once(f"eager {pretends}", "eager", manner=Manner(pretends))
        stopped = [stop.raised.lines for stop in first.stops if not stop.is_foreseen]
        code = self.bug.code
        has_more = any(source.has_work_after(code, lines) for lines in stopped)
        if not (first.calls and has_more) or first.ended_in_a_call:
            return first
        manner = Manner(
            pretends, assertions_in(code).statements_from([line for lines in stopped for line in lines])
        )
        again = self._once(f"eager {manner}", "eager", manner=manner)
        return again if again.ending and again.raised else first

    def _once(
        self,
        name: str,
        mode: str,
        *,
        eager: Trace | None = None,
        replay: Trace | None = None,
        timed: bool = False,
        manner: Manner | None = None,
        **special: object,
    ) -> Trace:
        """Run the pass with this name, unless it has been run. `special` overrides `_ORDINARY_PASS`."""
        if name not in self.done:
            manner = manner or Manner()
            options: dict[str, object] = {
                "mode": mode,
                "muted": [] if mode in ("compiled", "plain") else assertions_in(self.bug.code).muted,
                **manner._asdict(),
                **asdict(self.options),
                **(_ORDINARY_PASS | special),
                "timed": timed,
                "watched_lines": None if mode == "eager" else _lines_looked_at(eager),
                "warning": self.bug.meta.reported_warning,
                "measures_slowdown": mode == "compiled" and bool(self.bug.meta.max_slowdown),
                "keeps_calls": mode in ("eager", "compiled")
                and not source.watches_memory(source.own_code(self.bug)),
            }
            earlier = {"eager": eager, "replay": replay}
            self.done[name] = self._run(
                options, earlier, self.kernels if name in ("compiled", "timed") else None
            )
            self.done[name].manner = manner
        return self.done[name]

    def _run(
        self, options: dict[str, object], earlier: dict[str, Trace | None], kernels: Kernels | None
    ) -> Trace:
        bench = self.bench
        disk.require_room(self.folder)
        scratch = Path(tempfile.mkdtemp(dir=self.folder))
        trace = Trace(Path(tempfile.mkdtemp(dir=self.folder)))
        log = trace.folder / "log"
        self._write_files(scratch)
        mode = options["mode"]
        fresh = self.needs_fresh or mode == "plain" or (self.confirming and mode == "compiled")
        seconds = (self.bug.meta.timeout or bench.settings.timeout) + (_START_UP_SECONDS if fresh else 0)
        limits = min(seconds, self.most_seconds), bench.settings.memory_limit
        with room_for(bench.warm, fresh, scratch, trace.folder) as room:
            trace.scratch = room.scratch
            shown = {name: each and room.show_records(each.folder) for name, each in earlier.items()}
            store = room.show_kernels(kernels.folder) if kernels and kernels.reuses else None
            request = self._request(room, fresh, options | shown | {"kernels": kernels and {"store": store}})
            with bench.turns.place(trace.folder / "turn") as tend:
                trace.exit_code, trace.exceeded = room.fork(
                    request, lambda pid: confinement.Watch(pid, log, scratch, *limits, trace.load, tend)
                )
        trace.read_events()
        bench.withheld.update(os.environ.keys() & (trace.ending.asked_for if trace.ending else ()))
        trace.output = _ends_of(log)
        _require_unhindered(trace)
        if kernels and kernels.adds:
            add_kernels(scratch / NEW_KERNELS, kernels.folder)
        return trace

    def _request(self, room: Room, fresh: bool, options: dict[str, object]) -> dict[str, Any]:
        """Describe a pass to the warm process."""
        bench, scratch = self.bench, room.scratch
        packages = [*self.extras.packages, *self.extras.tools]
        readable = [*bench.readable, room.cache, *packages, *self.extras.readable, *room.shown]
        browsed = bench.warm.facts.paths.imports
        if tree := self.extras.tree:
            readable, browsed = readable + tree.readable, browsed + list(tree.targets.values())
        return {
            "fresh": fresh,
            "records": room.records,
            "env": self.bug.meta.env | self.extras.variables | confinement.folder_variables(scratch),
            "sandbox": confinement.sandbox_policy(
                bench.settings, bench.machine, bench.device, readable, scratch, browsed
            ),
            "run": options
            | {
                "script": str(scratch / self.bug.script_name),
                "program": None,
                "started_at": [],
                "test": self.bug.meta.test,
                "scratch": str(scratch),
                "warm_cache": str(room.cache),
                "extra_paths": [str(path) for path in packages],
                "shares_gpu": bench.device == "cuda",
            },
        }

    def _write_files(self, scratch: Path) -> None:
        """Put the script and its files into a pass's folder."""
        for name, content in self.bug.files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(base64.b64decode(content))
        script = scratch / self.bug.script_name
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(self.bug.code, "utf-8")
        if self.extras.tree:
            self.extras.tree.link_into(scratch, Path(self.bug.script_name))


def _ends_of(log: Path) -> str:
    """Read a log's start and end. The cuts are between lines, since half a path would not be shortened."""
    size = log.stat().st_size
    if size <= 2 * _KEPT_OUTPUT_BYTES:
        return log.read_bytes().decode(errors="replace")
    with log.open("rb") as file:
        start = file.read(_KEPT_OUTPUT_BYTES).rsplit(b"\n", 1)[0]
        file.seek(size - _KEPT_OUTPUT_BYTES)
        end = file.read(_KEPT_OUTPUT_BYTES).rstrip(b"\n").split(b"\n", 1)[-1]
    gap = f"\n[{size - len(start) - len(end):,} bytes left out]\n".encode()
    return (start + gap + end).decode(errors="replace")


def _require_unhindered(trace: Trace) -> None:
    """Raise if the pass met a full disk, even if room has come back since or only a quota was hit."""
    if trace.exit_code == DISK_FULL or any(
        re.search(disk.NO_SPACE, each.message) for each in trace.exceptions
    ):
        raise InfraError("the disk is full: a write failed during the run", trace.output)
    disk.require_room(trace.folder)


def _lines_looked_at(eager: Trace | None) -> list[int]:
    """List the lines on which eager called a weak reference, and never inside a compiled call."""
    return sorted({look.line for look in eager.ending.looks}) if eager and eager.ending else []
