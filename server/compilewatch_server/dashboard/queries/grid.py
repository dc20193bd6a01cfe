"""The grid of bugs by builds. One page of it reads only its own points."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, and_, case, func, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.versions import resolve_version, version_key
from compilewatch_common.vocabulary import STATUS_ORDER, Device
from compilewatch_server.analysis.side_by_side import Cell
from compilewatch_server.dashboard.queries.bugs import (
    BUG_ORDERS,
    BugFilter,
    BugSort,
    BugSummary,
    search_bugs,
    summaries,
)
from compilewatch_server.dashboard.queries.builds import channel_named
from compilewatch_server.db.bulk import read_json
from compilewatch_server.db.models import BugRow, PointRow, StandingRow, SummaryRow
from compilewatch_server.store.freshness import ChannelBuild, Series
from compilewatch_server.web.dependencies import Name
from compilewatch_server.web.paging import AnySelect, Key, PageNumber, Pager, count, ordered, pager, reselect

_COLUMNS = {1: 28, 2: 12, 3: 6}
_FEWEST_COLUMNS = 4
_MOST_LABELS = 300
_MOST_AREAS = 20
_AREA = "area: "

Caveat = Literal["fallback", "unseen"]


@dataclass
class GridQuery(BugFilter):
    sort: BugSort = "status"
    group: Annotated[bool, Query(description="Keep bugs with one cause together, most first.")] = False
    until: Annotated[Name, Query(description="With `channel`: the newest build to show.")] = ""
    page: PageNumber = 1
    only: Annotated[Caveat | None, Query(description="Only the bugs behind one of the `caveats`.")] = None


class GridChannel(BaseModel):
    name: str
    device: Device
    builds: list[str] = Field(description="The newest that have results, oldest first.")
    older: str | None = Field(description="As `until`, it shows the builds before these.")
    newer: str | None
    newest: str | None = Field(description="Its newest build with evidence.")


class GridRow(BaseModel):
    bug: BugSummary
    alike: int | None = Field(description="With `group`: how many of the bugs have this cause.")
    cells: dict[str, list[Cell | None]] = Field(
        description="By channel, one for each of its builds: `[mark, confirmed, run]`, or null if not run."
    )


class Grid(BaseModel):
    channels: list[GridChannel]
    counts: dict[str, int] = Field(description="What each `status` would match, and `all` for none.")
    caveats: dict[str, int] = Field(
        description="Of the fixed, those that only fall back to eager (`fallback`); and of the failing, "
        "those not seen to fail on their channel's newest measured build (`unseen`)."
    )
    labels: list[str]
    areas: dict[str, int] = Field(
        description=f"What each `label` that starts with `{_AREA}` would match, the largest first."
    )
    pager: Pager
    items: list[GridRow]


def grid(session: Session, wanted: GridQuery, everything: dict[str, Series]) -> Grid:
    if wanted.channel:
        shown = [channel_named(everything, wanted.channel)]
    else:
        shown = [
            each for each in everything.values() if each.measured and wanted.device in (None, each.row.device)
        ]
        shown.sort(key=lambda each: (each.is_nightly, each.row.device))
    width = columns_each(len(shown))
    windows = [_window(series, width, wanted.until if wanted.channel else "") for series in shown]
    matching, caveats = search_bugs(session, replace(wanted, status=None)), caveat_tests(everything)
    counts = _counts(session, matching, wanted, everything, caveats)
    only = [wanted.stands(caveats[wanted.only])] if wanted.only else []
    query = matching.where(*(wanted.conditions() if wanted.status else ()), *only)
    with_any_label = search_bugs(session, replace(wanted, label=None)).where(*only) if wanted.label else query
    paging = pager(wanted.page, count(session, query) if wanted.only else counts[wanted.status or "all"])
    query = in_order(query, wanted)
    rows = session.execute(query.offset(paging.offset).limit(paging.size)).all()
    cells = _cells(session, [row.id for row in rows], [b.id for _, builds in windows for b in builds])
    return Grid(
        channels=[channel for channel, _ in windows],
        caveats={name: counts.pop(name) for name in caveats},
        counts=counts,
        labels=catalog_labels(session),
        areas=_areas(session, with_any_label),
        pager=paging,
        items=[
            GridRow.model_construct(
                bug=bug,
                alike=row.alike if wanted.group else None,
                cells={c.name: [cells.get((bug.id, b.id)) for b in builds] for c, builds in windows},
            )
            for row, bug in zip(rows, summaries(session, rows), strict=True)
        ],
    )


def columns_each(channels: int) -> int:
    """Say how many builds of each channel fit, when so many channels are shown."""
    return _COLUMNS.get(channels, _FEWEST_COLUMNS)


def in_order(query: AnySelect, wanted: GridQuery) -> AnySelect:
    keys = list(BUG_ORDERS[wanted.sort])
    if wanted.channel and wanted.sort == "status":
        rank = case({status: rank for rank, status in enumerate(STATUS_ORDER)}, value=StandingRow.status)
        here = select(rank).where(StandingRow.bug_id == BugRow.id, StandingRow.channel == wanted.channel)
        keys[0] = Key(func.coalesce(here.scalar_subquery(), STATUS_ORDER.index("unknown")))
    if wanted.group:
        alike = func.count(SummaryRow.cause).over(partition_by=SummaryRow.cause).label("alike")
        query = query.add_columns(alike)
        keys = [Key(alike, descending=True), Key(SummaryRow.cause), *keys]
    return ordered(query, keys)


def _window(series: Series, width: int, until: str) -> tuple[GridChannel, list[ChannelBuild]]:
    measured = [build for build in series.builds if build.tally]
    end = len(measured)
    if until:
        limit = version_key(resolve_version(until, (build.version for build in series.builds)))
        end = max(sum(version_key(build.version) <= limit for build in measured), min(width, end))
    builds = measured[max(0, end - width) : end]
    channel = GridChannel(
        name=series.row.name,
        device=series.row.device,
        builds=[build.version for build in builds],
        older=measured[end - width - 1].version if end > width else None,
        newer=measured[: end + width][-1].version if end < len(measured) else None,
        newest=series.measured[-1].version if series.measured else None,
    )
    return channel, builds


def caveat_tests(everything: dict[str, Series]) -> dict[str, ColumnElement[bool]]:
    """Return the conditions on a standing that make a status's count differ from a build's."""
    behind = (
        (StandingRow.channel == name) & (StandingRow.as_of != series.measured[-1].version)
        for name, series in everything.items()
        if series.measured
    )
    return {
        "fallback": (StandingRow.status == "fixed") & StandingRow.fallback,
        "unseen": (StandingRow.status == "failing") & or_(StandingRow.latest_mark != "fail", *behind),
    }


def _counts(
    session: Session,
    matching: AnySelect,
    wanted: GridQuery,
    everything: dict[str, Series],
    caveats: dict[str, ColumnElement[bool]],
) -> dict[str, int]:
    """Count the bugs of each status and caveat in one pass, not in a query for each."""
    due = [each.row for each in everything.values() if each.builds]
    lacks = (
        wanted.is_due_on(row.device) & ~_any(StandingRow.channel == row.name)
        for row in ([] if wanted.channel else due)
    )
    tests: dict[str, ColumnElement[bool]] = {
        status: _any(StandingRow.status == status) for status in STATUS_ORDER
    }
    tests["unknown"] = or_(tests["unknown"], func.count(StandingRow.status) == 0, *lacks)
    tests |= {name: _any(condition) for name, condition in caveats.items()}
    bugs = (
        reselect(matching, *(test.label(name) for name, test in tests.items()))
        .outerjoin_from(BugRow, StandingRow, and_(StandingRow.bug_id == BugRow.id, wanted.is_meant))
        .group_by(BugRow.id, SummaryRow.devices)
        .subquery()
    )
    totals = select(func.count(), *(func.count().filter(bugs.c[name]) for name in tests)).select_from(bugs)
    return dict(zip(("all", *tests), session.execute(totals).one(), strict=True))


def _any(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return func.count().filter(condition) > 0


def _cells(session: Session, bugs: list[str], builds: list[int]) -> dict[tuple[str, int], Cell]:
    query = select(PointRow.bug_id, PointRow.build_id, PointRow.mark, PointRow.confirmed, PointRow.run_id)
    rows = json.loads(
        read_json(session, query.where(PointRow.bug_id.in_(bugs), PointRow.build_id.in_(builds)))
    )
    return {(bug, build): Cell(mark, bool(confirmed), run) for bug, build, mark, confirmed, run in rows}


def catalog_labels(session: Session) -> list[str]:
    query = select(SummaryRow.labels).join(BugRow).where(BugRow.in_catalog).distinct()
    lists = session.connection().scalars(query).all()
    return sorted(set("".join(lists).split("\n")) - {""}, key=str.casefold)[:_MOST_LABELS]


def _areas(session: Session, bugs: AnySelect) -> dict[str, int]:
    lists = reselect(bugs, SummaryRow.labels, func.count()).where(SummaryRow.labels.contains(_AREA))
    found: Counter[str] = Counter()
    for labels, total in session.execute(lists.group_by(SummaryRow.labels)):
        found.update({label: total for label in labels.split("\n") if label.startswith(_AREA)})
    return dict(sorted(found.items(), key=lambda item: (-item[1], item[0]))[:_MOST_AREAS])
