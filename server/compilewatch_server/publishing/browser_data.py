"""The data from which a browser makes the filtered views. `web/static/site/views/` reads it.

The rules stay on this side where they can: which bugs a status matches, each order, and how two marks differ
are asked of the server's own queries, and stored as answers.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from pydantic import TypeAdapter
from sqlalchemy import case, select
from sqlalchemy.orm import Session

from compilewatch_common import compile_work
from compilewatch_common.operators import ALIASES
from compilewatch_common.versions import VERSION_FORMS, version_key
from compilewatch_common.vocabulary import DEVICES, STATUS_ORDER, Layer, Mark
from compilewatch_server.bisection.queries import as_change
from compilewatch_server.bisection.schemas import Change
from compilewatch_server.dashboard.charts import trend_figure
from compilewatch_server.dashboard.queries import compare
from compilewatch_server.dashboard.queries.bugs import (
    BugSort,
    searched_text,
    select_bugs,
    summaries,
)
from compilewatch_server.dashboard.queries.build_view import build_view, showings
from compilewatch_server.dashboard.queries.changes import ChangeFilter, select_changes
from compilewatch_server.dashboard.queries.compile_work import BUGS_NAMED, MOVED
from compilewatch_server.dashboard.queries.front import front
from compilewatch_server.dashboard.queries.grid import (
    GridQuery,
    catalog_labels,
    caveat_tests,
    columns_each,
    in_order,
)
from compilewatch_server.dashboard.queries.news import ChangeQuery
from compilewatch_server.dashboard.queries.triage import TriageItem, triage
from compilewatch_server.db.models import BugRow, PointRow, SummaryRow
from compilewatch_server.publishing.browser_templates import browser_templates
from compilewatch_server.publishing.draft import Draft
from compilewatch_server.store.freshness import Series, load_series
from compilewatch_server.store.outlines import TABLE_ROWS
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.web.paging import PAGE_SIZE, AnySelect, pager

_EVERY_BUG = GridQuery(include_removed=True)
_MARKS: tuple[Mark | None, ...] = (None, *get_args(Mark))
_SHOWN = {"mark", "confirmed", "run", "detail", "compile_work"}


def add_browser_data(draft: Draft) -> None:
    session, everything = draft.session, load_series(draft.session)
    draft.add_data("templates", browser_templates(draft.templates))
    draft.add_data("rules", _rules(everything))
    draft.add_data("channels", _channels(everything))
    draft.add_data("bugs", _bugs(session))
    draft.add_data("grid", _grid(session, everything))
    draft.add_data("changes", _changes(session))
    draft.add_data("triage", _triage(draft))
    for name in ("", *everything):
        top = front(session, draft.context, everything, name)
        draft.add_data(f"front/{name or '_'}", dict(top) | {"figure": top.trend and trend_figure(top.trend)})
    for name, series in everything.items():
        for build in series.builds:
            draft.add_data(f"builds/{name}/{build.version}", _build(session, name, build.version, build.id))


def _rules(everything: dict[str, Series]) -> dict[str, Any]:
    queries = {"grid": GridQuery, "changes": ChangeQuery, "compare": compare.Pair}
    return {
        "parameters": {name: TypeAdapter(each).json_schema()["properties"] for name, each in queries.items()},
        "page_size": PAGE_SIZE,
        "table_rows": TABLE_ROWS,
        "columns": [columns_each(shown) for shown in range(len(everything) + 1)],
        "marks": get_args(Mark),
        "version_forms": VERSION_FORMS,
        "operator_aliases": ALIASES,
        "differences": {
            f"{base or ''} {head or ''}": (compare.difference(base, head), compare.group(base, head))
            for base in _MARKS
            for head in _MARKS
        },
        "difference_names": get_args(compare.Difference),
        "group_names": get_args(compare.Group),
        "work": {
            "layers": list(compile_work.WORK_FIELDS),
            "least_change": compile_work.LEAST_CHANGE,
            "moved": MOVED,
            "named": BUGS_NAMED,
        },
        "newest_pair": compare.newest_pair(everything),
    }


def _channels(everything: dict[str, Series]) -> list[dict[str, Any]]:
    """List the channels. A build's `rank` is its version's place among those of all channels."""
    versions = sorted({version_key(build.version) for each in everything.values() for build in each.builds})
    ranks = {version: rank for rank, version in enumerate(versions)}

    def builds(series: Series) -> Iterator[dict[str, Any]]:
        for build in series.builds:
            own = {"version": build.version, "tally": build.tally, "measured": build.is_measured}
            yield own | {"rank": ranks[version_key(build.version)]}

    return [
        {"name": name, "device": each.row.device, "is_nightly": each.is_nightly, "builds": [*builds(each)]}
        for name, each in everything.items()
    ]


def _bugs(session: Session) -> list[dict[str, Any]]:
    """List what a bug is named by, in the order in which a reference finds bugs."""
    query = select(
        BugRow.id, BugRow.title, BugRow.is_tracked, BugRow.meta["upstream"].as_string().label("issue")
    )
    return [row._asdict() for row in session.execute(query.order_by(BugRow.is_tracked.desc(), BugRow.id))]


def _grid(session: Session, everything: dict[str, Series]) -> dict[str, Any]:
    """Describe every bug. Elsewhere in the result, a bug is its place in that list."""
    is_readable = viewer_of(session).readable
    searched = searched_text(session).label("text"), case((is_readable, SummaryRow.operators)).label("ops")
    rows = session.execute(select_bugs(_EVERY_BUG).add_columns(*searched, SummaryRow.listed_on)).all()
    places = {row.id: place for place, row in enumerate(rows)}

    def listed(query: AnySelect) -> list[int]:
        return [
            places[bug]
            for bug in session.scalars(query.with_only_columns(BugRow.id, maintain_column_froms=True))
        ]

    def matches(scope: GridQuery) -> dict[str, list[int]]:
        filters = {"all": scope}
        filters |= {f"status {each}": replace(scope, status=each) for each in STATUS_ORDER}
        filters |= {f"layer {each}": replace(scope, layer=each) for each in get_args(Layer)}
        found = {name: listed(select_bugs(each)) for name, each in filters.items()}
        for name, test in caveat_tests(everything).items():
            found[f"only {name}"] = listed(select_bugs(_EVERY_BUG).where(scope.stands(test)))
        return found

    scopes = {"": _EVERY_BUG}
    scopes |= {f"device {each}": replace(_EVERY_BUG, device=each) for each in DEVICES}
    scopes |= {f"channel {name}": replace(_EVERY_BUG, channel=name) for name in everything}
    orders = {each: replace(_EVERY_BUG, sort=each) for each in get_args(BugSort)}
    orders |= {f"status {name}": replace(_EVERY_BUG, channel=name) for name in everything}
    return {
        "bugs": [
            dict(bug) | {"text": row.text or "", "operators": row.ops or "", "listed_on": row.listed_on or ""}
            for row, bug in zip(rows, summaries(session, rows), strict=True)
        ],
        "labels": catalog_labels(session),
        "matches": {name: matches(scope) for name, scope in scopes.items()},
        "orders": {name: listed(in_order(select_bugs(_EVERY_BUG), each)) for name, each in orders.items()},
    }


def _changes(session: Session) -> list[Change]:
    """List the changes of every bug's present revision, by the date of their builds."""
    wanted = ChangeFilter(include_withdrawn=True, sort="build")
    return [
        as_change(session, row) for row in session.execute(select_changes(session, wanted, of_any_bug=True))
    ]


