"""The worker's handle on one build's warm process."""

import contextlib
import json
import re
import selectors
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from compilewatch_common.outcomes import COMMIT_PATTERN, Environment
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import Device
from compilewatch_worker.builds.kernel_store import Kernels, add_kernels
from compilewatch_worker.harness.caches import SHARED_LIST
from compilewatch_worker.harness.kernels import NEW_KERNELS
from compilewatch_worker.oracle.trace import Raised
from compilewatch_worker.running import diagnosis
from compilewatch_worker.running.cells import Cell, Cells, can_fork
from compilewatch_worker.running.forks import Forker
from compilewatch_worker.system import confinement
from compilewatch_worker.system.load import OwnTime
from compilewatch_worker.system.machine import InfraError, Machine
from compilewatch_worker.system.processes import group_members, kill_group, tethered
from compilewatch_worker.system.readable import importable, installation, is_within, open_parts

_START = Path(__file__).parents[1] / "harness" / "start.py"
_WARM_UP_SECONDS = 900
_KEPT_OUTPUT_BYTES = 64_000
_CELLS_AT_FIRST = 2
"""The proof needs that many at once."""


class Paths(BaseModel):
    """Where a build's interpreter and packages lie."""

    prefixes: list[Path]
    whole: list[Path]
    """Python's headers and the harness."""
    torch: list[Path]
    imports: list[Path]
    """`sys.path`. It can name the user's own folders, through an editable install or `PYTHONPATH`."""

    @property
    def all(self) -> list[Path]:
        return [*self.prefixes, *self.whole, *self.torch, *self.imports]

    def readable(self, closed: Collection[Path]) -> list[Path]:
        """List what a run may read of them."""
        parts = [part for prefix in self.prefixes for part in installation(prefix)] + self.whole
        installed = [part.resolve() for part in parts]
        for folders, choose in ((self.imports, importable), (self.torch, open_parts)):
            for folder in folders:
                parts += [folder] if is_within(folder.resolve(), installed) else choose(folder, closed)
        return list(dict.fromkeys(parts))


class Facts(BaseModel):
    """What the warm process says about itself."""

    torch: str
    folder: Path
    """Where torch was imported from."""
    sample: str
    """An expression in `x` that compiled correctly."""
    raised: Raised | None
    """What torch raised on a healthy sample before that one."""
    commit: str
    python: str
    vector_bits: int | None
    forks: bool
    """False where a fork of it cannot be trusted, as where CUDA does not start in one."""
    gpu: str | None
    driver: str | None
    packages: dict[str, str]
    asked_for: list[str] = []
    """The environment variables that torch looked for in vain as it was imported."""
    paths: Paths


class WarmProcess:
    """A process that forks a child for each pass, with torch loaded if its forks can be trusted."""

    def __init__(
        self, forker: Forker, facts: Facts, cache: Path, machine: Machine, cells: Cells | None = None
    ) -> None:
        self.fork = forker.fork
        self.facts = facts
        self.cache = cache
        self.cells = cells
        """With a patch, these have torch loaded, and `fork` serves only new interpreters."""
        self.build_error = facts.raised.signature if facts.raised else None
        self.environment = machine.environment(
            **facts.model_dump(include=Environment.model_fields.keys() - {"commit"}),
            commit=facts.commit if re.fullmatch(COMMIT_PATTERN, facts.commit or "") else None,
        )


@dataclass(frozen=True)
class WarmUp:
    """What is to be warmed up."""

    python: Path
    device: Device
    machine: Machine
    variables: dict[str, str]
    """Those that it gets besides the usual ones."""
    kernels: Kernels | None

    def start(
        self, cache: Path, log: IO[bytes], imports_torch: bool = True, sandbox: dict[str, Any] | None = None
    ) -> contextlib.AbstractContextManager["subprocess.Popen[bytes]"]:
        """Start a process that works in `cache`."""
        store = self.kernels and str(self.kernels.folder)
        spec = {"device": self.device, "cache": str(cache), "store": store, "imports_torch": imports_torch}
        variables = confinement.base_variables(self.python, self.device) | confinement.folder_variables(cache)
        command = [self.python, "-s", _START, "zygote", json.dumps(spec | {"sandbox": sandbox})]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        return tethered(command, env=variables | self.variables, cwd=cache, **pipes)


