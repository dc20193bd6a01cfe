"""Paging: cursors for the API's lists, and numbered pages for the dashboard.

A cursor names the last item seen, so that pages neither skip nor repeat when rows come and go.
"""

import base64
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, TypeVar

from fastapi import Depends, Query
from packaging.version import Version
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, StrictInt, StrictStr, TypeAdapter
from pydantic_core import to_json
from sqlalchemy import Row, Select, SQLColumnExpression, and_, func, or_
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.web.schemas import Page

T = TypeVar("T")
AnySelect = Select[*tuple[Any, ...]]
AnyRow = Row[*tuple[Any, ...]]

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]

_PARTS: dict[type, Any] = {
    int: Annotated[StrictInt, Field(ge=-(2**31), lt=2**31)],
    str: Annotated[StrictStr, Field(pattern=r"^[^\x00]*$")],
    datetime: Annotated[AwareDatetime, AfterValidator(lambda moment: moment.astimezone(UTC))],
    Version: Annotated[StrictStr, AfterValidator(Version)],
}


class Key(NamedTuple):
    """One part of an order. It is never null, and an order's last key is unique."""

    column: SQLColumnExpression[Any]
    type: type = int
    """`int`, `str` or `datetime`."""
    descending: bool = False


def ordered(query: AnySelect, keys: Iterable[Key]) -> AnySelect:
    return query.order_by(None).order_by(*(k.column.desc() if k.descending else k.column for k in keys))


def reselect(query: AnySelect, *columns: SQLColumnExpression[Any]) -> AnySelect:
    """Select other columns of the same rows, in no order."""
    return query.with_only_columns(*columns, maintain_column_froms=True).order_by(None)


@dataclass
class Paging:
    cursor: Annotated[str | None, Query(max_length=4000, description="`next` from the page before.")] = None
    limit: Limit = 500

    def rows(self, session: Session, query: AnySelect, *keys: Key) -> tuple[Sequence[AnyRow], str | None]:
        """Load one page and the next one's cursor. The keys' values follow each row's own columns."""
        query = ordered(query, keys).add_columns(*(k.column.label(f"key_{n}") for n, k in enumerate(keys)))
        if self.cursor:
            last = _decoded(self.cursor, tuple(key.type for key in keys))
            equal = [key.column == value for key, value in zip(keys, last, strict=True)]
            past = [k.column < v if k.descending else k.column > v for k, v in zip(keys, last, strict=True)]
            query = query.where(or_(*(and_(*equal[:n], beyond) for n, beyond in enumerate(past))))
        rows = session.execute(query.limit(self.limit + 1)).all()
        shown = rows[: self.limit]
        return shown, _encoded(shown[-1][-len(keys) :]) if len(rows) > self.limit else None

    def page(self, items: Iterable[T], key: Callable[[T], tuple[Any, ...]]) -> Page[T]:
        """Cut a page in an order that SQL does not know. Keys hold ints, texts, times or versions."""
        rest = sorted(items, key=key)
        if self.cursor and rest:
            last = _decoded(self.cursor, tuple(map(type, key(rest[0]))))
            rest = [item for item in rest if key(item) > last]
        shown = rest[: self.limit]
        return Page(items=shown, next=_encoded(key(shown[-1])) if len(rest) > self.limit else None)


@dataclass
class ShortPaging(Paging):
    """Smaller pages, for items that each hold a bisection's finding with its list of commits."""

    limit: Limit = 100


Paged = Annotated[Paging, Depends()]
ShortPaged = Annotated[ShortPaging, Depends()]


def _encoded(parts: Sequence[Any]) -> str:
    return base64.urlsafe_b64encode(to_json(list(parts), fallback=str)).decode().rstrip("=")


def _decoded(cursor: str, types: tuple[type, ...]) -> tuple[Any, ...]:
    try:
        return _reader(types).validate_json(base64.urlsafe_b64decode(f"{cursor}=="))
    except (ValueError, OverflowError) as error:
        raise CompilewatchError("this cursor did not come from this route, in this order") from error


@cache
def _reader(types: tuple[type, ...]) -> TypeAdapter[tuple[Any, ...]]:
    shape: Any = GenericAlias(tuple, tuple(_PARTS[each] for each in types))
    return TypeAdapter(shape)


PAGE_SIZE = 50
PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]


class Pager(BaseModel):
    page: int
    size: int = PAGE_SIZE
    total: int = Field(description="Items on all pages together.")

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    def of(self, items: list[T]) -> list[T]:
        return items[self.offset : self.offset + self.size]


def pager(page: int, total: int, size: int = PAGE_SIZE) -> Pager:
    """Make a pager. A page past the end is the last one, since lists shrink while they are being read."""
    found = Pager(page=page, size=size, total=total)
    found.page = min(page, found.last)
    return found


def count(session: Session, query: AnySelect) -> int:
    return session.scalar(reselect(query, func.count())) or 0
