"""Copies every table from one database to another, of either kind. Backup and restore are built on it."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

import psycopg
from sqlalchemy import JSON, Connection, Row, Table, Text, cast, column, exists, func, select, table
from sqlalchemy.dialects.postgresql import REGCLASS
from sqlalchemy.exc import DBAPIError

from compilewatch_common.errors import CompilewatchError, Conflict
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import Base

_ROWS_AT_ONCE = 2000
_COUNTERS = table("sqlite_sequence", column("name"), column("seq"))
_Batches = Iterable[Sequence[Row[*tuple[Any, ...]]]]


def copy_database(source: Database, target: Database, replace: bool = False) -> dict[str, int]:
    """Copy one snapshot of `source` in one transaction of `target`. Return the number of rows by table."""
    tables, counts = Base.metadata.sorted_tables, {}
    try:
        with source.read() as reading, target.write() as writing:
            reader, writer = reading.connection(), writing.connection()
            _make_room(writer, tables, replace)
            write = _write_sqlite if target.is_sqlite else _write_postgresql
            for each in tables:
                counts[each.name] = write(writer, each, _read(reader, each))
                if each.autoincrement_column is not None:
                    _set_last_id(writer, each, _last_id(reader, each))
    except (DBAPIError, psycopg.Error, sqlite3.Error) as error:
        # The lines after the first may quote a row, secrets and all.
        cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
        place = f" at the table {tables[len(counts)].name}" if 0 < len(counts) < len(tables) else ""
        raise CompilewatchError(f"copying failed{place}, and nothing was changed: {cause}") from error
    return counts


def _make_room(writer: Connection, tables: list[Table], replace: bool) -> None:
    used = [each for each in tables if writer.scalar(select(exists().select_from(each)))]
    if used and not replace:
        names = ", ".join(each.name for each in used)
        raise Conflict(f"the target database is not empty ({names}); --replace discards what it holds")
    if writer.dialect.name == "sqlite":
        for each in reversed(used):
            writer.execute(each.delete())
    elif used:
        writer.exec_driver_sql(f"TRUNCATE {', '.join(_quoted(writer, each.name) for each in tables)}")


def _read(reader: Connection, source: Table) -> _Batches:
    """Read a table in batches. JSON stays text, which is faster, and keeps `null` apart from NULL."""
    columns = [cast(each, Text) if isinstance(each.type, JSON) else each for each in source.columns]
    with reader.execute(select(*columns).execution_options(yield_per=_ROWS_AT_ONCE)) as result:
        yield from result.partitions()


def _write_sqlite(writer: Connection, target: Table, batches: _Batches) -> int:
    columns = [column(each.name, Text if isinstance(each.type, JSON) else each.type) for each in target.c]
    insert, names, count = table(target.name, *columns).insert(), target.columns.keys(), 0
    for rows in batches:
        writer.execute(insert, [dict(zip(names, row, strict=True)) for row in rows])
        count += len(rows)
    return count


def _write_postgresql(writer: Connection, target: Table, batches: _Batches) -> int:
    name, count = _quoted(writer, target.name), 0
    columns = ", ".join(_quoted(writer, each.name) for each in target.columns)
    driver: Any = writer.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {name} ({columns}) FROM STDIN") as stream:
        for rows in batches:
            for row in rows:
                # SQLite stores NUL in text, and PostgreSQL cannot.
                stream.write_row([v.replace("\0", "\ufffd") if type(v) is str else v for v in row])
            count += len(rows)
    writer.exec_driver_sql(f"ANALYZE {name}")
    return count


def _last_id(reader: Connection, source: Table) -> int:
    """Find the last id given out, even if its row was deleted."""
    counted = None
    if reader.dialect.name != "sqlite":
        counted = reader.scalar(
            select(func.pg_sequence_last_value(cast(_sequence(reader, source), REGCLASS)))
        )
    elif source.dialect_options["sqlite"]["autoincrement"]:
        counted = reader.scalar(select(_COUNTERS.c.seq).filter_by(name=source.name))
    return max(counted or 0, reader.scalar(select(func.max(source.autoincrement_column))) or 0)


def _set_last_id(writer: Connection, target: Table, last: int) -> None:
    if writer.dialect.name != "sqlite":
        # Unlike setval, this is undone with the transaction. The sequence is left as if it had given `last`.
        writer.exec_driver_sql(f"ALTER SEQUENCE {_sequence(writer, target)} RESTART WITH {max(last, 1)}")
        if last:
            writer.scalar(select(func.nextval(cast(_sequence(writer, target), REGCLASS))))
    elif target.dialect_options["sqlite"]["autoincrement"]:
        writer.execute(_COUNTERS.delete().filter_by(name=target.name))
        writer.execute(_COUNTERS.insert().values(name=target.name, seq=last))


def _sequence(connection: Connection, owner: Table) -> str:
    (key,) = owner.primary_key
    return str(connection.scalar(select(func.pg_get_serial_sequence(owner.name, key.name))))


def _quoted(connection: Connection, name: str) -> str:
    return connection.dialect.identifier_preparer.quote(name)
