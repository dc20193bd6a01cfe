"""Opens the database, bringing it up to date first."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.resources import MIGRATIONS


class Database:
    def __init__(self, data: Path) -> None:
        path = data / "compilewatch.db"
        self.engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 60})
        event.listen(self.engine, "connect", _prepare)
        event.listen(self.engine, "begin", _begin)
        self._writer = self.engine.execution_options(writes=True)
        try:
            data.mkdir(parents=True, exist_ok=True)
            with FileLock(data / "migration.lock"), self._writer.begin() as connection:
                command.upgrade(alembic_config(connection), "head")
        except OSError as error:
            raise CompilewatchError(f"the data folder {data} cannot be used: {error.strerror}") from error
        except DatabaseError as error:
            raise CompilewatchError(f"{path} cannot be opened: {error.orig}") from error
        except CommandError as error:
            raise CompilewatchError(
                f"{path} was written by a newer compilewatch; upgrade this one"
            ) from error

    def read(self) -> Session:
        return Session(self.engine)

    @contextlib.contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, committed when the block ends. Writers take turns."""
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _prepare(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `_begin` starts transactions; the driver would start them late.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin(connection: Connection) -> None:
    # A reader that turns writer fails at once if another has written; one that starts as a writer waits.
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
    )
