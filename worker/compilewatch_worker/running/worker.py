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
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import Job, OnProgress, Progress, Reporter
from compilewatch_common.outcomes import Environment, Outcome, own_error
from compilewatch_common.settings import Settings
from compilewatch_common.targets import BuildSpec, Overlay, PatchOverlay
from compilewatch_common.tasks import Explain, Judge, Result, Task, Vary, is_mishap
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
from compilewatch_worker.running.warm_ups import WarmUps
from compilewatch_worker.system.confinement import sandbox_refusal
from compilewatch_worker.system.disk import claim_scratch, require_room
from compilewatch_worker.system.gpu import GpuSupport, runs_at_once
from compilewatch_worker.system.machine import InfraError, gpu_problem, inspect_machine

log = logging.getLogger(__name__)

Torch = BuildSpec | Path
"""A build to install, or the interpreter of an environment that has torch already."""
_PACKAGE_DELAY = timedelta(days=2)
_OF_ONE_TASK = ("package", "sandbox")
"""The troubles that cast no doubt on the warm process."""


class _WrongWheel(InfraError):
    """A wheel holds another version than its name says."""


class Setup(NamedTuple):
    """What a warm process is started for. It serves only the jobs that want just the same."""

    torch: Torch
    device: Device
    overlay: Overlay | None = None


