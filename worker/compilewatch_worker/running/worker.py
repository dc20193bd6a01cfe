"""Runs jobs: gets the build ready, attempts each bug, and reports each result as it comes."""

import contextlib
import fcntl
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from packaging.version import Version

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import BuildSpec, Environment, Job, Outcome, Overlay, Reporter, Task
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import Device
from compilewatch_worker.builds import views
from compilewatch_worker.builds.installer import UnavailablePackages
from compilewatch_worker.builds.store import Installed, Store
from compilewatch_worker.running.attempt import attempt
from compilewatch_worker.running.passes import Bench, Extras
from compilewatch_worker.running.warm import warmed
from compilewatch_worker.system.disk import require_room
from compilewatch_worker.system.locks import locked
from compilewatch_worker.system.machine import InfraError, has_gpu, inspect_machine

Target = BuildSpec | Path
"""A build to install, or the interpreter of an environment that has torch already."""


class Worker:
    """Runs jobs on this machine. The last build stays warm, since the next job often needs it too."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._machine = inspect_machine()
        self._store = Store(settings)
        self._held = contextlib.ExitStack()
        self._current: tuple[tuple[Target, Device, Overlay | None], Bench, Installed] | None = None
        self._reported_gaps = False
        self._claims = contextlib.ExitStack()
        self._scratch = self._claims.enter_context(_claim_scratch(settings.data / "scratch"))
        views.remove_abandoned(self._store.folders())

    def run(self, job: Job, reporter: Reporter) -> None:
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
            bench, installed = self._ready(target, device, overlay, progress)
        except (InfraError, OSError) as error:
            self.release()
            progress(str(error))
            yield from ((task, self._infra(error)) for task in tasks)
            return
        progress(f"Running {len(tasks)} on torch {bench.warm.facts.torch}{_at(overlay)}")
        is_healthy = False
        with ThreadPoolExecutor(1 if device == "cuda" else self._settings.jobs) as pool:
            futures = {pool.submit(self._attempt, bench, installed, task): task for task in tasks}
            try:
                for future in as_completed(futures):
                    self._report_gaps(future.result(), progress)
                    yield futures[future], future.result()
                is_healthy = all(future.result().verdict != "infra" for future in futures)
            finally:
                if not is_healthy:
                    pool.shutdown(wait=False, cancel_futures=True)
                    self.release()

    def release(self) -> None:
        """End the warm process and let its build be evicted."""
        self._current = None
        self._held.close()

    def close(self) -> None:
        self.release()
        self._claims.close()

    def _ready(
        self, target: Target, device: Device, overlay: Overlay | None, progress: Callable[[str], None]
    ) -> tuple[Bench, Installed]:
        if self._current and self._current[0] == (target, device, overlay):
            return self._current[1:]
        self.release()
        if device == "cuda" and not has_gpu():
            raise InfraError("this machine has no working GPU (`nvidia-smi -L` lists none)")
        if isinstance(target, BuildSpec):
            installed = self._held.enter_context(self._store.use(target, progress))
        else:
            # Someone else's environment may change between calls, so nothing is kept for it.
            folder = self._held.enter_context(tempfile.TemporaryDirectory(dir=self._scratch))
            installed = Installed(Path(folder), target)
        name = f"torch {target.version}" if isinstance(target, BuildSpec) else target
        progress(f"Warming up {name}{_at(overlay)}")
        require_room(installed.folder)
        python, caches = installed.python, installed.folder / "warm"
        if overlay:
            python, caches = self._held.enter_context(views.overlaid(installed, overlay))
        cache = caches / f"{device}-{self._environment().hardware}"
        warm = self._held.enter_context(warmed(python, device, cache, self._machine))
        if isinstance(target, BuildSpec):
            if Version(warm.facts.torch).public != target.version:
                raise InfraError(f"asked for torch {target.version}, but its wheel holds {warm.facts.torch}")
            self._store.trim()
        self._current = (
            (target, device, overlay),
            Bench(self._settings, self._machine, device, warm),
            installed,
        )
        return self._current[1:]

    def _attempt(self, bench: Bench, installed: Installed, task: Task) -> Outcome:
        wanted = task.bug.meta.dependencies
        try:
            layers = [self._store.layer(installed, bench.warm.facts.packages, wanted)] if wanted else []
            with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
                return attempt(bench, task, Path(folder), Extras(layers))
        except UnavailablePackages as error:
            reason = f"no wheels of {', '.join(wanted)} go with this build"
            return Outcome(verdict="skip", reason=reason, log=str(error), environment=bench.warm.environment)
        except (InfraError, OSError) as error:
            return self._infra(error)

    def _infra(self, error: Exception) -> Outcome:
        log = f"infra: {error}\n\n{error.log if isinstance(error, InfraError) else ''}"
        return Outcome(verdict="infra", reason=str(error), log=log, environment=self._environment())

    def _environment(self) -> Environment:
        machine = self._machine
        return Environment(compiler=machine.compiler, cpu=machine.cpu, vector_isa=machine.vector_isa)

    def _report_gaps(self, outcome: Outcome, progress: Callable[[str], None]) -> None:
        if (gaps := outcome.environment.sandbox_gaps) and not self._reported_gaps:
            self._reported_gaps = True
            progress(f"Warning: the sandbox is incomplete here: {'; '.join(gaps)}")


def _at(overlay: Overlay | None) -> str:
    return f" at commit {overlay.commit[:12]}" if overlay else ""


@contextlib.contextmanager
def _claim_scratch(root: Path) -> Iterator[Path]:
    """Make a folder for this worker's runs, and remove those of workers that were killed.

    Locks tell which those are. Process ids cannot, when containers share the folder.
    """
    if " " in str(root):
        raise CompilewatchError(f"{root.parent}: torch cannot compile under a path with a space; use --data")
    root.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        with locked(root, fcntl.LOCK_EX):
            for folder in root.iterdir():
                with contextlib.suppress(OSError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(folder)
            own = Path(held.enter_context(tempfile.TemporaryDirectory(dir=root, ignore_cleanup_errors=True)))
            held.enter_context(locked(own, fcntl.LOCK_EX))
        yield own
