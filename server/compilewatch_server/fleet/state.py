"""The workers, jobs and pending results, as one snapshot of the database shows them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import Device
from compilewatch_server.db.models import BugRow, BuildRow, now
from compilewatch_server.db.models.fleet import JobRow, MemberRow, PendingResultRow
from compilewatch_server.scheduling.planner import Batch
from compilewatch_server.scheduling.sharing import WorkerInfo
from compilewatch_server.store import fleet_status

Place = tuple[str, str, str, str]
"""Channel, version, commit and check."""


@dataclass(frozen=True)
class FleetState:
    """The fleet in brief. While it stays the same, a new plan would give out nothing more."""

    workers: dict[Device, list[WorkerInfo]]
    room: dict[Device, int]
    """Idle workers for which no job is waiting in the broker."""
    jobs: frozenset[str]
    input_version: int
    assessed_version: int


def read_fleet_state(session: Session, lease: float) -> FleetState:
    jobs = session.scalars(select(JobRow)).all()
    taken = {job.worker for job in jobs}
    query = select(MemberRow, BuildRow.channel, BuildRow.version).outerjoin(BuildRow).order_by(MemberRow.name)
    alive = MemberRow.seen_at > now() - timedelta(seconds=lease)
    workers: dict[Device, list[WorkerInfo]] = {}
    for member, channel, version in session.execute(query.where(MemberRow.is_fit, alive)):
        worker = WorkerInfo(
            member.name,
            (channel, version) if channel else None,
            member.slots,
            member.name not in taken,
            member.machine,
        )
        workers.setdefault(member.device, []).append(worker)
    room = {
        device: sum(worker.is_idle for worker in its)
        - sum(job.device == device and not job.worker for job in jobs)
        for device, its in workers.items()
    }
    input_version, assessed_version = session.execute(
        select(func.sum(BugRow.input_version), func.sum(BugRow.assessed_version))
    ).one()
    return FleetState(
        workers, room, frozenset(job.id for job in jobs), input_version or 0, assessed_version or 0
    )


class BlockedWork:
    """What the plan may want, but must not be handed out as it stands."""

    def __init__(self, session: Session) -> None:
        self.suspects: set[str] = set()
        self.retried_at: datetime | None = session.scalar(select(func.max(PendingResultRow.retried_at)))
        self._out: dict[Place, set[str]] = defaultdict(set)
        self._aside = {
            (x.channel, x.build, x.commit or "", "", x.bug) for x in fleet_status.set_aside(session)
        }
        query = select(BuildRow.channel, BuildRow.version, *PendingResultRow.__table__.c)
        for row in session.execute(query.join_from(PendingResultRow, BuildRow)):
            if row.job_id:
                self._out[row.channel, row.version, row.commit, row.check_id].add(row.bug_id)
            if row.losses:
                self.suspects.add(row.bug_id)

    def not_set_aside(self, batch: Batch) -> Batch:
        place = _place(batch)
        if (batch.build.channel, batch.build.version, "", "", None) in self._aside:
            return replace(batch, runs=[])
        return replace(batch, runs=[run for run in batch.runs if (*place, run.bug_id) not in self._aside])

    def not_handed_out(self, batch: Batch) -> Batch:
        out = self._out[_place(batch)]
        return replace(batch, runs=[run for run in batch.runs if run.bug_id not in out])


def _place(batch: Batch) -> Place:
    return batch.build.channel, batch.build.version, batch.commit, batch.check
