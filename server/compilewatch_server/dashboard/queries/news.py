"""What builds fixed and broke, and the list of all changes. Those with one cause are one item."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import mode

from pydantic import BaseModel, Field
from sqlalchemy import case, false, func, or_
from sqlalchemy.orm import Session

from compilewatch_common.compile_work import overall_ratio
from compilewatch_common.errors import NotFound
from compilewatch_common.versions import resolve_version
from compilewatch_common.vocabulary import Layer
from compilewatch_server.bisection.queries import Direction, as_change
from compilewatch_server.bisection.schemas import Change
from compilewatch_server.dashboard.queries.bugs import NamedBug
from compilewatch_server.dashboard.queries.builds import channel_named, nearest_measured
from compilewatch_server.dashboard.queries.changes import FALLS_BACK, ChangeFilter, Sort, select_changes
from compilewatch_server.db.models import BugRow, ChangeRow
from compilewatch_server.store.freshness import load_series
from compilewatch_server.store.references import get_bug
from compilewatch_server.web.paging import AnySelect, PageNumber, Pager, count, pager, reselect

_HEADING = case((FALLS_BACK, "fallback"), else_=ChangeRow.type)
"""A change's type, but with fixes that only fall back to eager told apart."""
_STORY = func.coalesce(ChangeRow.cause_id, ChangeRow.id)
"""Equal for changes that are told together."""
_BUGS_NAMED = 100


class SharedCause(BaseModel):
    change: Change = Field(description="The first of its changes, which stands for all.")
    total: int
    headings: dict[str, int] = Field(description="How many of the changes are of each type, or `fallback`.")
    ratio: float | None = Field(description="The geometric mean of the changes' ratios, if they have any.")
    layer: Layer | None = Field(description="The commonest among the changes.")
    bugs: list[NamedBug] = Field(description=f"The first {_BUGS_NAMED}.")


def _shared_causes(session: Session, changes: AnySelect, firsts: Sequence[Change]) -> dict[int, SharedCause]:
    """Gather those of `changes` that share a cause with one of `firsts`, by the id of that one."""
    by_cause = {change.cause: change for change in reversed(firsts) if change.cause}
    columns = ChangeRow.cause_id, ChangeRow.bug_id, BugRow.title, ChangeRow.ratio, ChangeRow.layer, _HEADING
    query = reselect(changes, *columns).where(ChangeRow.cause_id.in_(by_cause))
    rows = session.execute(query.order_by(ChangeRow.cause_id, ChangeRow.bug_id))
    found = {}
    for cause, group in groupby(rows, lambda row: row[0]):
        members, first = list(group), by_cause[cause]
        found[first.id] = SharedCause(
            change=first,
            total=len(members),
            headings=Counter(heading for *_, heading in members),
            ratio=overall_ratio((1, member.ratio) for member in members if member.ratio),
            layer=mode(member.layer for member in members),
            bugs=[NamedBug(bug=bug, title=title) for _, bug, title, *_ in members[:_BUGS_NAMED]],
        )
    return found


class NewsGroup(BaseModel):
    total: int
    shared: int = Field(description="How many of them are in `causes`.")
    items: list[Change] = Field(description="The first few, those with a cause of their own first.")


class News(BaseModel):
    """The changes that one build is the first to show."""

    build: str
    groups: dict[str, NewsGroup] = Field(
        description="By type of change, but with fixes that only fall back to eager under `fallback`."
    )
    causes: list[SharedCause] = Field(description="Each cause that many of the changes share.")


@dataclass
class ChangeQuery(ChangeFilter):
    order: Direction = "newest"
    sort: Sort = "build"
    page: PageNumber = 1


class ChangeList(BaseModel):
    pager: Pager
    items: list[Change]
    """Of changes that share a cause, only the first."""
    causes: dict[int, SharedCause]


def news(session: Session, builds: Collection[tuple[str, str]], most: int) -> dict[tuple[str, str], News]:
    """Load what each build changed, by channel and version, with at most `most` changes of each type."""
    places = ((ChangeRow.channel == channel) & (ChangeRow.after == version) for channel, version in builds)
    changes = select_changes(session, ChangeFilter()).where(or_(false(), *places))
    group = (ChangeRow.channel, ChangeRow.after, _HEADING)
    order = (ChangeRow.cause_id.is_not(None), ChangeRow.id)
    ranked = reselect(
        changes,
        ChangeRow.id,
        _HEADING.label("heading"),
        func.row_number().over(partition_by=group, order_by=order).label("place"),
        func.row_number().over(partition_by=_STORY, order_by=ChangeRow.id).label("member"),
        func.count().over(partition_by=group).label("total"),
        func.count(ChangeRow.cause_id).over(partition_by=group).label("shared"),
    )
    rank = ranked.subquery().c
    leads_many = (rank.member == 1) & ChangeRow.cause_id.is_not(None)
    query = changes.add_columns(rank.heading, rank.place, rank.member, rank.total, rank.shared)
    query = query.join(rank.id.table, rank.id == ChangeRow.id).where((rank.place <= most) | leads_many)
    found, firsts = {place: News(build=place[1], groups={}, causes=[]) for place in builds}, []
    for row in session.execute(query.order_by(None).order_by(rank.place, ChangeRow.id)):
        empty, change = NewsGroup(total=row.total, shared=row.shared, items=[]), as_change(session, row)
        if row.place <= most:
            found[row.channel, row.after].groups.setdefault(row.heading, empty).items.append(change)
        if row.member == 1:
            firsts.append(change)
    for cause in _shared_causes(session, changes, firsts).values():
        found[cause.change.channel, cause.change.after].causes.append(cause)
    return found


def numbered_changes(session: Session, wanted: ChangeQuery) -> ChangeList:
    """Load a page of changes. Those with one cause are one item, unless that cause or a bug is asked for."""
    changes = items = select_changes(session, wanted)
    if is_grouped := not (wanted.cause or wanted.bug):
        firsts = reselect(changes, func.min(ChangeRow.id))
        firsts = firsts.where(ChangeRow.cause_id.is_not(None)).group_by(ChangeRow.cause_id).correlate(None)
        items = changes.where(ChangeRow.cause_id.is_(None) | ChangeRow.id.in_(firsts))
    paging = pager(wanted.page, count(session, items))
    rows = session.execute(items.offset(paging.offset).limit(paging.size))
    shown = [as_change(session, row) for row in rows]
    causes = _shared_causes(session, changes, shown if is_grouped else [])
    return ChangeList(pager=paging, items=shown, causes={key: c for key, c in causes.items() if c.total > 1})


def validate_filters(session: Session, wanted: ChangeFilter) -> None:
    """Refuse a bug or a channel that does not exist, and a build that was never run."""
    if wanted.bug:
        get_bug(session, wanted.bug)
    everything = load_series(session)
    channels = [channel_named(everything, wanted.channel)] if wanted.channel else everything.values()
    builds = [build for series in channels for build in series.builds]
    if wanted.build:
        version = resolve_version(wanted.build, (build.version for build in builds))
        if (nearest := nearest_measured(version, builds)) != version:
            advice = f"; the nearest that was run is {nearest}" if nearest else ""
            raise NotFound(f"{version} has not been run, so it shows no change{advice}")
