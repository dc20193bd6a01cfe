"""Runs jobs: gets the build ready, attempts each bug, and reports each result as it comes."""

import contextlib
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import BuildSpec, Environment, Job, Outcome, Overlay, Reporter, Task, own_error
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import Device
from compilewatch_worker.builds import views
from compilewatch_worker.builds.existing import packages_folder
from compilewatch_worker.builds.installer import UnavailablePackages
from compilewatch_worker.builds.kernel_store import KernelStore
from compilewatch_worker.builds.models import Models, ModelTooLarge, offline_cache
from compilewatch_worker.builds.store import Installed, Store
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.attempt import attempt
from compilewatch_worker.running.passes import Bench, Extras
from compilewatch_worker.running.projects import Projects, UnusableProject
from compilewatch_worker.running.proof import prove
from compilewatch_worker.running.warm import warmed
from compilewatch_worker.system.confinement import sandbox_refusal
from compilewatch_worker.system.disk import require_room
from compilewatch_worker.system.gpu import GpuCheck
from compilewatch_worker.system.machine import InfraError, gpu_problem, inspect_machine
from compilewatch_worker.system.scratch import claim_scratch

log = logging.getLogger(__name__)

Target = BuildSpec | Path
"""A build to install, or the interpreter of an environment that has torch already."""
_PACKAGE_DELAY = timedelta(days=2)
_OF_ONE_TASK = ("package", "sandbox")
"""The troubles that cast no doubt on the warm process."""


class _WrongWheel(InfraError):
    """A wheel holds another version than its name says."""


class Setup(NamedTuple):
    """What a warm process is started for. It serves only the jobs that want just the same."""

    target: Target
    device: Device
    overlay: Overlay | None = None