@contextlib.contextmanager
def warmed(warm_up: WarmUp, cache: Path) -> Iterator[WarmProcess]:
    """Start the warm process, reusing what `cache` holds. Raise `InfraError` if it cannot compile."""
    cache.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        with FileLock(f"{cache}.lock"):
            if not (cache / SHARED_LIST).exists():
                shutil.rmtree(cache, ignore_errors=True)
                cache.mkdir()
            process = stack.enter_context(warm_up.start(cache, log))
            said = _greeting(process)
            if warm_up.kernels and warm_up.kernels.adds and "torch" in said:
                add_kernels(cache / NEW_KERNELS, warm_up.kernels.folder)
            shutil.rmtree(cache / NEW_KERNELS, ignore_errors=True)
        forker = stack.enter_context(contextlib.closing(Forker(process)))
        log.seek(0)

        def is_our_fault() -> bool:
            return diagnosis.compiles_without_harness(
                warm_up.python, warm_up.device, warm_up.variables, cache.parent
            )

        try:
            facts = _checked(said, log.read(), warm_up, cache)
        except InfraError as error:
            if error.trouble == "broken" and is_our_fault():
                raise diagnosis.of_the_harness(error.build_error or str(error), error.log) from error
            raise
        if facts.raised and is_our_fault():
            raise diagnosis.of_the_harness(facts.raised.signature, facts.raised.traceback)
        yield WarmProcess(forker, facts, cache, warm_up.machine)


@contextlib.contextmanager
def warmed_in_cells(warm_up: WarmUp, scratch: Path, settings: Settings) -> Iterator[WarmProcess]:
    """Warm up a patched torch, which is imported only in the sandbox. Raise if it cannot compile."""
    with contextlib.ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True))
        )
        log = stack.enter_context(tempfile.TemporaryFile())
        outside = stack.enter_context(warm_up.start(folder, log, imports_torch=False))
        surroundings = _greeting(outside)
        forker = stack.enter_context(contextlib.closing(Forker(outside)))
        if not surroundings:
            log.seek(0)
            raise diagnosis.cold_start(None, None, log.read().decode(errors="replace"))
        paths = Paths.model_validate(surroundings["paths"])
        readable = [
            *paths.readable(settings.own_paths),
            *([warm_up.kernels.folder] if warm_up.kernels else []),
        ]

        def start(cell: Cell) -> contextlib.AbstractContextManager["subprocess.Popen[bytes]"]:
            policy = confinement.sandbox_policy(
                settings, warm_up.machine, warm_up.device, readable, cell.scratch, paths.imports
            )
            policy["write"] += [str(cell.cache), str(cell.given)]
            return warm_up.start(cell.cache, stack.enter_context(cell.log.open("ab")), sandbox=policy)

        cells = Cells(folder, start, _WARM_UP_SECONDS, settings.memory_limit, settings.jobs)
        stack.callback(cells.close)
        first, sandbox, said = cells.warm_up(min(settings.jobs, _CELLS_AT_FIRST))
        if settings.sandbox == "required" and sandbox.get("gaps"):
            raise confinement.sandbox_refusal(sandbox["gaps"])
        with first.log.open("rb") as file:
            file.seek(max(0, first.log.stat().st_size - _KEPT_OUTPUT_BYTES))
            said |= surroundings | {"forks": can_fork(sandbox, said)}
            facts = _checked(said, file.read(), warm_up, first.cache)
        if not facts.forks:
            cells.close()
        yield WarmProcess(forker, facts, first.cache, warm_up.machine, cells)


def _greeting(process: "subprocess.Popen[bytes]") -> dict[str, Any]:
    assert process.stdout
    clock = OwnTime()
    with selectors.DefaultSelector() as waiting:
        waiting.register(process.stdout, selectors.EVENT_READ)
        while not waiting.select(timeout=1):
            if clock.seconds(group_members(process.pid)) > _WARM_UP_SECONDS:
                kill_group(process.pid)
    return dict(json.loads(process.stdout.readline() or "{}"))


def _checked(said: dict[str, Any], output: bytes, warm_up: WarmUp, cache: Path) -> Facts:
    """Read the facts about a build, and raise if they show that it cannot be used."""
    try:
        if "torch" not in said:
            raised = Raised.model_validate(said["raised"]) if "raised" in said else None
            raise diagnosis.cold_start(said.get("failed"), raised, output.decode(errors="replace"))
        facts = Facts.model_validate(said)
    except ValidationError as error:
        raise InfraError("this build does not describe itself as torch does", str(error), "broken") from error
    if facts.raised and (own_fault := diagnosis.of_this_machine(facts.raised.traceback)):
        raise own_fault
    machine = warm_up.machine
    if warm_up.device == "cpu" and facts.vector_bits is not None and facts.vector_bits < machine.vector_bits:
        (cache / SHARED_LIST).unlink()
        raise InfraError(f"this CPU has {machine.vector_isa}, but Inductor's detection did not find it")
    return facts
