"""What builds fixed and broke, and the list of all changes."""

from collections.abc import Collection
from dataclasses import dataclass

from pydantic import BaseModel, Field
from sqlalchemy import case, false, func, or_, select
from sqlalchemy.orm import Session

from compilewatch_server.db.models import ChangeRow
from compilewatch_server.web.queries.changes import (
    ChangeFilter,
    Order,
    as_change,
    select_changes,
    select_typed,
)
from compilewatch_server.web.queries.paging import PageNumber, Pager, count, pager
from compilewatch_server.web.schemas.changes import Change


class NewsGroup(BaseModel):
    total: int
    items: list[Change] = Field(description="The first few.")


class News(BaseModel):
    """The changes that one build is the first to show."""

    build: str
    groups: dict[str, NewsGroup] = Field(
        description="By type of change, but with fixes that only fall back to eager under `fallback`."
    )


@dataclass
class ChangeQuery(ChangeFilter):
    order: Order = "newest"
    page: PageNumber = 1


class ChangeList(BaseModel):
    pager: Pager
    items: list[Change]


def news(session: Session, builds: Collection[tuple[str, str]], most: int) -> dict[tuple[str, str], News]:
    """Load what each build changed, by channel and version, with at most `most` changes of each type."""
    heading = case((ChangeRow.fallback & (ChangeRow.type == "fixed"), "fallback"), else_=ChangeRow.type)
    group = ChangeRow.channel, ChangeRow.after, heading
    ranked = (
        select_changes(ChangeFilter())
        .where(or_(false(), *((ChangeRow.channel == c) & (ChangeRow.after == v) for c, v in builds)))
        .add_columns(
            heading.label("heading"),
            func.row_number().over(partition_by=group, order_by=ChangeRow.id).label("place"),
            func.count().over(partition_by=group).label("total"),
        )
        .order_by(None)
        .subquery()
    )
    found = {(channel, version): News(build=version, groups={}) for channel, version in builds}
    for row in session.execute(select(ranked).where(ranked.c.place <= most).order_by(ranked.c.id)):
        groups = found[row.channel, row.after].groups
        groups.setdefault(row.heading, NewsGroup(total=row.total, items=[])).items.append(as_change(row))
    return found


def numbered_changes(session: Session, wanted: ChangeQuery) -> ChangeList:
    query = select_typed(session, wanted)
    paging = pager(wanted.page, count(session, query))
    rows = session.execute(query.offset(paging.offset).limit(paging.size))
    return ChangeList(pager=paging, items=list(map(as_change, rows)))
