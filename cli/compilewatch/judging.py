"""What the commands that judge scripts share: finding the build, and a worker for it."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from compilewatch.arguments.judging import JudgingArguments
from compilewatch.terminal import say
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.explanations import Explanation
from compilewatch_common.outcomes import Outcome
from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Result
from compilewatch_common.variants import VariantReport
from compilewatch_common.versions import pick_version
from compilewatch_common.vocabulary import Device
from compilewatch_worker.builds.existing import import_variables
from compilewatch_worker.builds.store import Store
from compilewatch_worker.running.worker import Setup, Worker

_Report = TypeVar("_Report", Explanation, VariantReport)


@dataclass
class Judging:
    """Finds the build that a command's arguments name, and makes its workers."""

    given: JudgingArguments
    _reported: set[str] = field(default_factory=set)

    def find_setup(self, other: str | Path | None = None) -> Setup:
        """Find the version or interpreter `other`, or else the one that `--torch` or `--python` names."""
        wanted, device = other or self.given.build, self.given.device
        if isinstance(wanted, Path):
            return Setup(wanted, device)
        for builds in available_builds(self.given.settings, device):
            by_version = {build.version: build for build in builds}
            if version := pick_version(wanted, by_version):
                return Setup(by_version[version], device)
        raise CompilewatchError(f"no {device} channel offers torch {wanted}")

    def newest_installed(self, setup: Setup) -> Setup | None:
        """Find the newest installed build in the channel of `setup`, if it is newer than that."""
        if isinstance(setup.torch, Path):
            return None
        store, settings = Store(self.given.settings), self.given.settings
        builds = next((each for each in available_builds(settings, setup.device) if setup.torch in each), [])
        newer = reversed(builds[builds.index(setup.torch) + 1 :]) if builds else ()
        return next((Setup(each, setup.device) for each in newer if store.holds(each)), None)

    @contextlib.contextmanager
    def worker(self, setup: Setup, **variables: str) -> Iterator[Worker]:
        """Make a worker whose runs import the same torch as the user's own interpreter would.

        When it is done, say which of the user's variables a run has looked for in vain.
        """
        own = import_variables(setup.torch) if isinstance(setup.torch, Path) else {}
        settings, asked = self.given.settings, self.given.variables
        with contextlib.closing(Worker(settings, variables | asked | own, keeps_warm_up=not asked)) as worker:
            yield worker
        if names := sorted(worker.withheld - self._reported):
            self._reported.update(names)
            options = " ".join(f"--env {name}" for name in names)
            say(f"A run looked for variables that are set here but were withheld. To pass them on: {options}")


def available_builds(settings: Settings, device: Device) -> Iterator[list[BuildSpec]]:
    """Yield each reachable channel's builds for `device`, oldest first; releases before nightlies."""
    # Imported here: judging with --python should not wait for an HTTP stack to load.
    from compilewatch_server.work.discovery import Unreachable, discover

    channels: list[ChannelSettings] = [c for c in settings.channels(has_gpu=True) if c.device == device]
    for channel in sorted(channels, key=lambda channel: "nightly" in channel.name):
        try:
            yield [listed.spec for listed in discover(channel, settings.default_index)]
        except Unreachable as error:
            say(f"{channel.name} is unreachable: {error}")


def best_report(
    study: Callable[[], Result], read: Callable[[Result], _Report], so_far: list[_Report]
) -> _Report:
    """Run a study and read its result. If it is cut short, as by Ctrl-C, return its last report so far."""
    try:
        result = study()
        if not (so_far and isinstance(result, Outcome)):
            return read(result)
        cause = result.reason
    except KeyboardInterrupt:
        if not so_far:
            raise
        cause = "it was interrupted"
    return so_far[-1].model_copy(update={"notes": [*so_far[-1].notes, f"This is unfinished: {cause}."]})
