"""Asks each source what it wants, and takes out what the ledger holds back.

Nothing is remembered from one plan to the next, so after a restart or a lost job the same work is asked for.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from compilewatch_server.db.models import (
    BuildRow,
    QueueRow,
    TicketRow,
)
from compilewatch_server.store.set_aside import EVERYTHING, IS_CURRENT, set_aside
from compilewatch_server.work.retries import SLOW_RETRY
from compilewatch_server.work.source import Batch, Plan, Scope, Source
from compilewatch_server.work.turns import Turns


def plan(
    session: Session,
    sources: Iterable[Source[Any]],
    scope: Scope,
    moment: datetime,
    turns: Turns | None = None,
) -> Plan:
    """List the work that is due, most urgent first. That includes the tasks that are out."""
    parts = [source.wanted(session, scope, moment) for source in sources]
    whole = Plan(retries=[due for part in parts for due in part.retries])
    whole.is_whole = all(part.is_whole for part in parts)
    aside = {(each.channel, each.build, each.commit or "", each.subject) for each in set_aside(session)}
    holds = _subjects(session, TicketRow.due_at > moment, TicketRow.issued_at >= scope.started_at, IS_CURRENT)
    for batch in (batch for part in parts for batch in part.batches):
        place = _place(batch)
        if (*place[:2], "", EVERYTHING) in aside:
            kept = []
        else:
            kept = [order for order in batch.orders if (*place, order.subject) not in aside]
        whole.retries += [moment + SLOW_RETRY] * (len(batch.orders) - len(kept))
        if orders := [order for order in kept if order.subject not in holds[place]]:
            whole.batches.append(replace(batch, orders=orders))
    if turns:
        whole.batches = list(turns.arrange(session, whole.batches))
    whole.batches.sort(key=lambda batch: (batch.turn, batch.urgency, batch.rank, -len(batch.orders)))
    return whole


def not_handed_out(session: Session, batches: Iterable[Batch[Any]]) -> list[Batch[Any]]:
    """Take out of some batches the orders that a job has now."""
    out = _subjects(session, TicketRow.job_id.is_not(None))
    left = (replace(b, orders=[o for o in b.orders if o.subject not in out[_place(b)]]) for b in batches)
    return [batch for batch in left if batch.orders]


def queue_rows(batches: Sequence[Batch[Any]]) -> Iterator[QueueRow]:
    """Describe a plan's batches as rows of the stored queue."""
    for position, batch in enumerate(batches):
        place = {"channel": batch.build.channel, "version": batch.build.version, "commit": batch.commit}
        yield QueueRow(**place, position=position, urgency=batch.urgency.name.lower(), runs=len(batch.orders))


def _subjects(session: Session, *conditions: ColumnElement[bool]) -> dict[tuple[str, str, str], set[str]]:
    """Group the subjects of some tickets by channel, version and commit."""
    query = select(BuildRow.channel, BuildRow.version, TicketRow.commit, TicketRow.subject)
    query, found = query.join_from(TicketRow, BuildRow).where(*conditions), defaultdict(set)
    for channel, version, commit, subject in session.execute(query):
        found[channel, version, commit].add(subject)
    return found


def _place(batch: Batch[Any]) -> tuple[str, str, str]:
    return batch.build.channel, batch.build.version, batch.commit
