"""The sender, which empties the outbox. Any number of processes may run it at once.

A delivery is claimed under a lease that outlasts its attempt, so no two processes send it together. If
its sender dies, the lease runs out and the same message goes again.
"""

import logging
import threading
import traceback
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import case, delete, func, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, stop_when_event_set, wait_fixed

from compilewatch_common.settings import Settings
from compilewatch_server.alerts import addresses, comments, digests, gone, quiet, subscriptions
from compilewatch_server.alerts.log import report_failing_confirmations
from compilewatch_server.alerts.transports import TRANSPORTS
from compilewatch_server.alerts.transports.base import (
    DeliveryError,
    OutgoingMessage,
    PermanentDeliveryError,
    ReceiverGone,
)
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import now
from compilewatch_server.db.models.alerts import (
    DeliveryRow,
    NoticeRow,
    SubscriberRow,
    SubscriptionRow,
    TransportName,
)

log = logging.getLogger(__name__)

_LEASE_TIMEOUTS = 3
BUSY_SECONDS = 0.1
_RECORDING_SECONDS = 600
_LOG_LIFE = timedelta(days=90)
_LEAST_PATIENCE = timedelta(days=3)
_OUT_OF_TURN = ("test", "confirmation")
"""Someone is waiting for these, and they say nothing of a bug."""


def prepare(database: Database, settings: Settings) -> None:
    """Write the alerts that are due at the end of a sweep into the outbox, and send none."""
    comments.enlist(database, settings)
    tidy(database, settings)
    digests.gather(database, settings, between_sweeps=True)


def drain(
    database: Database, settings: Settings, stopping: threading.Event, sender: "Sender | None" = None
) -> None:
    """Send all that is due, and what a killed process had claimed. Retries are left for later."""
    prepare(database, settings)
    sender = sender or Sender(database, settings, stopping)
    while True:
        is_busy = sender.step()
        with database.read() as session:
            is_leased = session.scalar(select(DeliveryRow.number).where(DeliveryRow.leased_until > now()))
        if is_busy or (is_leased and not stopping.is_set()):
            sender.finished.wait(BUSY_SECONDS)
            sender.finished.clear()
        elif not (digests.gather(database, settings, between_sweeps=True) or sender.step()):
            return


class Claim(NamedTuple):
    number: int
    attempt: int
    subscriber: int
    transport: TransportName
    deadline: datetime
    message: OutgoingMessage


