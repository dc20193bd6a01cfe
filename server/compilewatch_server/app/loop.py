"""What planning for one machine and for a fleet have in common: polling, and working until it is done."""

import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import timedelta
from functools import partial

from sqlalchemy import select

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import BuildSpec
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.wheels import download_size, shown_size
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.analysis.versions import pick_version
from compilewatch_server.app.background_task import BackgroundTask
from compilewatch_server.app.service import Service
from compilewatch_server.bisection.spans import Unavailable
from compilewatch_server.catalog.suite_sync import SuiteSync
from compilewatch_server.db.models import BugRow, now
from compilewatch_server.scheduling.discovery import Listed
from compilewatch_server.scheduling.planner import QUICK_RETRIES, Batch, Plan, Scope
from compilewatch_server.scheduling.polling import Poller
from compilewatch_server.store import problems
from compilewatch_server.store.privacy import OPERATOR, read_as

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 1
IDLE_SECONDS = 5
"""Another process, serving pages beside this one, may have stored a request."""
_LEAVE_WORK_UNDONE = ("assessment", "sandbox", "suite", "suite_tests")
_GATHERING = timedelta(seconds=5)


class Loop(ABC):
    def __init__(
        self,
        service: Service,
        channels: Sequence[ChannelSettings],
        versions: Sequence[str] = (),
        backfills: bool = True,
    ) -> None:
        self._service = service
        studies = [Urgency.EXPLANATION] if service.settings.explanations.automatic else []
        studies += [Urgency.VARIATION] if service.settings.variants.automatic else []
        self._scope = Scope(
            channels,
            now(),
            versions,
            backfills,
            studies,
            {suite.name: suite.backfill for suite in service.settings.suite},
        )
        self._poller = Poller(service.database, service.settings, service.wake)
        self._suites = SuiteSync(service.database, service.settings)
        self._announced: set[tuple[str, str]] = set()
        # git and GitHub can take minutes, so all that uses them runs beside the planning.
        self._advancing = BackgroundTask(self._advance, service.wake)
        self._advanced: dict[str, int] = {}
        """Each bug's `input_version` when its search for a commit was last up to date."""
        self._overlaying = BackgroundTask(self._make_overlay, service.wake)
        self._to_overlay: Batch | None = None

    @abstractmethod
    def work(self) -> Plan:
        """Have jobs run until none is due."""

    @abstractmethod
    def _start_helpers(self) -> None:
        """Start the threads that `work` needs beside it."""

    def sweep(self) -> bool:
        """Do all the work once. Return False if anything could not be reached, run or assessed."""
        self._poller.forget_others(self._scope.channels)
        self._start_helpers()
        self._suite_step()
        with ThreadPoolExecutor(max(1, len(self._scope.channels))) as pool:
            polls = [pool.submit(self._poller.poll, channel) for channel in self._scope.channels]
            if self._scope.versions:
                self._require_versions([listed for poll in polls for listed in poll.result()])
            wait(polls, timeout=5)
            while not all(poll.done() for poll in polls):
                self.work()
                self._service.wake.wait(IDLE_SECONDS)
        for poll in polls:
            poll.result()
        outstanding = self.finish()
        if outstanding.retries:
            log.warning("%d runs are still `infra`", len(outstanding.retries))
        with self._service.database.read() as session:
            standing = problems.standing(read_as(session, OPERATOR))
        for problem in standing:
            if problem.kind in ("blind", "broken", "unsupported", "commit_search", *_LEAVE_WORK_UNDONE):
                log.warning("%s", problem.text)
        is_assessed = all(problem.kind not in _LEAVE_WORK_UNDONE for problem in standing)
        return is_assessed and not (self._poller.problems or outstanding.retries)

    def finish(self) -> Plan:
        """Work until nothing is left but `infra` that has used up its quick retries."""
        while True:
            outstanding = self.work()
            pause = _until_due(outstanding)
            if pause > max(QUICK_RETRIES) + _GATHERING or self._service.stopping.wait(pause.total_seconds()):
                return outstanding

    def start(self) -> None:
        """Poll and work in the background until the service stops. Each channel has its own thread."""
        self._poller.forget_others(self._scope.channels)
        for channel in self._scope.channels:
            self._service.repeat(channel.name, partial(self._poll_step, channel))
        self._start_helpers()
        self._service.repeat("suites", self._suite_step)
        self._service.repeat("planner", self._work_step)

    def _poll_step(self, channel: ChannelSettings) -> float:
        return self._poller.step(channel)

    def _suite_step(self) -> float:
        self._suites.refresh()
        self._service.wake.set()
        return self._service.settings.poll_interval

    def _work_step(self) -> float:
        self._service.wake.wait(min(_until_due(self.work()).total_seconds(), IDLE_SECONDS))
        return 0

    def _advance(self) -> None:
        while True:
            with self._service.database.read() as session:
                assessed = dict(session.execute(select(BugRow.id, BugRow.assessed_version)).all())
            if self._scope.versions or not self._service.coordinator.advance():
                self._advanced = assessed
                return
            self._service.wake.set()

    def _has_overlay(self, batch: Batch) -> bool:
        """Say whether the batch's job can be made without waiting for git, and see to it that it soon can."""
        if batch.needs_git and not self._overlaying.is_busy:
            self._to_overlay = batch
            return self._overlaying.ask(PATIENCE_SECONDS)
        return not batch.needs_git

    def _make_overlay(self) -> None:
        if batch := self._to_overlay:
            with contextlib.suppress(Unavailable):  # Making the job raises it again, and at once.
                self._service.coordinator.overlay(batch.build, batch.commit)

    def _announce(self, builds: list[BuildSpec]) -> None:
        for name in {build.channel for build in builds}:
            new = {
                b.version: b for b in builds if b.channel == name and (name, b.version) not in self._announced
            }
            if new:
                shown = shown_size(sum(download_size(build.wheels[0]) for build in new.values()))
                log.info("%s: %d builds to run; up to about %s to download", name, len(new), shown)
        self._announced |= {(build.channel, build.version) for build in builds}

    def _require_versions(self, listing: list[Listed]) -> None:
        offered = [listed.spec.version for listed in listing]
        for text in self._scope.versions:
            if pick_version(text, offered) is None:
                raise CompilewatchError(f"no channel that answered offers torch {text}")


def unanswered(batch: Batch, input_version: Mapping[str, int], advanced: Mapping[str, int]) -> Batch:
    """Drop the commit runs that a result may have answered since they were asked for."""
    if not batch.needs_git:
        return batch
    return replace(batch, runs=[r for r in batch.runs if advanced.get(r.bug_id) == input_version[r.bug_id]])


def _until_due(outstanding: Plan) -> timedelta:
    """Choose the pause before the next retries. Those that fall due close together share one plan and job."""
    if not outstanding.retries:
        return timedelta.max
    first = min(outstanding.retries)
    return max(due for due in outstanding.retries if due - first <= _GATHERING) - now()