def _triage(draft: Draft) -> dict[str, Any]:
    """Return the page that previews every list, and all the items of each."""
    start = triage(draft.session, draft.url, None, 1)
    items: dict[str, list[TriageItem]] = defaultdict(list)
    for place, listed in enumerate(start.lists):
        for page in range(1, pager(1, listed.pager.total).last + 1):
            items[listed.name] += triage(draft.session, draft.url, listed.name, page).lists[place].items
    return {"lists": start.lists, "items": items}


def _build(session: Session, channel: str, version: str, build_id: int) -> dict[str, Any]:
    """Return a build's page without its list, and every bug's result with the counts that compare it."""
    view = build_view(session, channel, version, None, 1)
    layers = (getattr(PointRow, name) for name in compile_work.WORK_FIELDS.values())
    query = select(PointRow.bug_id, BugRow.suite, PointRow.work_basis, *layers).join(BugRow)
    points = session.execute(query.where(PointRow.build_id == build_id).order_by(PointRow.bug_id)).all()
    shown = showings(session, [point.bug_id for point in points], [build_id])
    return {
        "view": view.model_dump(exclude={"items"}),
        "surroundings": view.environment and compare.surroundings(view.environment),
        "results": [
            {"bug": bug, "is_test": bool(suite), "basis": basis, "layers": parts}
            | shown[bug, build_id].model_dump(include={"mark", "confirmed", "run"} if suite else _SHOWN)
            for bug, suite, basis, *parts in points
        ],
    }
