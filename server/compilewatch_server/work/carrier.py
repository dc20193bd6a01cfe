"""What the loop asks of a way to reach workers, and what it then knows of those workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session

from compilewatch_common.jobs import Job
from compilewatch_server.db.models import BugRow, BuildRow, JobRow, WorkerRow
from compilewatch_server.work.sharing import Share, WorkerInfo


class Carrier(ABC):
    is_remote: ClassVar[bool]

    @property
    def may_plan(self) -> bool:
        """Whether this process, among all that share the database, is the one to plan now."""
        return True

    @abstractmethod
    def workers(self, session: Session) -> list[WorkerInfo]:
        """List the workers that are alive and fit."""

    @abstractmethod
    def send(self, job: Job, share: Share, after_result: Callable[[], None]) -> bool:
        """Get a job to a worker, and say whether that could be done.

        A carrier that returns only once the job has ended calls `after_result` as each result is stored.
        """

    @abstractmethod
    def tend_leases(self) -> float:
        """Do the carrier's own part in keeping leases, and return the seconds until that is next due."""

    @abstractmethod
    def dismiss(self) -> None:
        """Let the workers know that the ledger is shut."""

    def rest(self, activity: str) -> None:  # noqa: B027
        """Note what the loop is doing while it has no job to give."""

    def note_outage(self) -> None:  # noqa: B027
        """Note that the database could not be reached."""


@dataclass(frozen=True)
class FleetState:
    """The fleet in brief. While it stays the same, a new plan would give out nothing more."""

    workers: list[WorkerInfo]
    room: dict[str, int]
    """By device, the idle workers for which no job is on its way."""
    jobs: frozenset[str]
    unclaimed: frozenset[str]
    """The devices for which a job is on its way to whichever worker takes it."""
    input_version: int
    assessed_version: int
    """Each is the sum over all bugs."""

    @property
    def is_busy(self) -> bool:
        return bool(self.jobs) and not any(room > 0 for room in self.room.values())

    @property
    def is_assessed(self) -> bool:
        return self.input_version == self.assessed_version


def read_fleet_state(session: Session, workers: list[WorkerInfo]) -> FleetState:
    jobs = session.execute(select(JobRow.id, JobRow.device, JobRow.worker)).all()
    room = {
        device: sum(worker.is_idle and device in worker.devices for worker in workers)
        - sum(job.device == device and not job.worker for job in jobs)
        for device in {device for worker in workers for device in worker.devices}
    }
    sums = session.execute(select(func.sum(BugRow.input_version), func.sum(BugRow.assessed_version))).one()
    unclaimed = frozenset(job.device for job in jobs if not job.worker)
    return FleetState(workers, room, frozenset(job.id for job in jobs), unclaimed, sums[0] or 0, sums[1] or 0)


def worker_infos(session: Session, condition: ColumnElement[bool]) -> list[WorkerInfo]:
    """Describe the workers that meet a condition and take jobs."""
    is_idle = ~exists().where(JobRow.worker == WorkerRow.name)
    query = select(WorkerRow, is_idle, BuildRow.channel, BuildRow.version).order_by(WorkerRow.name)
    query = query.outerjoin(BuildRow, BuildRow.id == WorkerRow.warm_build_id)
    found = []
    for row, idle, channel, version in session.execute(query.where(condition, WorkerRow.problem.is_(None))):
        warm = (channel, version) if channel else None
        found.append(WorkerInfo(row.name, row.devices.split(), warm, row.slots, idle, row.machine))
    return found
