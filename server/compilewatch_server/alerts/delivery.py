"""Sends what the outbox holds. Any number of processes may run this at once.

A delivery is claimed under a lease that outlasts its attempt, so no two processes send it together. If
its sender dies, the lease runs out and the same message goes again.
"""

import logging
import threading
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import delete, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, stop_when_event_set, wait_fixed

from compilewatch_server.alerts import comments, digests, quiet, subscriptions
from compilewatch_server.alerts.transports import TRANSPORTS
from compilewatch_server.alerts.transports.base import Failure, Gone, Message, PermanentFailure
from compilewatch_server.models import now
from compilewatch_server.models.alerts import (
    DeliveryRow,
    NoticeRow,
    SubscriberRow,
    SubscriptionRow,
    TransportName,
)
from compilewatch_server.service import Service

log = logging.getLogger(__name__)

_LEASE_TIMEOUTS = 3
_BUSY_SECONDS, _IDLE_SECONDS, _DIGEST_SECONDS, _CHORE_SECONDS = 0.1, 1, 2, 60
_RECORDING_SECONDS = 600
_LOG_LIFE = timedelta(days=90)


def start(service: Service) -> None:
    """Delivers in the background until the service stops."""
    comments.enlist(service.database, service.settings)
    courier = Courier(service)

    def gather() -> float:
        digests.gather(service.database, service.settings)
        return _DIGEST_SECONDS

    service.repeat("digests", gather)
    service.repeat("deliveries", lambda: _BUSY_SECONDS if courier.step() else _IDLE_SECONDS)
    service.repeat("alert chores", lambda: _chores(service))


def drain(service: Service) -> None:
    """Sends all that is due, and what a killed process had claimed. Retries are left for later."""
    comments.enlist(service.database, service.settings)
    _chores(service)
    courier = Courier(service)
    while True:
        is_busy = courier.step()
        with service.database.read() as session:
            is_leased = session.scalar(select(DeliveryRow.number).where(DeliveryRow.leased_until > now()))
        if is_busy or (is_leased and not service.stopping.is_set()):
            courier.finished.wait(_BUSY_SECONDS)
            courier.finished.clear()
        elif not (digests.gather(service.database, service.settings) or courier.step()):
            return


class Claim(NamedTuple):
    number: int
    attempt: int
    subscriber: int
    transport: TransportName
    deadline: datetime
    message: Message


