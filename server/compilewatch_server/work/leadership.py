"""Chooses one process, among all that share a database, to do something alone."""

import logging
import threading
import time
import zlib

import psycopg
from filelock import FileLock, Timeout
from sqlalchemy import URL

from compilewatch_common.settings import Settings
from compilewatch_server.db.engine import Database

log = logging.getLogger(__name__)

_RENEW_SECONDS = 1
_SHORTEST_TERM_SECONDS = 10
_KEYS = 0x6377
"""The first half of our PostgreSQL advisory locks' keys."""


class Leadership:
    """A file lock on SQLite, and a session's advisory lock on PostgreSQL. Both end with their process."""

    def __init__(self, settings: Settings, database: Database, role: str) -> None:
        self.is_anothers = False
        """Whether the latest attempt found another process in the role."""
        self._url = None if database.is_sqlite else database.engine.url.set(drivername="postgresql")
        self._has_resigned = False
        self.role = role
        self._term = max(settings.fleet.lease, _SHORTEST_TERM_SECONDS)
        self._held_until = 0.0
        self._file = FileLock(settings.data / f"{role}.lock", thread_local=False)
        self._connection: psycopg.Connection | None = None
        self._changing = threading.Lock()

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    def step(self, wake: threading.Event) -> float:
        """Keep the role, or ask for it again, and return the seconds until the next try."""
        was_held = self.is_held
        if self.renew() != was_held and not self._has_resigned:
            log.info("This process is %s the %s", "no longer" if was_held else "now", self.role)
            wake.set()
        return _RENEW_SECONDS

    def renew(self) -> bool:
        with self._changing:
            began = time.monotonic()
            if self._has_resigned:
                return False
            try:
                is_held = self._lock_session(self._url) if self._url else self._lock_file()
                self.is_anothers = not is_held
            except psycopg.Error:
                self._disconnect()
                is_held = self.is_anothers = False
            self._held_until = began + self._term if is_held else 0
            return is_held

    def resign(self) -> None:
        with self._changing:
            self._has_resigned, self._held_until = True, 0
            self._file.release(force=True)
            self._disconnect()

    def _lock_file(self) -> bool:
        try:
            return self._file.is_locked or bool(self._file.acquire(blocking=False))
        except Timeout:
            return False

    def _lock_session(self, url: URL) -> bool:
        if self._connection is None:
            self._connection = psycopg.connect(
                url.render_as_string(hide_password=False),
                autocommit=True,
                connect_timeout=5,
                tcp_user_timeout=5000,
            )
            # PostgreSQL frees the lock of a process that hangs, or whose machine has vanished.
            self._connection.execute(f"SET idle_session_timeout = {round(self._term * 1000)}")
        if self._held_until:
            self._connection.execute("SELECT 1")
            return True
        keys = [_KEYS, zlib.crc32(self.role.encode()) >> 1]
        return self._connection.execute("SELECT pg_try_advisory_lock(%s, %s)", keys).fetchone() == (True,)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
