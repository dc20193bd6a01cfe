"""Gives up the jobs whose leases have run out."""

from datetime import timedelta

from sqlalchemy.exc import OperationalError

from compilewatch_common.settings import Settings
from compilewatch_server.db.models import now
from compilewatch_server.work import leases
from compilewatch_server.work.broker import Broker
from compilewatch_server.work.leadership import Leadership
from compilewatch_server.work.ledger import Ledger

_LOOKS_PER_LEASE = 10


class Reaper:
    """Ends silent workers' jobs. Silence counts only while we could hear, so our own outage costs no job."""

    def __init__(self, ledger: Ledger, settings: Settings, leadership: Leadership, broker: Broker) -> None:
        self._ledger, self._database, self._leadership, self._broker = (
            ledger,
            ledger.database,
            leadership,
            broker,
        )
        self._lease = timedelta(seconds=settings.fleet.lease)
        self._listening_since = self._looked_at = now()

    def step(self) -> float:
        try:
            is_listening = self._leadership.is_held and self._look()
        except OperationalError:
            is_listening = False  # The planner says so.
        if not is_listening:
            self.note_outage()
        self._looked_at = now()
        return self._lease.total_seconds() / _LOOKS_PER_LEASE

    def note_outage(self) -> None:
        self._listening_since = now()

    def _look(self) -> bool:
        """Expire leases, and return False if this process, or the database, has been held up."""
        silent_since = now() - self._lease
        with self._database.read() as session:
            silent = [job.id for job in leases.silent_jobs(session, silent_since) if job.is_running]
        began = now()
        still_running = self._broker.still_running(silent)
        self._looked_at += now() - began  # A broker that hangs has not made this server deaf.
        with self._database.write() as session:
            moment = now()
            if moment - self._looked_at > self._lease / 2:
                return False
            if moment - self._listening_since < self._lease:
                return True
            abandoned = leases.expire(session, self._ledger, silent_since, still_running)
        for worker in abandoned:
            self._broker.clear(worker)
        return True
