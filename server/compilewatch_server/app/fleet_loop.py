"""The fleet's loop: plans, and gives each idle worker a job through the broker."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.app.background_task import BackgroundTask
from compilewatch_server.app.loop import PATIENCE_SECONDS, Loop, unanswered
from compilewatch_server.app.service import Service
from compilewatch_server.db.models import BugRow, now
from compilewatch_server.db.models.fleet import JobRow
from compilewatch_server.fleet.job_publisher import JobPublisher
from compilewatch_server.fleet.leadership import Leadership
from compilewatch_server.fleet.pending_results import close_job, open_job
from compilewatch_server.fleet.reaper import Reaper
from compilewatch_server.fleet.state import BlockedWork, FleetState, read_fleet_state
from compilewatch_server.scheduling.jobs import make_job
from compilewatch_server.scheduling.planner import SLOW_RETRY, Plan, plan, queue_rows
from compilewatch_server.scheduling.sharing import Share, share_out
from compilewatch_server.store import problems, queue

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
"""Workers may report to another server process, which cannot wake this one."""
_PLAN_SECONDS = 5
_AWAY_SECONDS = 2


class FleetLoop(Loop):
    """The planner of a fleet. It does nothing while another process holds `leadership`."""

    def __init__(
        self,
        service: Service,
        publisher: JobPublisher,
        leadership: Leadership,
        channels: Sequence[ChannelSettings],
        versions: Sequence[str] = (),
    ) -> None:
        super().__init__(service, channels, versions)
        self._publisher = publisher
        self._poller.has_fleet = True
        self._leadership = leadership
        self._reaper = Reaper(service.database, service.settings, leadership, publisher)
        self._assessing = BackgroundTask(service.assess, service.wake)
        self._complaints: set[str] = set()
        self._listed: set[str] | None = None
        """The obstacles that Operations was last given. It finds the other complaints by itself."""

    def start(self) -> None:
        super().start()
        self._service.repeat("channels", self._follow_gpus)

    def work(self) -> Plan:
        service, planned_for, next_plan = self._service, None, 0.0
        while not service.stopping.is_set():
            if not self._leadership.is_held:
                service.stopping.wait(_LOOK_SECONDS)
                continue
            service.wake.clear()
            try:
                with service.database.read() as session:
                    fleet = read_fleet_state(session, service.settings.fleet.lease)
                is_busy = fleet.jobs and not any(room > 0 for room in fleet.room.values())
                began = time.monotonic()
                if began < next_plan and (
                    is_busy
                    or planned_for
                    == (fleet, (self._advanced, self._advancing.is_busy, self._overlaying.is_busy))
                ):
                    if fleet.input_version != fleet.assessed_version:
                        self._assessing.ask(0)
                    service.wake.wait(_LOOK_SECONDS)
                    continue
                # An idle worker's next job may well be to confirm its last results, so they are worth a wait.
                if self._assessing.ask(PATIENCE_SECONDS):
                    self._advancing.ask(PATIENCE_SECONDS / 4)
                was_searching, advanced, began = self._advancing.is_busy, self._advanced, time.monotonic()
                fleet, outstanding = self._round(advanced, was_searching)
            except OperationalError as error:
                self._reaper.note_outage()
                self._complain({f"Planning waits for the database: {str(error.orig).splitlines()[0]}"})
                service.stopping.wait(_AWAY_SECONDS)
                continue
            if outstanding:
                return outstanding
            planned_for, next_plan = (
                (fleet, (advanced, was_searching, self._overlaying.is_busy)),
                time.monotonic() + _PLAN_SECONDS,
            )
            # Planning a large catalog without a pause would starve the requests that store results.
            service.stopping.wait(min(time.monotonic() - began, _LOOK_SECONDS))
        return Plan()

    def _round(self, advanced: Mapping[str, int], is_searching: bool) -> tuple[FleetState, Plan | None]:
        """Plan once and hand out jobs. The plan is returned only if nothing is left to do."""
        service, settings = self._service, self._service.settings.fleet
        with service.database.read() as session:
            fleet, blocked = read_fleet_state(session, settings.lease), BlockedWork(session)
            if blocked.retried_at and blocked.retried_at > self._scope.started_at:
                self._scope = replace(self._scope, started_at=blocked.retried_at)
            outstanding = plan(session, self._scope, now())
            input_version = dict(session.execute(select(BugRow.id, BugRow.input_version)).all())
        wanted = [batch for batch in map(blocked.not_set_aside, outstanding.batches) if batch.runs]
        self._announce([batch.build for batch in wanted])
        if wanted or fleet.input_version == fleet.assessed_version:
            with service.database.write() as session:
                queue.publish(session, queue_rows(wanted))

        free = [unanswered(blocked.not_handed_out(batch), input_version, advanced) for batch in wanted]
        complaints, obstacles = set(), set()
        for device in {batch.build.device for batch in free}:
            if device not in fleet.workers:
                complaints.add(f"Waiting for a {device} worker")
                continue
            its = [batch for batch in free if batch.build.device == device]
            for build in (batch.build for batch in its):
                if not any(worker.can_run(build) for worker in fleet.workers[device]):
                    obstacles.add(
                        f"Waiting for a worker of an architecture that {build.channel} {build.version} has"
                    )
            for share in share_out(
                its, fleet.workers[device], fleet.room[device], settings.batch, blocked.suspects
            ):
                try:
                    if self._has_overlay(share.batch) and not self._hand_out(share, input_version):
                        obstacles.add("The server cannot reach the broker, so no job is handed out")
                        break
                except CompilewatchError as error:
                    complaints.add(f"{' '.join(share.build)} cannot be handed out: {error}")
        self._complain(complaints | obstacles)
        if obstacles != self._listed:
            with service.database.write() as session:
                problems.replace_all(session, problems.FLEET, {text: text for text in obstacles})
            self._listed = obstacles

        if wanted or fleet.jobs or input_version != advanced or is_searching:
            return fleet, None
        aside = [now() + SLOW_RETRY for batch in outstanding.batches for _ in batch.runs]
        return fleet, Plan(retries=outstanding.retries + aside)

    def _hand_out(self, share: Share, input_version: Mapping[str, int]) -> bool:
        """Send one job, and return False if the broker is away."""
        database = self._service.database
        job = make_job(database, self._service.settings, self._service.coordinator, share.batch, share.runs)
        with database.write() as session:
            assignment = open_job(session, job, share.worker, input_version)
        if assignment is None:
            return True
        if self._publisher.send(assignment, share.urgency, share.worker):
            log.info("%s  %d runs handed out", " ".join(share.build), len(assignment.tasks))
            return True
        with database.write() as session:
            if (row := session.get(JobRow, assignment.id)) and not row.is_running:
                close_job(session, row)
        return False

    def _start_helpers(self) -> None:
        self._service.repeat("leases", self._reaper.step)

    def _poll_step(self, channel: ChannelSettings) -> float:
        return super()._poll_step(channel) if self._leadership.is_held else _LOOK_SECONDS

    def _suite_step(self) -> float:
        return super()._suite_step() if self._leadership.is_held else _LOOK_SECONDS

    def _follow_gpus(self) -> float:
        """Add the default CUDA channels once a worker with a GPU has reported."""
        settings = self._service.settings
        with self._service.database.read() as session:
            channels = settings.channels("cuda" in read_fleet_state(session, settings.fleet.lease).workers)
        if new := [channel for channel in channels if channel not in self._scope.channels]:
            self._scope = replace(self._scope, channels=channels)
            for channel in new:
                self._service.repeat(channel.name, partial(self._poll_step, channel))
        return _PLAN_SECONDS

    def _complain(self, complaints: set[str]) -> None:
        for complaint in complaints - self._complaints:
            log.warning("%s", complaint)
        self._complaints = complaints