class Sender:
    """Sends due deliveries, each in a thread of its own. A receiver gets one at a time, in order."""

    def __init__(self, database: Database, settings: Settings, stopping: threading.Event) -> None:
        self.finished = threading.Event()
        """Set whenever an attempt ends."""
        self._database, self._stopping = database, stopping
        self._all_settings, self._settings = settings, settings.alerts
        self._transports = {name: kind(database, settings) for name, kind in TRANSPORTS.items()}
        self._sending: dict[threading.Thread, Claim] = {}
        self._resting: frozenset[int] = frozenset()
        """The deliveries that this sender tries no more."""
        self._lacking: dict[tuple[str, str], str | None] = {}
        """By transport and name, why nothing can be sent to a configured subscriber. It is logged once."""

    def step(self) -> bool:
        """Start whatever is due, and return whether anything is under way."""
        self._sending = {thread: claim for thread, claim in self._sending.items() if thread.is_alive()}
        for claim in self.claim():
            # Not a daemon: a clean stop waits, or the message would go again after the restart.
            thread = threading.Thread(target=self._attempt, args=(claim,), name="delivery", daemon=False)
            thread.start()
            self._sending[thread] = claim
        return bool(self._sending)

    def claim(self) -> list[Claim]:
        """Lease the deliveries that are due. One whose subscriber lacks a variable waits, and says so."""
        with self._database.read() as session:
            unexplained = self._unexplained(session)
            if not (unexplained or self._due(session)):
                return []
        with self._database.write() as session:
            for number, cause in unexplained.items():
                session.execute(update(DeliveryRow).filter_by(number=number).values(error=cause))
            return [self._lease(session, session.get_one(DeliveryRow, key)) for key in self._due(session)]

    def lacks(self, session: Session) -> dict[SubscriberRow, str]:
        """Say for each configured subscriber to which nothing can be sent what it lacks."""
        rows = session.scalars(select(SubscriberRow).filter_by(is_configured=True).order_by("id")).all()
        for row in (row for row in rows if (row.transport, row.target) not in self._lacking):
            self._lacking[row.transport, row.target] = None
            try:
                self._address(session, row)
            except addresses.Lacking as lack:
                self._lacking[row.transport, row.target] = str(lack)
                log.warning("Alerts to %s wait: %s", addresses.described(self._all_settings, row), lack)
        return {row: cause for row in rows if (cause := self._lacking[row.transport, row.target])}

    def send(self, claim: Claim) -> DeliveryError | None:
        try:
            self._transports[claim.transport].deliver(claim.message, (claim.deadline - now()).total_seconds())
        except DeliveryError as failure:
            log.warning("%s by %s failed: %s", claim.message.id, claim.transport, failure)
            return failure
        except Exception as error:
            # Its text may quote the address, so only its type and place are logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s by %s failed with %s\n%s", claim.message.id, claim.transport, type(error), place)
            return DeliveryError(f"sending failed ({type(error).__name__})")
        return None

    def record(self, claim: Claim, failure: DeliveryError | None) -> None:
        with self._database.write() as session:
            row = session.get(DeliveryRow, claim.number)
            if row is None or row.attempts != claim.attempt:
                return  # Its subscriber has left, or another process has taken it over.
            row.leased_until, row.error = None, str(failure) if failure else None
            if failure is None:
                row.state, row.ended_at = "delivered", now()
                _make_up_for_lost(session, row.subscriber_id)
            elif row.state == "pending":
                self._reschedule(session, row, failure)
            if row.subscriber.transport == "email":
                report_failing_confirmations(session)

    def _attempt(self, claim: Claim) -> None:
        failure = self.send(claim)
        # Were the database away for a moment, a delivered message would otherwise go twice.
        stop = stop_after_delay(_RECORDING_SECONDS) | stop_when_event_set(self._stopping)
        retrying = Retrying(
            retry=retry_if_exception_type(DBAPIError), wait=wait_fixed(1), stop=stop, reraise=True
        )
        retrying(self.record, claim, failure)
        self.finished.set()

    def _address(self, session: Session, to: SubscriberRow) -> addresses.Address:
        if to.is_configured:
            return addresses.look_up(self._all_settings, to, self._transports[to.transport])
        signing = select(SubscriptionRow.secret).filter_by(subscriber_id=to.id, state="active").distinct()
        return addresses.Address(to.target, [secret for secret in session.scalars(signing) if secret])

    def _unexplained(self, session: Session) -> dict[int, str]:
        """Find the deliveries that wait for something that their subscriber lacks, and do not say so yet."""
        pending = select(DeliveryRow.number, DeliveryRow.error).filter_by(state="pending")
        return {
            number: cause
            for subscriber, cause in self.lacks(session).items()
            for number, error in session.execute(pending.filter_by(subscriber_id=subscriber.id))
            if error != cause
        }

    def _due(self, session: Session) -> list[int]:
        """Choose what to send now. First attempts lead, so dead receivers cannot take every thread.

        An alert waits for those before it, even while they wait for a retry. Each issue on GitHub counts as a
        receiver of its own.
        """
        room = Counter({name: each.at_once for name, each in self._transports.items() if each.is_configured})
        room.subtract(claim.transport for claim in self._sending.values())
        busy = {claim.subscriber for claim in self._sending.values()}
        busy.update(subscriber.id for subscriber in self.lacks(session))
        busy.update(
            session.scalars(select(DeliveryRow.subscriber_id).where(DeliveryRow.leased_until > now()))
        )
        issue = case((SubscriberRow.transport == "github", DeliveryRow.subject))
        oldest = (
            select(func.min(DeliveryRow.number))
            .join(SubscriberRow)
            .where(DeliveryRow.state == "pending", DeliveryRow.type.not_in(_OUT_OF_TURN))
            .group_by(DeliveryRow.subscriber_id, issue)
            .correlate(None)
        )
        query = (
            select(DeliveryRow.number, DeliveryRow.subscriber_id, SubscriberRow.transport)
            .join(SubscriberRow)
            .where(DeliveryRow.state == "pending", DeliveryRow.due_at <= now())
            .where(DeliveryRow.type.in_(_OUT_OF_TURN) | DeliveryRow.number.in_(oldest))
            .order_by(DeliveryRow.attempts, DeliveryRow.number)
        )
        due = []
        for number, subscriber, transport in session.execute(query):
            if subscriber not in busy and number not in self._resting and room[transport] > 0:
                busy.add(subscriber)
                room[transport] -= 1
                due.append(number)
        return due

    def _lease(self, session: Session, row: DeliveryRow) -> Claim:
        to, timeout, moment = row.subscriber, timedelta(seconds=self._settings.timeout), now()
        row.attempts, row.leased_until = row.attempts + 1, moment + _LEASE_TIMEOUTS * timeout
        (target, secrets), key = self._address(session, to), None if to.is_configured else to.key
        message = OutgoingMessage(
            row.id, row.type, row.subject, row.body, row.created_at, target, key, secrets
        )
        return Claim(row.number, row.attempts, to.id, to.transport, moment + timeout, message)

    def _next_attempt(self, row: DeliveryRow) -> datetime | None:
        """Choose when to try a message again that has just failed, or None to give it up."""
        delays = [] if row.type == "test" else self._settings.retry_delays
        if row.attempts > len(delays) or self._is_stale(row):
            return None
        return now() + timedelta(seconds=delays[row.attempts - 1])

    def _is_stale(self, row: DeliveryRow) -> bool:
        # Its wait behind others counts, or a dead receiver's queue would grow for ever.
        return now() - row.created_at > timedelta(seconds=sum(self._settings.retry_delays)) + _LEAST_PATIENCE

    def _reschedule(self, session: Session, row: DeliveryRow, failure: DeliveryError) -> None:
        if isinstance(failure, ReceiverGone) and row.subscriber.is_configured:
            # Only the configuration ends this subscription. Its queue waits for a new URL.
            failure = DeliveryError(str(failure))
        due = None if isinstance(failure, PermanentDeliveryError) else self._next_attempt(row)
        if due is None:
            row.state, row.ended_at = "failed", now()
            untold = update(NoticeRow).filter_by(told_in=row.number)
            session.execute(untold.values(told=None, told_build=None, told_in=None))
        else:
            row.due_at = due
        rest = update(DeliveryRow).filter_by(subscriber_id=row.subscriber_id, state="pending")
        if isinstance(failure, ReceiverGone):
            row.error = f"{failure}, so its subscriptions are stopped"
            session.execute(rest.values(state="cancelled", ended_at=now()))
            session.execute(delete(NoticeRow).filter_by(subscriber_id=row.subscriber_id))
            stopped = update(SubscriptionRow).filter_by(subscriber_id=row.subscriber_id)
            session.execute(stopped.values(state="stopped"))
        elif failure.until:
            session.execute(rest.where(DeliveryRow.due_at < failure.until).values(due_at=failure.until))


def _make_up_for_lost(session: Session, subscriber: int) -> None:
    """Have a receiver that answers again told of the changes whose messages were given up."""
    lost = select(DeliveryRow.number).filter_by(subscriber_id=subscriber, state="failed")
    idle = update(NoticeRow).where(NoticeRow.last_told_in.in_(lost), NoticeRow.waiting_since.is_(None))
    session.execute(idle.values(waiting_since=now()))


def tidy(database: Database, settings: Settings) -> None:
    """Warn of quiet channels and of subscriptions to what is gone, and delete what has expired."""
    quiet.watch(database, settings.site)
    with database.write() as session:
        subscriptions.expire(session)
        gone.tell_owners(session, settings.site)
        report_failing_confirmations(session)
        session.execute(delete(DeliveryRow).where(DeliveryRow.ended_at < now() - _LOG_LIFE))
