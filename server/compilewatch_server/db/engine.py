"""Opens the database, SQLite or PostgreSQL, bringing it up to date first."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.resources import MIGRATIONS
from compilewatch_common.settings import Settings
from compilewatch_common.settings.tables import FleetSettings

_FILE = "compilewatch.db"
_TURN = 25463
"""The key of PostgreSQL's advisory lock that writers take in turn."""
_END_STALLED_TURN = text(f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND classid = 0 AND objid = {_TURN} AND granted
    AND datname = current_database() AND wait_event_type = 'Client'
    AND state_change < clock_timestamp() - make_interval(secs => :seconds)
""")


class Database:
    def __init__(self, data: Path, url: str | None = None, patience: float = FleetSettings().lease) -> None:
        """Open the PostgreSQL database at `url`, or else the SQLite file in `data`.

        On PostgreSQL, a writer that is silent for `patience` seconds loses its turn: its process may hang.
        """
        path = data / _FILE
        self.engine = _postgresql(url, patience) if url else _sqlite(path)
        self.patience = patience
        self._waiting_since: float | None = None
        self.is_sqlite = not url
        self._writer = self.engine.execution_options(writes=True)
        self._turn = threading.RLock()  # SQLite's own waiting polls, and can starve a thread.
        name = self.engine.url.set(query={}) if url else path  # A query may hold the password too.
        try:
            data.mkdir(parents=True, exist_ok=True)
            with FileLock(data / "migration.lock"), self._writer.begin() as connection:
                command.upgrade(alembic_config(connection), "head")
        except OSError as error:
            raise CompilewatchError(f"the data folder {data} cannot be used: {error.strerror}") from error
        except DBAPIError as error:
            raise CompilewatchError(f"{name} cannot be opened: {error.orig}") from error
        except CommandError as error:
            raise CompilewatchError(
                f"{name} was written by a newer compilewatch; upgrade this one"
            ) from error

    @classmethod
    def configured(cls, settings: Settings) -> Self:
        url = settings.database.get_secret_value() if settings.database else None
        return cls(settings.data, url, settings.fleet.lease)

    @staticmethod
    def exists(settings: Settings) -> bool:
        """Say whether there is a database to open, so that a command which only reads need not make one."""
        return bool(settings.database) or (settings.data / _FILE).exists()

    def read(self) -> Session:
        """Open a session that sees one snapshot throughout."""
        return Session(self.engine)

    @contextlib.contextmanager
    def write(self) -> Iterator[Session]:
        """Open a transaction that commits when the block ends. Writers take turns, in every process."""
        with self._turn, Session(self._writer, expire_on_commit=False) as session, session.begin():
            self._waiting_since = time.monotonic()
            try:
                session.connection()
            finally:
                self._waiting_since = None
            yield session

    @property
    def is_held_up(self) -> bool:
        """Whether another process has kept this one from writing for longer than `patience`."""
        since = self._waiting_since
        return since is not None and time.monotonic() - since > self.patience

    def end_stalled_turn(self) -> None:
        """Disconnect a writer that fell silent in mid-statement, which PostgreSQL's own limit misses."""
        # While the database is away, no one has a turn.
        with contextlib.suppress(OperationalError), self.read() as session:
            session.execute(_END_STALLED_TURN, {"seconds": self.patience})


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _sqlite(path: Path) -> Engine:
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": 60}, max_overflow=-1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        connection.isolation_level = None  # `begin` starts transactions; the driver would start them late.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA cache_size = -12000")  # In kB: the bugs' rows, which a list reads often.

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if another has written; one that starts as a writer waits.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if _writes(connection) else "BEGIN")

    return engine


def _postgresql(address: str, patience: float) -> Engine:
    problem = "`database` must be a PostgreSQL address, like postgresql://user:password@host/name"
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise CompilewatchError(problem) from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise CompilewatchError(problem)
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=10,
        max_overflow=40,
        connect_args={"connect_timeout": 10},
    )

    limit = f"set_config('idle_in_transaction_session_timeout', '{round(patience * 1000)}', true)"
    take_turn = f"SELECT {limit}, pg_advisory_xact_lock({_TURN})"

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql(
            take_turn if _writes(connection) else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )

    return engine


def _writes(connection: Connection) -> bool:
    return bool(connection.get_execution_options().get("writes"))