class Worker:
    """Runs jobs on this machine. The last build stays warm, since the next job often needs it too."""

    def __init__(self, settings: Settings, variables: dict[str, str] | None = None) -> None:
        """Prepare to run jobs. `variables` are added to the environment of every run."""
        self.settings = settings
        self._variables = variables or {}
        self._machine = inspect_machine()
        self._store = Store(settings)
        self._models = Models(settings, self._store)
        self._kernels = KernelStore(settings.data / "kernels", self._machine, settings.kernels.budget)
        self._held = contextlib.ExitStack()
        self._current: tuple[Setup, Bench, Installed] | None = None
        self._reported_gaps = False
        self._claims = contextlib.ExitStack()
        self._scratch = self._claims.enter_context(claim_scratch(settings.data / "scratch"))
        self.projects = Projects(self._store, self._scratch)
        views.remove_abandoned(self._store.folders())

    def run(self, job: Job, reporter: Reporter) -> None:
        self.projects.offer(job.projects)
        outcomes = self.attempt_all(job.build, job.build.device, job.tasks, reporter.progress, job.overlay)
        for task, outcome in outcomes:
            reporter.result(job.result(task, outcome))

    def attempt_all(
        self,
        target: Target,
        device: Device,
        tasks: Sequence[Task],
        progress: Callable[[str], None],
        overlay: Overlay | None = None,
    ) -> Iterator[tuple[Task, Outcome]]:
        """Attempt each task, yielding outcomes as they come. A build that does not work gives `infra`."""
        try:
            bench, installed = self._ready(Setup(target, device, overlay), tasks, progress)
        except (InfraError, OSError) as error:
            progress(str(error))
            yield from ((task, self._infra(error)) for task in tasks)
            return
        source = _at(overlay) or (f" from {bench.warm.facts.folder}" if isinstance(target, Path) else "")
        progress(f"Running {len(tasks)} on torch {bench.warm.facts.torch}{source}")
        if bench.warm.build_error:
            progress(f"Warning: on this build a healthy sample raises {bench.warm.build_error}")
        is_healthy = False
        with ThreadPoolExecutor(self._jobs(device)) as pool:
            futures = {pool.submit(self._attempt, bench, installed, task): task for task in tasks}
            try:
                for future in as_completed(futures):
                    self._report_gaps(future.result(), progress)
                    yield futures[future], future.result()
                outcomes = [future.result() for future in futures]
                is_healthy = all(each.verdict != "infra" or each.trouble in _OF_ONE_TASK for each in outcomes)
            finally:
                if not is_healthy:
                    pool.shutdown(wait=False, cancel_futures=True)
                    self.release()

    def study(
        self, target: Target, device: Device, task: Task, follower: Follower, overlay: Overlay | None = None
    ) -> Outcome:
        """Attempt one task that asks for an explanation or for variants, telling `follower` of each step."""
        try:
            bench, installed = self._ready(Setup(target, device, overlay), [task], follower.progress)
        except (InfraError, OSError) as error:
            return self._infra(error)
        follower.progress(f"Judging the script on torch {bench.warm.facts.torch}")
        return self._attempt(bench, installed, task, replace(follower, jobs=self._jobs(device)))

    @property
    def environment(self) -> Environment | None:
        """That of the build which is warm."""
        return self._current[1].warm.environment if self._current else None

    def release(self) -> None:
        """End the warm process and let its build be evicted."""
        self._current = None
        self._held.close()
        self._kernels.trim()

    def close(self) -> None:
        self.release()
        self._claims.close()

    def _ready(
        self, setup: Setup, tasks: Sequence[Task], progress: Callable[[str], None]
    ) -> tuple[Bench, Installed]:
        """Install, warm up and prove a build, unless it is the current one."""
        if self._current and self._current[0] == setup:
            return self._current[1:]
        self.release()
        try:
            with self._checking_gpu(setup.target, setup.device):
                installed = self._install(setup.target, progress)
                cold = self._warm_up(setup, installed, tasks, progress)
            jobs = min(2, self._jobs(setup.device))
            gaps = prove(cold, lambda task: self._attempt(cold, installed, task), jobs)
        except BaseException as error:
            self.release()
            is_bad = isinstance(error, _WrongWheel) or (
                isinstance(error, InfraError) and error.trouble == "broken"
            )
            if is_bad and isinstance(setup.target, BuildSpec) and not setup.overlay:
                self._store.discard(setup.target)
            raise
        bench = replace(cold, sandbox_gaps=gaps)
        self._current = (setup, bench, installed)
        return bench, installed

    @contextlib.contextmanager
    def _checking_gpu(self, target: Target, device: Device) -> Iterator[None]:
        """Refuse a CUDA build that cannot run here, and remember one that turns out not to."""
        if device == "cuda" and (problem := gpu_problem()):
            raise InfraError(f"this machine has no working GPU: {problem}")
        if device != "cuda" or isinstance(target, Path):
            yield
            return
        check = GpuCheck(self.settings.data / "unsupported", target)
        check.require_support()
        try:
            yield
        except InfraError as error:
            if error.trouble == "unsupported":
                check.remember(str(error))
            raise

    def _install(self, target: Target, progress: Callable[[str], None]) -> Installed:
        if isinstance(target, BuildSpec):
            return self._held.enter_context(self._store.use(target, progress))
        # Someone else's environment may change between commands, so nothing kept for it outlives this worker.
        folder = self._scratch / hashlib.sha256(bytes(target)).hexdigest()[:8]
        folder.mkdir(exist_ok=True)
        return Installed(folder, target)

    def _warm_up(
        self, setup: Setup, installed: Installed, tasks: Sequence[Task], progress: Callable[[str], None]
    ) -> Bench:
        target, device, overlay = setup
        is_patched = overlay is not None and overlay.patch is not None
        # The warm-up runs a patch's code. A stranger's patch comes only with tasks that need the sandbox.
        needs_sandbox = is_patched and all(map(self._needs_sandbox, tasks))
        settings = self.settings.model_copy(update={"sandbox": "required"} if needs_sandbox else {})
        shown = f"torch {target.version}" if isinstance(target, BuildSpec) else target
        progress(f"Warming up {shown}{_at(overlay)}")
        require_room(installed.folder)
        # A precompiled header serves only the very compiler that made it, down to its patch level.
        name = f"{device}-{hashlib.sha256(repr(self._machine).encode()).hexdigest()[:12]}"
        view, variables = views.View(installed.python, installed.folder / "warm"), dict(self._variables)
        if is_patched and isinstance(target, BuildSpec) and not view.caches.exists():
            # No confined import can write bytecode, and without it each would take many times as long.
            with warmed(view.python, device, view.caches / name, self._machine, variables):
                pass
        if overlay:
            packages = packages_folder(target, variables) if isinstance(target, Path) else None
            view = self._held.enter_context(views.overlaid(installed, overlay, packages))
        if view.import_first:
            folders = (*map(str, view.import_first), variables.get("PYTHONPATH"))
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        warm = self._held.enter_context(
            warmed(
                view.python,
                device,
                view.caches / name,
                self._machine,
                variables,
                settings if is_patched else None,
            )
        )
        if isinstance(target, BuildSpec):
            if not is_patched and Version(warm.facts.torch).public != target.version:
                raise _WrongWheel(f"asked for torch {target.version}, but its wheel holds {warm.facts.torch}")
            self._store.trim()
        readable = warm.facts.paths.readable(settings.own_paths)
        return Bench(settings, self._machine, device, warm, self._kernels, is_patched, readable)

    def _needs_sandbox(self, task: Task) -> bool:
        return task.needs_sandbox and self.settings.sandbox != "optional"

    def _jobs(self, device: Device) -> int:
        return 1 if device == "cuda" else self.settings.jobs

    def _attempt(
        self, bench: Bench, installed: Installed, task: Task, follower: Follower | None = None
    ) -> Outcome:
        """Attempt one task. Whatever it raises becomes its outcome, so that it stops no other."""
        wanted = task.bug.meta.dependencies or ["the packages that it needs"]
        try:
            if self._needs_sandbox(task):
                if bench.sandbox_gaps:
                    raise sandbox_refusal(bench.sandbox_gaps)
                bench = replace(bench, settings=bench.settings.model_copy(update={"sandbox": "required"}))
            extras = self.projects.extras(
                bench, installed, task.bug, bool(task.bug.meta.test or task.collect)
            )
            outcome = self._attempt_with(bench, task, extras, follower)
        except UnusableProject as error:
            outcome = Outcome(
                verdict="skip", reason=str(error), log=error.log, environment=bench.warm.environment
            )
        except ModelTooLarge as error:
            outcome = Outcome(verdict="skip", reason=str(error), environment=bench.warm.environment)
        except UnavailablePackages as error:
            outcome = _without_packages(wanted, bench.warm.environment, str(error))
        except (InfraError, CompilewatchError, OSError) as error:
            outcome = self._infra(error)
        except Exception as error:
            log.exception("The attempt at %s failed", task.bug.id)
            outcome = own_error(error).model_copy(update={"environment": self._environment()})
        return outcome.model_copy(update={"build_error": bench.warm.build_error})

    def _attempt_with(
        self, bench: Bench, task: Task, extras: Extras, follower: Follower | None = None
    ) -> Outcome:
        """Attempt a task in a folder of its own, with these packages and its models at hand."""
        with contextlib.ExitStack() as held:
            scratch = tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True)
            folder = Path(held.enter_context(scratch))
            models = {
                entry: held.enter_context(self._models.use(entry, task.model_commits.get(entry)))
                for entry in task.bug.meta.models
            }
            extras = replace(
                extras,
                readable=[folder / "hub", *(model.files for model in models.values())] if models else [],
                variables=offline_cache(folder / "hub", models.values()) if models else {},
                models={entry: model.commit for entry, model in models.items()},
            )
            outcome = attempt(bench, task, folder, extras, follower)
            if outcome.verdict == "skip" and (bare := [m.name for m in models.values() if not m.has_weights]):
                note = f"{bare[0]} has no safetensors weights, and pickled ones are not fetched"
                return outcome.model_copy(update={"reason": f"{outcome.reason} ({note})"})
            return outcome

    def _infra(self, cause: Exception) -> Outcome:
        error = cause if isinstance(cause, InfraError) else InfraError(str(cause))
        return Outcome(
            verdict="infra",
            reason=str(error),
            trouble=error.trouble,
            build_error=error.build_error,
            log=f"infra: {error}\n\n{error.log}",
            environment=self._environment(),
        )

    def _environment(self) -> Environment:
        machine = self._machine
        return Environment(compiler=machine.compiler, cpu=machine.cpu, vector_isa=machine.vector_isa)

    def _report_gaps(self, outcome: Outcome, progress: Callable[[str], None]) -> None:
        if (gaps := outcome.environment.sandbox_gaps) and not self._reported_gaps:
            self._reported_gaps = True
            progress(f"Warning: the sandbox is incomplete here: {'; '.join(gaps)}")


def _without_packages(wanted: list[str], environment: Environment, log: str) -> Outcome:
    """Skip a bug whose packages do not go with a build, unless they may still be published for it."""
    reason = f"no wheels of {', '.join(wanted)} go with this build"
    date = re.search(r"\.dev(\d{8})\b", environment.torch or "")
    if date and date[1] >= f"{datetime.now(UTC) - _PACKAGE_DELAY:%Y%m%d}":
        reason += " yet; they are looked for until two days after its date"
        return Outcome(verdict="infra", trouble="package", reason=reason, log=log, environment=environment)
    return Outcome(verdict="skip", reason=reason, log=log, environment=environment)


def _at(overlay: Overlay | None) -> str:
    if overlay is None:
        return ""
    return f" at commit {overlay.commit[:12]}" if overlay.patch is None else " with the patch"
