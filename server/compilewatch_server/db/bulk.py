"""Reads thousands of rows as one JSON text.

That takes about half as long as converting them cell by cell, and most of it needs no GIL.
"""

from typing import Any

from sqlalchemy import JSON, ColumnElement, Select, Text, cast, func
from sqlalchemy.orm import Session

from compilewatch_server.db.models.base import UtcDateTime


def read_json(session: Session, query: Select[*tuple[Any, ...]]) -> str:
    """Return a query's rows as JSON text: a list in no order, each row a list of its columns."""
    connection = session.connection()
    is_sqlite = connection.dialect.name == "sqlite"
    cells = [_cell(column, is_sqlite) for column in query.selected_columns]
    rows = func.json_agg(func.json_build_array(*cells))
    if is_sqlite:
        rows = func.json_group_array(func.json_array(*cells))
    return connection.scalar(query.with_only_columns(cast(rows, Text))) or "[]"


def _cell(column: ColumnElement[Any], is_sqlite: bool) -> ColumnElement[Any]:
    if isinstance(column.type, UtcDateTime):
        return cast(column if is_sqlite else func.timezone("UTC", column), Text) + "Z"
    return func.json(column) if is_sqlite and isinstance(column.type, JSON) else column
