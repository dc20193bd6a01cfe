"""Plans once, and gives each idle worker a job."""

import base64
import logging
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError, NotFound
from compilewatch_common.jobs import Job
from compilewatch_common.settings import Settings
from compilewatch_common.targets import BuildSpec, Target, download_size, shown_size
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    BugRow,
    JobRow,
    ModelCommitRow,
    ProjectRow,
    TicketRow,
    WorkerRow,
    now,
)
from compilewatch_server.store import activity, problems
from compilewatch_server.work.carrier import Carrier, FleetState, read_fleet_state
from compilewatch_server.work.ledger import Ledger
from compilewatch_server.work.planner import not_handed_out, plan, queue_rows
from compilewatch_server.work.polling import left_to_others
from compilewatch_server.work.retries import WORTH_WAITING
from compilewatch_server.work.sharing import Share, share_out
from compilewatch_server.work.source import Batch, Plan, Scope
from compilewatch_server.work.turns import LEADS, Turns

log = logging.getLogger(__name__)


class Round(NamedTuple):
    """What one plan found, and what came of it."""

    fleet: FleetState
    plan: Plan
    has_sent: bool


class Dispatcher:
    def __init__(
        self, ledger: Ledger, settings: Settings, carrier: Carrier, scope: Scope, assess: Callable[[], None]
    ) -> None:
        self.scope = scope
        self.turns: Turns | None = None
        """Set for a sweep with a time limit."""
        self._ledger, self._database, self._settings = ledger, ledger.database, settings
        self._carrier, self._assess = carrier, assess
        self._announced: set[tuple[str, str]] = set()
        self._complaints: set[str] = set()
        self._listed: set[str] | None = None
        """The obstacles that Operations was last given. It finds the other complaints by itself."""

    def look(self, session: Session) -> FleetState:
        return read_fleet_state(session, self._carrier.workers(session))

    def round(self, unpolled: Collection[str] = ()) -> Round:
        """Plan, store the plan as the queue, and hand out as much of it as there are idle workers for.

        `unpolled` are the devices that have a channel whose index is still to be read.
        """
        with self._database.read() as session:
            fleet, wanted = self.look(session), self._plan(session)
            awaits_commits = bool(self.turns and self.turns.awaits_commits(session))
            free = not_handed_out(session, wanted.batches)
            suspects = set(session.scalars(select(TicketRow.subject).where(TicketRow.losses > 0)))
            input_versions = dict(session.execute(select(BugRow.id, BugRow.input_version)).all())
        self._announce([batch.build for batch in wanted.batches])
        if wanted.batches or fleet.is_assessed:
            with self._database.write() as session:
                if not self._ledger.is_shut:
                    self._publish(session, wanted)
        complaints, obstacles = _unserved(free, fleet)
        jobs, put_off = self._jobs(free, fleet, suspects)
        complaints |= {f"Some work cannot be handed out: {e}" for e in put_off if not isinstance(e, NotFound)}
        wanted.is_whole, has_sent = wanted.is_whole and not put_off, False
        if awaits_commits and not wanted.is_whole:
            # Any other job might take all the time that is left.
            jobs = [(share, made) for share, made in jobs if share.batch.turn == LEADS]
        if self._carrier.is_remote:
            self._mark_spare(_spare_workers(fleet, wanted, free, unpolled))
        for share, made in jobs:
            if (job := self._ledger.open(made, share, input_versions)) is None:
                continue
            if not self._carrier.send(job, share, self._after_result):
                self._take_back(JobRow.id == job.id, ~JobRow.is_running)
                obstacles.add("The server cannot reach the broker, so no job is handed out")
                break
            has_sent = True
        if not jobs:
            self._give_way(free, fleet)
        self.complain(complaints | obstacles)
        if obstacles != self._listed:
            with self._database.write() as session:
                problems.replace_all(session, problems.FLEET, {text: text for text in obstacles})
            self._listed = obstacles
        return Round(fleet, wanted, has_sent)

    def publish_what_is_left(self) -> Plan:
        """Plan and store the queue for the last time, once the ledger is shut."""
        with self._database.read() as session:
            left = self._plan(session)
        with self._database.write() as session:
            self._publish(session, left)
        return left

    def take_back_all(self) -> None:
        """Take back every job, so that what is left of it is planned again."""
        while self._take_back():
            pass

    def complain(self, complaints: set[str]) -> None:
        """Log those that are new."""
        for complaint in complaints - self._complaints:
            log.warning("%s", complaint)
        self._complaints = complaints

    def _plan(self, session: Session) -> Plan:
        retried_at = session.scalar(select(func.max(TicketRow.retried_at))) or self.scope.started_at
        scope = replace(self.scope, started_at=max(retried_at, self.scope.started_at))
        return plan(session, self._ledger.sources.values(), scope, now(), self.turns)

    def _publish(self, session: Session, wanted: Plan) -> None:
        others = left_to_others(session, self._settings, self.scope)
        activity.publish_queue(session, list(queue_rows(wanted.batches)), others)

    def _mark_spare(self, names: list[str]) -> None:
        """Have these workers told, at their next heartbeat, that there is nothing for them."""
        if names:
            with self._database.write() as session:
                session.execute(update(WorkerRow).where(WorkerRow.name.in_(names)).values(is_spare=True))

    def _jobs(
        self, batches: list[Batch[Any]], fleet: FleetState, suspects: set[str]
    ) -> tuple[list[tuple[Share, Job]], list[CompilewatchError]]:
        """Make a job for each idle worker. If one cannot be made, note why and give other work its place."""
        errors: list[CompilewatchError] = []
        while True:
            jobs = []
            try:
                for share in share_out(
                    batches, fleet.workers, fleet.room, self._settings.fleet.batch, suspects
                ):
                    jobs.append((share, make_job(self._database, share.batch)))
                return jobs, errors
            except CompilewatchError as error:
                errors.append(error)
                failed = share.batch.source, share.batch.build
                batches = [batch for batch in batches if (batch.source, batch.build) != failed]

    def _after_result(self) -> None:
        self._assess()
        awaited = [source for source in self._ledger.sources.values() if source.is_awaited]
        with self._database.read() as session:
            if not session.scalar(select(JobRow.id).filter_by(urgency=int(Urgency.BACKFILL))):
                return
            free = not_handed_out(session, plan(session, awaited, self.scope, now()).batches)
            fleet = self.look(session)
        self._give_way(free, fleet)

    def _give_way(self, batches: Sequence[Batch[Any]], fleet: FleetState) -> None:
        """Take back one job of backfill if someone waits for work for which no worker is idle."""
        for batch in (batch for batch in batches if batch.asked_at):
            if fleet.room.get(batch.build.device, 0) <= 0:
                able = [worker.name for worker in fleet.workers if worker.can_run(batch.build)]
                is_older = JobRow.issued_at <= batch.asked_at
                if self._take_back(
                    JobRow.worker.in_(able), is_older, JobRow.urgency == int(Urgency.BACKFILL)
                ):
                    return

    def _take_back(self, *conditions: ColumnElement[bool]) -> bool:
        with self._database.write() as session:
            if job := session.scalar(select(JobRow).where(*conditions).limit(1)):
                self._ledger.close(session, job, is_excused=True)
        return job is not None

    def _announce(self, builds: list[BuildSpec]) -> None:
        """Log how much each channel's newly wanted builds may take to download."""
        sizes = defaultdict(list)
        for build in builds:
            if (build.channel, build.version) not in self._announced:
                self._announced.add((build.channel, build.version))
                sizes[build.channel].append(sum(map(download_size, build.wheels[:1])))
        for name, its in sizes.items():
            log.info("%s: %d builds to run; up to about %s to download", name, len(its), shown_size(sum(its)))


