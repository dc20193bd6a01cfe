"""One round of deliveries, for a job that runs now and then and may not be back for a day."""

import threading
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import func, or_, select
from sqlalchemy.orm import defer

from compilewatch_common.settings import Settings
from compilewatch_server.alerts import addresses, digests, sender
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import now
from compilewatch_server.db.models.alerts import DeliveryRow

_QUICK_SECONDS = 60
"""The longest of the retry delays that a round waits for."""
_RETRYING = timedelta(minutes=2)
"""No retry starts later than this after the round began."""


class Message(NamedTuple):
    subject: str
    receiver: str
    error: str | None


@dataclass
class Report:
    """What became of the outbox in a round. It names no address."""

    sent: list[Message]
    failed: list[Message]
    waiting: list[Message]
    held: list[tuple[str, str]]
    """The channels and builds whose digests are not due yet."""
    lacks: list[str]
    """What the configured subscribers lack, whether or not anything waits for them."""


def deliver(database: Database, settings: Settings, stopping: threading.Event) -> Report:
    """Send all that is due, with the quick retries, and report on it."""
    round_ = _Round(database, settings, stopping)
    while True:
        sender.drain(database, settings, stopping, round_)
        retry = round_.next_retry()
        if retry is None or stopping.wait(max(0, (retry - now()).total_seconds())):
            return round_.report()


class _Round(sender.Sender):
    """A sender that gives each message the quick retries afresh, and gives up by age alone.

    A server's longer delays would only make a daily job miss a day, and its count of attempts would be used
    up by the quick retries of three nights.
    """

    def __init__(self, database: Database, settings: Settings, stopping: threading.Event) -> None:
        super().__init__(database, settings, stopping)
        self._began = now()
        self._quick = list(takewhile(lambda delay: delay <= _QUICK_SECONDS, settings.alerts.retry_delays))
        self._failures: Counter[int] = Counter()

    def next_retry(self) -> datetime | None:
        """Say when a message that failed in this round is next due, if that is within the round."""
        retried = DeliveryRow.number.in_(self._failures.keys() - self._resting)
        query = select(func.min(DeliveryRow.due_at)).where(retried, DeliveryRow.state == "pending")
        with self._database.read() as session:
            due = session.scalar(query)
        return due if due and max(due, now()) <= self._began + _RETRYING else None

    def report(self) -> Report:
        settings = self._all_settings
        concerned = or_(DeliveryRow.state == "pending", DeliveryRow.ended_at >= self._began)
        query = select(DeliveryRow).where(concerned).options(defer(DeliveryRow.body))
        with self._database.read() as session:
            rows = session.scalars(query.order_by(DeliveryRow.number)).all()
            sent, failed, waiting = (
                [self._message(row) for row in rows if row.state == state]
                for state in ("delivered", "failed", "pending")
            )
            lacks = [
                f"nothing can be sent to {addresses.described(settings, subscriber)}: {cause}"
                for subscriber, cause in self.lacks(session).items()
            ]
            return Report(sent, failed, waiting, digests.held_builds(session), lacks)

    def _message(self, row: DeliveryRow) -> Message:
        error = row.error
        if row.state == "pending" and not error:
            can_send = self._transports[row.subscriber.transport].is_configured
            error = "an earlier message comes first" if can_send else "this transport is not set up"
        return Message(row.subject, addresses.described(self._all_settings, row.subscriber), error)

    def _next_attempt(self, row: DeliveryRow) -> datetime | None:
        self._failures[row.number] += 1
        failures = self._failures[row.number]
        if row.type == "test":
            return None
        if failures <= len(self._quick):
            due = now() + timedelta(seconds=self._quick[failures - 1])
            if due <= self._began + _RETRYING:
                return due
        self._resting |= {row.number}
        return None if self._is_stale(row) else now()
