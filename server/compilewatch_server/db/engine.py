"""Opens the database, SQLite or PostgreSQL, bringing it up to date first."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.resources import MIGRATIONS
from compilewatch_common.settings import Settings

_FILE = "compilewatch.db"
# The time limit ends the turn of a process that hangs, or whose machine has vanished.
_TAKE_TURN = (
    "SELECT set_config('idle_in_transaction_session_timeout', '5min', true), pg_advisory_xact_lock(25463)"
)


class Database:
    def __init__(self, data: Path, url: str | None = None) -> None:
        """Open the PostgreSQL database at `url`, or else the SQLite file in `data`."""
        path = data / _FILE
        self.engine = _postgresql(url) if url else _sqlite(path)
        self.is_sqlite = not url
        self._writer = self.engine.execution_options(writes=True)
        self._turn = threading.RLock()  # SQLite's own waiting polls, and can starve a thread.
        name = self.engine.url if url else path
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
        return cls(settings.data, settings.database.get_secret_value() if settings.database else None)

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
            yield session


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

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if another has written; one that starts as a writer waits.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if _writes(connection) else "BEGIN")

    return engine


def _postgresql(address: str) -> Engine:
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

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql(
            _TAKE_TURN if _writes(connection) else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )

    return engine


def _writes(connection: Connection) -> bool:
    return bool(connection.get_execution_options().get("writes"))