def _spare_workers(
    fleet: FleetState, wanted: Plan, free: Sequence[Batch[Any]], unpolled: Collection[str]
) -> list[str]:
    """Name the idle workers for which there is no work, and none to come of what is stored so far."""
    retries_soon = any(due - now() <= WORTH_WAITING for due in wanted.retries)
    if retries_soon or not (wanted.is_whole and fleet.is_assessed):
        return []
    awaited = {*unpolled, *fleet.unclaimed}
    return [
        worker.name
        for worker in fleet.workers
        if worker.is_idle
        and awaited.isdisjoint(worker.devices)
        and not any(worker.can_run(batch.build) for batch in free)
    ]


def _unserved(batches: Sequence[Batch[Any]], fleet: FleetState) -> tuple[set[str], set[str]]:
    """Word which devices have work and no worker, and which builds none of their workers can run."""
    devices, builds = set(), set()
    for build in (batch.build for batch in batches):
        if build.device not in fleet.room:
            devices.add(f"Waiting for a {build.device} worker")
        elif not any(worker.can_run(build) for worker in fleet.workers):
            builds.add(f"Waiting for a worker of an architecture that {build.channel} {build.version} has")
    return devices, builds


def make_job(database: Database, batch: Batch[Any]) -> Job:
    """Make the job for a batch. Raise `NotFound` if it is no longer wanted, or cannot be made just now."""
    target = Target(build=batch.build, overlay=batch.source.overlay(batch))
    with database.read() as session:
        tasks = batch.source.tasks(session, batch.build, batch.orders)
        keys = {task.bug.meta.suite for task in tasks} - {None}
        archives = session.execute(select(ProjectRow.key, ProjectRow.archive).where(ProjectRow.key.in_(keys)))
        projects = {key: base64.b64encode(archive).decode() for key, archive in archives}
        commits = dict(session.execute(select(ModelCommitRow.name, ModelCommitRow.commit)).all())
    pins = ({name: commits[name] for name in task.bug.meta.models if name in commits} for task in tasks)
    tasks = [task.model_copy(update={"model_commits": its}) for task, its in zip(tasks, pins, strict=True)]
    return Job(id=uuid.uuid4().hex, target=target, tasks=tasks, projects=projects)
