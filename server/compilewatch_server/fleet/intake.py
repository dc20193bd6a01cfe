"""Stores the results that workers post, each in exchange for its ticket."""

import contextlib
import logging
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, load_only

from compilewatch_common.fleet import MAX_RESULTS, Receipt
from compilewatch_common.jobs import Result
from compilewatch_server import ingest
from compilewatch_server.database import Database
from compilewatch_server.fleet.checks import checked, result_id
from compilewatch_server.fleet.tickets import infra
from compilewatch_server.models import BuildRow, now
from compilewatch_server.models.fleet import StrikeRow, TicketRow

log = logging.getLogger(__name__)

_Asked = dict[str, tuple[TicketRow, BuildRow]]


class _Delivery:
    def __init__(self, posted: Sequence[Any]) -> None:
        self.ids = [result_id(each) for each in posted]
        self.results = [checked(each) for each in posted]
        self.receipt: Receipt | None = None


@lru_cache(maxsize=1)
def _line(database: Database) -> tuple[threading.Lock, list[_Delivery]]:
    return threading.Lock(), []


def accept(database: Database, posted: Sequence[Any]) -> Receipt:
    """A transaction costs as much as fifty results, so a request's turn also serves those behind it."""
    mine, (turn, waiting) = _Delivery(posted), _line(database)
    waiting.append(mine)
    with turn:
        with contextlib.suppress(ValueError):
            waiting.remove(mine)
        if mine.receipt is None:
            group = {mine}
            while waiting and sum(len(each.ids) for each in group) <= MAX_RESULTS:
                group.add(waiting.pop(0))
            with database.write() as session:
                receipts = _store(session, group)
            for delivery, receipt in receipts.items():
                delivery.receipt = receipt
    assert mine.receipt
    return mine.receipt


def _store(session: Session, group: set[_Delivery]) -> dict[_Delivery, Receipt]:
    theirs = TicketRow.id.in_([key for delivery in group for key in delivery.ids])
    query = select(TicketRow, BuildRow).join(BuildRow).options(load_only(BuildRow.channel, BuildRow.version))
    asked = {ticket.id: (ticket, build) for ticket, build in session.execute(query.where(theirs))}
    builds, results = {build.id for _, build in asked.values()}, list[Result]()
    receipts = {delivery: _redeem(delivery, asked, results) for delivery in group}
    if results:
        ingest.store_results(session, results)
        session.connection().execute(delete(TicketRow).where(theirs))
        session.connection().execute(delete(StrikeRow).where(StrikeRow.build_id.in_(builds)))
    return receipts


def _redeem(delivery: _Delivery, asked: _Asked, results: list[Result]) -> Receipt:
    """A result that was asked for but cannot be believed becomes `infra`, and so is tried again."""
    refused = {n: each for n, each in enumerate(delivery.results) if isinstance(each, str)}
    moment, stored = now(), 0
    for n, (key, result) in enumerate(zip(delivery.ids, delivery.results, strict=True)):
        if key not in asked:
            continue
        ticket, build = asked.pop(key)
        if isinstance(result, Result) and _answers(result, ticket, build):
            stored += 1
        else:
            problem = refused.setdefault(n, "it is not the result that was asked for")
            log.warning("%s %s  %s  result refused: %s", build.channel, build.version, ticket.bug_id, problem)
            result = infra(ticket, build, f"the server refused the worker's result: {problem}")
        # Retries are timed from this, so a worker's wrong clock must not move it far.
        finished_at = min(max(result.finished_at, ticket.issued_at), moment)
        results.append(result.model_copy(update={"id": key, "finished_at": finished_at}))
    return Receipt(stored=stored, ignored=len(delivery.ids) - stored - len(refused), refused=refused)


def _answers(result: Result, ticket: TicketRow, build: BuildRow) -> bool:
    asked = (
        ticket.bug_id,
        ticket.revision,
        build.channel,
        build.version,
        ticket.commit or None,
        ticket.probe,
    )
    return asked == (result.bug, result.revision, result.channel, result.build, result.overlay, result.probe)
