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
    _listed: dict[str, list[BuildSpec]] = field(default_factory=dict)

    def find_setup(self, other: str | Path | None = None) -> Setup:
        """Find the version or interpreter `other`, or else the one that `--torch` or `--python` names."""
        wanted = other or self.given.build
        return Setup(wanted if isinstance(wanted, Path) else self._builds_from(wanted)[0], self.given.device)

    def newest_installed(self) -> Setup | None:
        """Find the newest installed build in the channel of the one that `--torch` names, if it is newer."""
        if isinstance(self.given.build, Path):
            return None
        store, newer = Store(self.given.settings), reversed(self._builds_from(self.given.build)[1:])
        return next((Setup(each, self.given.device) for each in newer if store.holds(each)), None)

    def _builds_from(self, wanted: str) -> list[BuildSpec]:
        """List the build that `wanted` names, and then the newer ones of its channel."""
        if wanted in self._listed:
            return self._listed[wanted]
        for builds in available_builds(self.given.settings, self.given.device):
            versions = [build.version for build in builds]
            if version := pick_version(wanted, versions):
                return self._listed.setdefault(wanted, builds[versions.index(version) :])
        raise CompilewatchError(f"no {self.given.device} channel offers torch {wanted}")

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