class Worker:
    """Runs jobs on this machine. The last build stays warm, since the next job often needs it too."""

    def __init__(
        self, settings: Settings, variables: dict[str, str] | None = None, keeps_warm_up: bool = True
    ) -> None:
        """Prepare to run jobs. `variables` are added to the environment of every run.

        Without `keeps_warm_up`, what a build's warm-up finds under those variables reaches no other worker.
        """
        self.settings = settings
        self.withheld: set[str] = set()
        """The names of this process's variables that a run has looked for and was not given."""
        self._machine = inspect_machine()
        self._store = Store(settings)
        self._models = Models(settings, self._store)
        self._kernels = KernelStore(settings.data / "kernels", self._machine, settings.kernels.budget)
        self._held = contextlib.ExitStack()
        self._current: tuple[Setup, Bench, Installed] | None = None
        self._reported_gaps = False
        self._claims = contextlib.ExitStack()
        self._scratch = self._claims.enter_context(claim_scratch(settings.data / "scratch"))
        self._warm_ups = WarmUps(
            self._store, self._kernels, self._machine, self._scratch, variables or {}, keeps_warm_up
        )
        self.projects = Projects(self._store, self._scratch)
        views.remove_abandoned(self._store.folders())

    def run(self, job: Job, reporter: Reporter) -> None:
        """Carry out a job, and report and log each result as it comes."""
        self.projects.offer(job.projects)
        build = job.target.build
        setup = Setup(build, build.device, job.target.overlay)
        for task, result in self.attempt_all(setup, job.tasks, reporter.progress):
            if self._current:  # Why a build cannot be used has been said once for all its tasks.
                level = logging.WARNING if is_mishap(result) else logging.INFO
                log.log(level, "%s  %s  %s", job.target, task.bug.id, result.brief)
            reporter.result(task, result)

    def attempt_all(
        self, setup: Setup, tasks: Sequence[Task], progress: OnProgress
    ) -> Iterator[tuple[Task, Result]]:
        """Attempt each task, yielding results as they come. A build that does not work gives `infra`."""
        try:
            bench, installed = self._ready(setup, tasks, progress)
        except (InfraError, OSError) as error:
            progress(Progress("failed", str(error)))
            yield from ((task, self._infra(error)) for task in tasks)
            return
        facts = bench.warm.facts
        source = setup.overlay or (f"from {facts.folder}" if isinstance(setup.torch, Path) else "")
        running = Progress(
            "running", f"Running {len(tasks)} on torch {facts.torch} {source}".strip(), 0, len(tasks)
        )
        progress(running)
        if raised := bench.warm.build_error:
            progress(Progress("warning", f"Warning: on this build a healthy sample raises {raised}"))
        is_healthy, has_ended = True, False
        jobs = runs_at_once(self.settings.jobs, setup.device)
        with ThreadPoolExecutor(jobs) as pool:
            try:
                results = _side_by_side(
                    pool, partial(self._attempt, bench, installed), tasks, setup.device == "cuda" and jobs > 1
                )
                for done, (task, result) in enumerate(results, 1):
                    is_healthy &= not is_mishap(result) or result.trouble in _OF_ONE_TASK
                    yield task, result
                    progress(running._replace(done=done))
                has_ended = True
            finally:
                if not (is_healthy and has_ended):
                    pool.shutdown(wait=False, cancel_futures=True)
                    self.release()

    def study(self, setup: Setup, task: Explain | Vary, progress: OnProgress, follower: Follower) -> Result:
        """Explain or vary in this thread, so that Ctrl-C ends it at once, and with every core."""
        try:
            bench, installed = self._ready(setup, [task], progress)
        except (InfraError, OSError) as error:
            return self._infra(error)
        progress(Progress("running", f"Judging the script on torch {bench.warm.facts.torch}"))
        jobs = runs_at_once(self.settings.jobs, setup.device)
        return self._attempt(bench, installed, task, replace(follower, jobs=jobs))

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

    def _ready(self, setup: Setup, tasks: Sequence[Task], progress: OnProgress) -> tuple[Bench, Installed]:
        """Install, warm up and prove a build, unless it is the current one."""
        if self._current and self._current[0] == setup:
            return self._current[1:]
        self.release()
        try:
            with self._checking_gpu(setup.torch, setup.device):
                installed = self._install(setup.torch, progress)
                cold = self._warm_up(setup, installed, tasks, progress)
            jobs = min(2, runs_at_once(self.settings.jobs, setup.device))
            gaps = prove(cold, lambda task: Judge.read(self._attempt(cold, installed, task)), jobs)
        except BaseException as error:
            self.release()
            is_bad = isinstance(error, _WrongWheel) or (
                isinstance(error, InfraError) and error.trouble == "broken"
            )
            if is_bad and isinstance(setup.torch, BuildSpec) and not setup.overlay:
                self._store.discard(setup.torch)
            raise
        if gaps and not self._reported_gaps:
            self._reported_gaps = True
            progress(Progress("warning", f"Warning: the sandbox is incomplete here: {'; '.join(gaps)}"))
        bench = replace(cold, sandbox_gaps=gaps)
        self._current = (setup, bench, installed)
        return bench, installed

    @contextlib.contextmanager
    def _checking_gpu(self, torch: Torch, device: Device) -> Iterator[None]:
        """Refuse a CUDA build that cannot run here, and remember one that turns out not to."""
        if device == "cuda" and (problem := gpu_problem()):
            raise InfraError(f"this machine has no working GPU: {problem}")
        if device != "cuda" or isinstance(torch, Path):
            yield
            return
        check = GpuSupport(self.settings.data / "unsupported", torch)
        check.require_support()
        try:
            yield
        except InfraError as error:
            if error.trouble == "unsupported":
                check.remember(str(error))
            raise

    def _install(self, torch: Torch, progress: OnProgress) -> Installed:
        if isinstance(torch, BuildSpec):
            return self._held.enter_context(
                self._store.use(torch, lambda text: progress(Progress("preparing", text)))
            )
        # Someone else's environment may change at any time, so no package or view for it is kept.
        folder = self._scratch / hashlib.sha256(bytes(torch)).hexdigest()[:8]
        folder.mkdir(exist_ok=True)
        return Installed(folder, torch)

    def _warm_up(
        self, setup: Setup, installed: Installed, tasks: Sequence[Task], progress: OnProgress
    ) -> Bench:
        torch, device, overlay = setup
        is_patched = isinstance(overlay, PatchOverlay)
        # The warm-up runs a patch's code. A stranger's patch comes only with tasks that need the sandbox.
        needs_sandbox = is_patched and all(map(self._needs_sandbox, tasks))
        settings = self.settings.model_copy(update={"sandbox": "required"} if needs_sandbox else {})
        shown = f"torch {torch.version}" if isinstance(torch, BuildSpec) else torch
        progress(Progress("preparing", f"Warming up {shown} {overlay or ''}".strip()))
        require_room(installed.folder)
        packages = packages_folder(torch, self._warm_ups.variables) if isinstance(torch, Path) else None
        warm = self._held.enter_context(self._warm_ups.warmed(installed, packages, device, overlay, settings))
        if isinstance(torch, BuildSpec):
            if not is_patched and Version(warm.facts.torch).public != torch.version:
                raise _WrongWheel(f"asked for torch {torch.version}, but its wheel holds {warm.facts.torch}")
            self._store.trim()
        readable = warm.facts.paths.readable(settings.own_paths)
        self.withheld.update(os.environ.keys() & warm.facts.asked_for)
        return Bench(
            settings, self._machine, device, warm, self._kernels, is_patched, readable, [], self.withheld
        )

    def _needs_sandbox(self, task: Task) -> bool:
        return task.needs_sandbox and self.settings.sandbox != "optional"

    def _attempt(
        self, bench: Bench, installed: Installed, task: Task, follower: Follower | None = None
    ) -> Result:
        """Attempt one task. Whatever it raises becomes its outcome, so that it stops no other."""
        wanted = task.bug.meta.dependencies or ["the packages that it needs"]
        environment = bench.warm.environment
        try:
            if self._needs_sandbox(task):
                if bench.sandbox_gaps:
                    raise sandbox_refusal(bench.sandbox_gaps)
                bench = replace(bench, settings=bench.settings.model_copy(update={"sandbox": "required"}))
            outcome = self._attempt_with(bench, task, self.projects.extras(bench, installed, task), follower)
        except UnusableProject as error:
            outcome = Outcome(verdict="skip", reason=str(error), log=error.log, environment=environment)
        except ModelTooLarge as error:
            outcome = Outcome(verdict="skip", reason=str(error), environment=environment)
        except UnavailablePackages as error:
            outcome = _without_packages(wanted, environment, str(error))
        except (InfraError, CompilewatchError, OSError) as error:
            outcome = self._infra(error)
        except Exception as error:
            log.exception("The attempt at %s failed", task.bug.id)
            outcome = own_error(error).model_copy(update={"environment": self._machine.environment()})
        if isinstance(outcome, Outcome):
            return outcome.model_copy(update={"build_error": bench.warm.build_error})
        return outcome

    def _attempt_with(self, bench: Bench, task: Task, extras: Extras, follower: Follower | None) -> Result:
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
                readable=[
                    *extras.readable,
                    *[folder / "hub"] * bool(models),
                    *(each.files for each in models.values()),
                ],
                variables=extras.variables
                | (offline_cache(folder / "hub", models.values()) if models else {}),
                models={entry: model.commit for entry, model in models.items()},
            )
            outcome = attempt(bench, task, folder, extras, follower or Follower())
            bare = [model.name for model in models.values() if not model.has_weights]
            if bare and isinstance(outcome, Outcome) and outcome.verdict == "skip":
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
            environment=self._machine.environment(),
        )


