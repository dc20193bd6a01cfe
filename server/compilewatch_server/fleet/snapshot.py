"""The workers, jobs and tickets as one reading of the database shows them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import Device
from compilewatch_server.fleet import status
from compilewatch_server.fleet.sharing import Hand
from compilewatch_server.models import BugRow, BuildRow, now
from compilewatch_server.models.fleet import JobRow, MemberRow, TicketRow
from compilewatch_server.planner import Batch

Place = tuple[str, str, str]
"""Channel, version and commit."""


@dataclass(frozen=True)
class Crew:
    """It is quick to read, and while it stays the same a new plan would give out nothing more."""

    hands: dict[Device, list[Hand]]
    room: dict[Device, int]
    """Idle workers for which no job is waiting in the broker."""
    jobs: frozenset[str]
    news: int
    assessed: int


def read_crew(session: Session, lease: float) -> Crew:
    jobs = session.scalars(select(JobRow)).all()
    taken = {job.worker for job in jobs}
    query = select(MemberRow, BuildRow.channel, BuildRow.version).outerjoin(BuildRow).order_by(MemberRow.name)
    alive = MemberRow.seen_at > now() - timedelta(seconds=lease)
    hands: dict[Device, list[Hand]] = {}
    for member, channel, version in session.execute(query.where(MemberRow.is_fit, alive)):
        hand = Hand(
            member.name, (channel, version) if channel else None, member.slots, member.name not in taken
        )
        hands.setdefault(member.device, []).append(hand)
    room = {
        device: sum(hand.is_idle for hand in its)
        - sum(job.device == device and not job.worker for job in jobs)
        for device, its in hands.items()
    }
    news, assessed = session.execute(select(func.sum(BugRow.news), func.sum(BugRow.assessed))).one()
    return Crew(hands, room, frozenset(job.id for job in jobs), news or 0, assessed or 0)


class Holds:
    """What the plan may want, but must not be handed out as it stands."""

    def __init__(self, session: Session) -> None:
        self.suspects: set[str] = set()
        self.retried_at: datetime | None = session.scalar(select(func.max(TicketRow.retried_at)))
        self._out: dict[Place, set[str]] = defaultdict(set)
        self._aside = {(x.channel, x.build, x.commit or "", x.bug) for x in status.set_aside(session)}
        columns = (TicketRow.commit, TicketRow.bug_id, TicketRow.job_id, TicketRow.losses)
        query = select(BuildRow.channel, BuildRow.version, *columns).join_from(TicketRow, BuildRow)
        for channel, version, commit, bug_id, job_id, losses in session.execute(query):
            if job_id:
                self._out[channel, version, commit].add(bug_id)
            if losses:
                self.suspects.add(bug_id)

    def not_set_aside(self, batch: Batch) -> Batch:
        place = _place(batch)
        if (batch.build.channel, batch.build.version, "", None) in self._aside:
            return replace(batch, wishes=[])
        return replace(batch, wishes=[w for w in batch.wishes if (*place, w.bug_id) not in self._aside])

    def not_handed_out(self, batch: Batch) -> Batch:
        out = self._out[_place(batch)]
        return replace(batch, wishes=[wish for wish in batch.wishes if wish.bug_id not in out])


def _place(batch: Batch) -> Place:
    return batch.build.channel, batch.build.version, batch.commit