class Courier:
    """Each receiver has a thread of its own while it is being sent to, and gets one message at a time."""

    def __init__(self, service: Service) -> None:
        self.finished = threading.Event()
        """Set whenever an attempt ends."""
        self._service = service
        self._settings = service.settings.alerts
        self._transports = {name: kind(service) for name, kind in TRANSPORTS.items()}
        self._sending: dict[threading.Thread, Claim] = {}

    def step(self) -> bool:
        """Starts whatever is due, and returns whether anything is under way."""
        self._sending = {thread: claim for thread, claim in self._sending.items() if thread.is_alive()}
        for claim in self.claim():
            # Not a daemon: a clean stop waits, or the message would go again after the restart.
            thread = threading.Thread(target=self._attempt, args=(claim,), name="delivery", daemon=False)
            thread.start()
            self._sending[thread] = claim
        return bool(self._sending)

    def claim(self) -> list[Claim]:
        with self._service.database.read() as session:
            if not self._due(session):
                return []
        with self._service.database.write() as session:
            return [self._lease(session, session.get_one(DeliveryRow, key)) for key in self._due(session)]

    def send(self, claim: Claim) -> Failure | None:
        try:
            self._transports[claim.transport].deliver(claim.message, (claim.deadline - now()).total_seconds())
        except Failure as failure:
            log.warning("%s by %s failed: %s", claim.message.id, claim.transport, failure)
            return failure
        except Exception as error:
            log.exception("%s by %s failed", claim.message.id, claim.transport)
            return Failure(f"sending failed ({type(error).__name__})")
        return None

    def record(self, claim: Claim, failure: Failure | None) -> None:
        with self._service.database.write() as session:
            row = session.get(DeliveryRow, claim.number)
            if row is None or row.attempts != claim.attempt:
                return  # Its subscriber has left, or another process has taken it over.
            row.leased_until, row.error = None, str(failure) if failure else None
            if failure is None:
                row.state, row.ended_at = "delivered", now()
            elif row.state == "pending":
                self._reschedule(session, row, failure)

    def _attempt(self, claim: Claim) -> None:
        failure = self.send(claim)
        # Were the database away for a moment, a delivered message would otherwise go twice.
        stop = stop_after_delay(_RECORDING_SECONDS) | stop_when_event_set(self._service.stopping)
        retrying = Retrying(
            retry=retry_if_exception_type(DBAPIError), wait=wait_fixed(1), stop=stop, reraise=True
        )
        retrying(self.record, claim, failure)
        self.finished.set()

    def _due(self, session: Session) -> list[int]:
        """First attempts go first, so that dead receivers' retries cannot take every thread."""
        room = Counter({name: each.at_once for name, each in self._transports.items() if each.is_configured})
        room.subtract(claim.transport for claim in self._sending.values())
        busy = {claim.subscriber for claim in self._sending.values()}
        busy.update(
            session.scalars(select(DeliveryRow.subscriber_id).where(DeliveryRow.leased_until > now()))
        )
        query = (
            select(DeliveryRow.number, DeliveryRow.subscriber_id, SubscriberRow.transport)
            .join(SubscriberRow)
            .where(DeliveryRow.state == "pending", DeliveryRow.due_at <= now())
            .order_by(DeliveryRow.attempts, DeliveryRow.number)
        )
        due = []
        for number, subscriber, transport in session.execute(query):
            if subscriber not in busy and room[transport] > 0:
                busy.add(subscriber)
                room[transport] -= 1
                due.append(number)
        return due

    def _lease(self, session: Session, row: DeliveryRow) -> Claim:
        to, timeout, moment = row.subscriber, timedelta(seconds=self._settings.timeout), now()
        row.attempts, row.leased_until = row.attempts + 1, moment + _LEASE_TIMEOUTS * timeout
        signing = select(SubscriptionRow.secret).filter_by(subscriber_id=to.id, state="active").distinct()
        secrets = [secret for secret in session.scalars(signing) if secret]
        message = Message(row.id, row.type, row.subject, row.body, row.created_at, to.target, to.key, secrets)
        return Claim(row.number, row.attempts, to.id, to.transport, moment + timeout, message)

    def _reschedule(self, session: Session, row: DeliveryRow, failure: Failure) -> None:
        delays = [] if row.type == "test" else self._settings.retry_delays
        if isinstance(failure, PermanentFailure) or row.attempts > len(delays):
            row.state, row.ended_at = "failed", now()
            untold = update(NoticeRow).filter_by(told_in=row.number)
            session.execute(untold.values(told=None, told_build=None, told_in=None))
        else:
            row.due_at = now() + timedelta(seconds=delays[row.attempts - 1])
        rest = update(DeliveryRow).filter_by(subscriber_id=row.subscriber_id, state="pending")
        if isinstance(failure, Gone):
            session.execute(rest.values(state="cancelled", ended_at=now()))
            session.execute(delete(NoticeRow).filter_by(subscriber_id=row.subscriber_id))
            stopped = update(SubscriptionRow).filter_by(subscriber_id=row.subscriber_id)
            session.execute(stopped.values(state="stopped"))
        elif failure.until:
            session.execute(rest.where(DeliveryRow.due_at < failure.until).values(due_at=failure.until))


def _chores(service: Service) -> float:
    quiet.watch(service.database, service.settings.site)
    with service.database.write() as session:
        subscriptions.expire(session)
        session.execute(delete(DeliveryRow).where(DeliveryRow.ended_at < now() - _LOG_LIFE))
    return _CHORE_SECONDS