def _side_by_side(
    pool: ThreadPoolExecutor, attempt_one: Callable[[Task], Result], tasks: Sequence[Task], shares_gpu: bool
) -> Iterator[tuple[Task, Result]]:
    """Yield each task's result. After a mishap on a GPU that runs share, a task is attempted again alone."""
    futures, crowded_out = {pool.submit(attempt_one, task): task for task in tasks}, []
    for future in as_completed(futures):
        result = future.result()
        if shares_gpu and len(tasks) > 1 and is_mishap(result) and not result.trouble:
            crowded_out.append(futures[future])
        else:
            yield futures[future], result
    yield from ((task, attempt_one(task)) for task in crowded_out)


def _without_packages(wanted: list[str], environment: Environment, log: str) -> Outcome:
    """Skip a bug whose packages do not go with a build, unless they may still be published for it."""
    reason = f"no wheels of {', '.join(wanted)} go with this build"
    date = re.search(r"\.dev(\d{8})\b", environment.torch or "")
    if date and date[1] >= f"{datetime.now(UTC) - _PACKAGE_DELAY:%Y%m%d}":
        reason += " yet; they are looked for until two days after its date"
        return Outcome(verdict="infra", trouble="package", reason=reason, log=log, environment=environment)
    return Outcome(verdict="skip", reason=reason, log=log, environment=environment)
