"""The worker's handle on one build's warm process."""

import contextlib
import json
import re
import selectors
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from compilewatch_common.outcomes import COMMIT_PATTERN, Environment
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import Device
from compilewatch_worker.harness.caches import SHARED_LIST
from compilewatch_worker.harness.recording import read_events
from compilewatch_worker.oracle.trace import Raised
from compilewatch_worker.running import diagnosis
from compilewatch_worker.running.forks import Forker, new_records
from compilewatch_worker.system import confinement
from compilewatch_worker.system.load import OwnTime
from compilewatch_worker.system.machine import InfraError, Machine
from compilewatch_worker.system.processes import group_members, kill_group, tethered
from compilewatch_worker.system.readable import importable, installation, is_within, open_parts

_START = Path(__file__).parents[1] / "harness" / "start.py"
_WARM_UP_SECONDS = 900
_KEPT_OUTPUT_BYTES = 64_000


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
    """False where a fork of it cannot be trusted, as where CUDA does not start in one, or with a patch."""
    gpu: str | None
    driver: str | None
    packages: dict[str, str]
    asked_for: list[str] = []
    """The environment variables that torch looked for in vain as it was imported."""
    paths: Paths


class WarmProcess:
    """A process that forks a child for each pass, with torch loaded if its forks can be trusted."""

    def __init__(self, forker: Forker, facts: Facts, cache: Path, machine: Machine) -> None:
        self.fork = forker.fork
        self.facts = facts
        self.cache = cache
        self.build_error = facts.raised.signature if facts.raised else None
        self.environment = machine.environment(
            **facts.model_dump(include=Environment.model_fields.keys() - {"commit"}),
            commit=facts.commit if re.fullmatch(COMMIT_PATTERN, facts.commit or "") else None,
        )


@contextlib.contextmanager
def warmed(
    python: Path,
    device: Device,
    cache: Path,
    machine: Machine,
    passed_on: dict[str, str],
    confined_by: Settings | None = None,
) -> Iterator[WarmProcess]:
    """Start the warm process, reusing what `cache` holds. Raise `InfraError` if it cannot compile.

    With `confined_by`, torch is imported only in the sandbox, and so every pass gets a new interpreter.
    """
    cache.parent.mkdir(parents=True, exist_ok=True)
    spec = {"device": device, "cache": str(cache), "confined": confined_by is not None}
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        with FileLock(f"{cache}.lock"):
            if not (cache / SHARED_LIST).exists():
                shutil.rmtree(cache, ignore_errors=True)
                cache.mkdir()
            variables = confinement.base_variables(python, device) | confinement.folder_variables(cache)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            command = [python, "-s", _START, "zygote", json.dumps(spec)]
            process = stack.enter_context(tethered(command, env=variables | passed_on, cwd=cache, **pipes))
            said = _greeting(process)
        forker = stack.enter_context(contextlib.closing(Forker(process)))
        if confined_by and said:
            paths = Paths.model_validate(said["paths"])
            policy = confinement.sandbox_policy(
                confined_by, machine, device, paths.readable(confined_by.own_paths), cache, paths.imports
            )
            confined = _warm_up_confined(forker, spec, policy, confined_by.memory_limit, log)
            said = confined | said | {"forks": False}
        log.seek(0)

        def is_our_fault() -> bool:
            return not confined_by and diagnosis.compiles_without_harness(
                python, device, passed_on, cache.parent
            )

        try:
            facts = _checked(said, log, device, cache, machine)
        except InfraError as error:
            if error.trouble == "broken" and is_our_fault():
                raise diagnosis.of_the_harness(error.build_error or str(error), error.log) from error
            raise
        if facts.raised and is_our_fault():
            raise diagnosis.of_the_harness(facts.raised.signature, facts.raised.traceback)
        yield WarmProcess(forker, facts, cache, machine)


def _greeting(process: "subprocess.Popen[bytes]") -> dict[str, Any]:
    assert process.stdout
    clock = OwnTime()
    with selectors.DefaultSelector() as waiting:
        waiting.register(process.stdout, selectors.EVENT_READ)
        while not waiting.select(timeout=1):
            if clock.seconds(group_members(process.pid)) > _WARM_UP_SECONDS:
                kill_group(process.pid)
    return dict(json.loads(process.stdout.readline() or "{}"))


def _warm_up_confined(
    forker: Forker, spec: dict[str, Any], policy: dict[str, Any], memory: int, log: IO[bytes]
) -> dict[str, Any]:
    """Warm up in a child that is confined as a pass is, and return what it says of the build."""
    cache = Path(spec["cache"])
    with tempfile.TemporaryDirectory(dir=cache.parent) as name:
        folder = Path(name)
        run = {"scratch": str(cache), "warm_up": spec}
        request = {"records": new_records(folder), "env": {}, "sandbox": policy, "run": run}
        forker.fork(
            request, lambda pid: confinement.Watch(pid, folder / "log", cache, _WARM_UP_SECONDS, memory)
        )
        log.write((folder / "log").read_bytes()[-_KEPT_OUTPUT_BYTES:])
        events = list(read_events(folder))
    if policy["required"] and events and (gaps := events[0].get("gaps")):
        raise confinement.sandbox_refusal(gaps)
    return next((event for event in events if event.get("event") == "greeting"), {})


def _checked(said: dict[str, Any], log: IO[bytes], device: Device, cache: Path, machine: Machine) -> Facts:
    """Read the facts about a build, and raise if they show that it cannot be used."""
    try:
        if "torch" not in said:
            raised = Raised.model_validate(said["raised"]) if "raised" in said else None
            raise diagnosis.cold_start(said.get("failed"), raised, log.read().decode(errors="replace"))
        facts = Facts.model_validate(said)
    except ValidationError as error:
        raise InfraError("this build does not describe itself as torch does", str(error), "broken") from error
    if facts.raised and (own_fault := diagnosis.of_this_machine(facts.raised.traceback)):
        raise own_fault
    if device == "cpu" and facts.vector_bits is not None and facts.vector_bits < machine.vector_bits:
        (cache / SHARED_LIST).unlink()
        raise InfraError(f"this CPU has {machine.vector_isa}, but Inductor's detection did not find it")
    return facts
