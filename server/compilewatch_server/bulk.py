"""Reads thousands of rows as one JSON text.

That takes about half as long as converting them cell by cell, and most of it needs no GIL.
"""

from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import JSON, ColumnElement, Select, Text, cast, func
from sqlalchemy.orm import Session

from compilewatch_server.models.base import UtcDateTime

T = TypeVar("T")


def read_rows(session: Session, query: Select[*tuple[Any, ...]], shape: TypeAdapter[list[T]]) -> list[T]:
    """In no order. `shape` makes each row from the list of its columns."""
    return shape.validate_json(read_json(session, query))


def read_json(session: Session, query: Select[*tuple[Any, ...]]) -> str:
    connection = session.connection()
    is_sqlite = connection.dialect.name == "sqlite"
    cells = [_cell(column, is_sqlite) for column in query.selected_columns]
    rows = (
        func.json_group_array(func.json_array(*cells))
        if is_sqlite
        else func.json_agg(func.json_build_array(*cells))
    )
    return connection.scalar(query.with_only_columns(cast(rows, Text))) or "[]"


def _cell(column: ColumnElement[Any], is_sqlite: bool) -> ColumnElement[Any]:
    if isinstance(column.type, UtcDateTime):
        return cast(column if is_sqlite else func.timezone("UTC", column), Text) + "Z"
    return func.json(column) if is_sqlite and isinstance(column.type, JSON) else column
