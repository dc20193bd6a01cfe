"""What the views share: numbered pages, parameter types, and the site's address."""

from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel, Field
from sqlalchemy import Select, func
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_server.db.models import SummaryRow, UpstreamRow
from compilewatch_server.store.freshness import Series
from compilewatch_server.web.dependencies import Context

PAGE_SIZE = 50

T = TypeVar("T")

PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
Name = Annotated[str, Query(max_length=100)]

UPSTREAM_STATE = func.coalesce(UpstreamRow.state, SummaryRow.upstream_state)
SAME_ISSUE = UpstreamRow.reference == SummaryRow.upstream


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
    """A page past the end is the last one, since lists shrink while they are being read."""
    found = Pager(page=page, size=size, total=total)
    found.page = min(page, found.last)
    return found


def count(session: Session, query: Select[*tuple[Any, ...]]) -> int:
    return (
        session.scalar(query.with_only_columns(func.count(), maintain_column_froms=True).order_by(None)) or 0
    )


def channel_named(everything: dict[str, Series], name: str) -> Series:
    if name not in everything:
        raise NotFound(f"there is no channel {name}")
    return everything[name]


def by_interest(everything: dict[str, Series]) -> list[Series]:
    """Channels with results first, then CPU before CUDA, then nightlies before releases."""
    return sorted(
        everything.values(),
        key=lambda each: (not each.measured, each.row.device, not each.is_nightly),
    )


def _site(request: Request, context: Context) -> str:
    return (context.settings.public_url or str(request.base_url)).rstrip("/")


Site = Annotated[str, Depends(_site)]
