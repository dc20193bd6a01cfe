"""Keeps the tasks that are out, so that each is with one worker at a time and its result is stored once.

Each task has a ticket, whose id is the only one under which its result is stored. If the task is lost, the
next job that asks for the same work gets the same id. So whichever copy of the result comes first is kept.
"""

import logging
import math
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from compilewatch_common.fleet import Receipt
from compilewatch_common.jobs import Job
from compilewatch_common.outcomes import Outcome, mishap
from compilewatch_common.tasks import Reply, Result, Task, is_mishap
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, BuildRow, JobRow, StrikeRow, TicketRow, WorkerRow, now
from compilewatch_server.store import activity
from compilewatch_server.store.set_aside import BUILD_LOSSES, TASK_LOSSES
from compilewatch_server.work import overruns
from compilewatch_server.work.runs import BuildRuns
from compilewatch_server.work.sharing import Share
from compilewatch_server.work.source import Done, Source
from compilewatch_server.work.validation import read_reply, reply_id

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, database: Database, sources: Iterable[Source[Any]]) -> None:
        self.database = database
        self.sources = {source.name: source for source in sources}
        self.shuts_at = math.inf
        """When a sweep's time runs out, by the monotonic clock."""
        self.is_shut = False
        """No more jobs are opened. Results are still taken."""
        self.jobs_begun = self.results_taken = 0
        """Both count from the start of this process. An `infra` counts as no result."""
        self._answered_at: dict[str, datetime] = {}
        """By job, when this process took its latest result. Only a sweep with a time limit keeps track."""

    def open(self, job: Job, share: Share, input_versions: Mapping[str, int]) -> Job | None:
        """Record a job and its tickets. Return it without the tasks that are out already or have lapsed."""
        batch, moment = share.batch, now()
        with self.database.write() as session:
            if self.is_shut:
                return None
            place = {"channel": batch.build.channel, "version": batch.build.version}
            build_id = session.scalars(select(BuildRow.id).filter_by(**place)).one()
            here = TicketRow.build_id == build_id, TicketRow.commit == batch.commit
            subjects, bugs = zip(*((order.subject, order.bug_id) for order in batch.orders), strict=True)
            earlier = session.scalars(select(TicketRow).where(*here, TicketRow.subject.in_(subjects))).all()
            present = session.execute(select(BugRow.id, BugRow.input_version).where(BugRow.id.in_(bugs)))
            standing = {None, *(bug for bug, count in present if count == input_versions.get(bug))}
            out, lapsed = {ticket.subject for ticket in earlier if ticket.job_id}, defaultdict(list)
            for ticket in sorted(earlier, key=lambda ticket: ticket.losses):
                lapsed[ticket.revision, *sorted(ticket.order.items())].append(ticket)
            tasks, rows, free = list[Task](), [], set[str]()
            for order, task in zip(batch.orders, job.tasks, strict=True):
                if order.subject in out or order.bug_id not in standing:
                    continue
                same = lapsed[task.bug.revision, *sorted(order._asdict().items())]
                old = same.pop() if same else TicketRow(id=task.id, losses=0, tries=0)
                key = task.id if old.due_at else old.id  # One that has had its result may not have another.
                rows.append(
                    {"id": key, "job_id": job.id, "position": len(tasks), "is_repeat": order.subject in free}
                    | {"source": batch.source.name, "order": order._asdict(), "subject": order.subject}
                    | {"bug_id": order.bug_id, "revision": task.bug.revision, "issued_at": moment}
                    | {"build_id": build_id, "commit": batch.commit}
                    | {"losses": old.losses, "tries": old.tries, "retried_at": old.retried_at}
                )
                tasks.append(task.model_copy(update={"id": key}))
                free.add(order.subject)
            if not tasks:
                return None
            session.execute(delete(TicketRow).where(*here, TicketRow.subject.in_(free)))
            facts = {"device": batch.build.device, "build_id": build_id, "urgency": int(batch.urgency)}
            times = {"issued_at": moment, "renewed_at": moment}
            session.add(JobRow(id=job.id, worker=share.worker, is_running=False, **facts, **times))
            session.flush()
            session.execute(insert(TicketRow).execution_options(render_nulls=True), rows)
        return job.model_copy(update={"tasks": tasks})

    def begin(self, session: Session, job: JobRow) -> None:
        """Tell a job's source that a worker has begun it."""
        self.jobs_begun += 1
        for ticket in session.scalars(select(TicketRow).filter_by(job_id=job.id).limit(1)):
            source = self.sources[ticket.source]
            source.begin(session, source.order_type(**ticket.order))

    def accept(self, posted: Sequence[Any]) -> Receipt:
        """Store the posted replies that were asked for, and say what became of each.

        One that was asked for but cannot be believed is stored as `infra`, and so is tried again.
        """
        ids, replies = list(map(reply_id, posted)), list(map(read_reply, posted))
        refused = {n: each for n, each in enumerate(replies) if isinstance(each, str)}
        query = select(TicketRow, JobRow.urgency).outerjoin(JobRow).where(TicketRow.due_at.is_(None))
        with self.database.write() as session:
            asked = {row[0].id: row for row in session.execute(query.where(TicketRow.id.in_(ids)))}
            stored, answered, finished = 0, [], Counter[tuple[BuildRow, int]]()
            for n, (key, reply) in enumerate(zip(ids, replies, strict=True)):
                if key not in asked:
                    continue
                ticket, urgency = asked.pop(key)
                if isinstance(reply, Reply) and self._answers(reply.result, ticket):
                    stored += 1
                else:
                    problem = refused.setdefault(n, "it is not the result that was asked for")
                    log.warning("%s  result refused: %s", ticket, problem)
                    reply = Reply(id=key, result=mishap(f"the server refused the worker's result: {problem}"))
                answered.append((ticket, reply))
                if urgency is not None:
                    finished[ticket.build, urgency] += 1
            if self.shuts_at < math.inf:
                self._answered_at |= {ticket.job_id: now() for ticket, _ in answered if ticket.job_id}
            overruns.forgive(session, (ticket for ticket, _ in answered))
            self._settle(session, answered)
            self.results_taken += sum(not is_mishap(reply.result) for _, reply in answered)
            for (build, urgency), count in finished.items():
                activity.count_down(session, build.channel, build.version, Urgency(urgency), count)
            builds = {ticket.build_id for ticket, _ in answered}
            session.connection().execute(delete(StrikeRow).where(StrikeRow.build_id.in_(builds)))
        return Receipt(stored=stored, ignored=len(ids) - stored - len(refused), refused=refused)

    def close(self, session: Session, job: JobRow, is_excused: bool = False) -> None:
        """End a job. One that was begun and not finished counts against its tasks, unless it is excused."""
        left = select(TicketRow).filter_by(job_id=job.id).order_by(TicketRow.position)
        if job.is_running and not is_excused and (tickets := session.scalars(left).all()):
            self._blame(session, job, tickets)
        session.execute(update(TicketRow).filter_by(job_id=job.id).values(job_id=None))
        session.delete(job)
        session.flush()

    def shut(self) -> None:
        """Take back every job, through no fault of its tasks, and open no other."""
        with self.database.write() as session:
            self.is_shut = True
            for job in session.scalars(select(JobRow)).all():
                overruns.record(session, job, self._answered_at.get(job.id))
                self.close(session, job, is_excused=True)
            session.execute(update(WorkerRow).values(activity=""))

    def _answers(self, result: Result, ticket: TicketRow) -> bool:
        was_not_run = isinstance(result, Outcome) and result.verdict in ("infra", "skip")
        return was_not_run or isinstance(result, self.sources[ticket.source].result_type)

    def _settle(self, session: Session, answered: Sequence[tuple[TicketRow, Reply]]) -> None:
        """Have each result stored by its source. Its ticket is kept only if the source asks for a pause."""
        by_source, spent = defaultdict(list), {ticket.id for ticket, _ in answered}
        for ticket, reply in answered:
            # A mishap often hits every attempt of a job. Counting each would use up all the quick retries.
            if not (ticket.is_repeat and is_mishap(reply.result)):
                by_source[ticket.source].append((ticket, self._done(ticket, reply)))
        for name, its in by_source.items():
            self.sources[name].store(session, [done for _, done in its])
            for ticket, done in its:
                if (pause := self.sources[name].pause(session, done, ticket.tries + 1)) is not None:
                    ticket.job_id, ticket.due_at, ticket.losses = None, now() + pause, 0
                    ticket.tries += 1
                    spent.remove(ticket.id)
        session.connection().execute(delete(TicketRow).where(TicketRow.id.in_(spent)))

    def _done(self, ticket: TicketRow, reply: Reply) -> Done[Any]:
        order = self.sources[ticket.source].order_type(**ticket.order)
        # Retries are timed from this, so a worker's wrong clock must not move it far.
        finished_at = min(max(reply.finished_at, ticket.issued_at), now())
        return Done(reply.id, order, ticket.revision, ticket.build, ticket.commit, reply.result, finished_at)

    def _blame(self, session: Session, job: JobRow, left: Sequence[TicketRow]) -> None:
        """Count a loss against the tasks that were running: the first ones without a result."""
        build, worker = left[0].build, session.get(WorkerRow, job.worker)
        place, source = f"{build.channel} {build.version}", self.sources[left[0].source]
        log.warning("%s  %s was lost with %d runs to go; they go out again", place, job.worker, len(left))
        suspects = left[: worker.slots if worker else 1]
        for ticket in suspects:
            ticket.losses += 1
        for ticket in {each.subject: each for each in suspects if each.losses == TASK_LOSSES}.values():
            log.warning("%s  set aside: it keeps killing workers", ticket)
            # Only now does the source hear of the lost attempts, so that nothing waits for them any longer.
            lost = mishap("the worker was lost while this ran")
            replies = (Reply(id=uuid.uuid4().hex, result=lost) for _ in range(TASK_LOSSES))
            source.store(session, [self._done(ticket, reply) for reply in replies])
            if source.is_awaited:
                session.execute(delete(TicketRow).filter_by(subject=ticket.subject))
        # Only plain runs of several bugs cast doubt on the build. Any other task may be deadly by itself.
        if source.name == BuildRuns.name and len({ticket.subject for ticket in left}) > 1:
            first = StrikeRow(build_id=build.id, losses=0, lost_at=job.issued_at)
            strike = session.get(StrikeRow, build.id) or first
            # Jobs that were lost together, as when the network fails, count once.
            if job.issued_at >= strike.lost_at:
                strike.losses, strike.lost_at = strike.losses + 1, now()
                session.add(strike)
                if strike.losses == BUILD_LOSSES:
                    log.warning("%s  set aside: it keeps killing workers", place)
