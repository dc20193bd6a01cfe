"""The runs that get a page and keep their log. A site has room for only so many."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_server.dashboard.pages.builds import show_run
from compilewatch_server.dashboard.queries.history import load_run
from compilewatch_server.db.models import BugRow, LogRow, PointRow, RunRow
from compilewatch_server.operations.retention import shown_runs
from compilewatch_server.publishing.draft import Draft
from compilewatch_server.store.privacy import viewer_of

MOST_RUNS = 20_000
"""Each is two files, and GitHub Pages must unpack a site in ten minutes."""
_LOGS_BYTES = 25_000_000
"""For the logs in the export, compressed."""
_AT_ONCE = 200


class WantedRuns(NamedTuple):
    """Ids, in the order in which they get room."""

    evidence: list[str]
    """The runs behind each status and change. Passes come last, since their logs say least."""
    others: list[str]
    """Newest first."""


def wanted_runs(session: Session) -> WantedRuns:
    """Choose the runs that get a page if there is room."""
    query = select(RunRow.id, func.coalesce(func.length(LogRow.content), 0))
    query = query.outerjoin(LogRow, LogRow.id == RunRow.log_id)
    query = query.where(RunRow.bug_id.in_(select(BugRow.id).where(viewer_of(session).readable)))
    query, newest_first = query.limit(MOST_RUNS), (RunRow.finished_at.desc(), RunRow.id)
    shown = query.where(RunRow.id.in_(shown_runs())).order_by(RunRow.verdict == "pass", *newest_first)
    evidence = session.execute(shown).all()
    sizes: dict[str, int] = {}
    total = 0
    for run, size in chain(evidence, session.execute(query.order_by(*newest_first))):
        if run not in sizes and len(sizes) < MOST_RUNS and total + size <= _LOGS_BYTES:
            sizes[run], total = size, total + size
    firsts = {run for run, _ in evidence}
    return WantedRuns([run for run in sizes if run in firsts], [run for run in sizes if run not in firsts])


def add_runs(draft: Draft, ids: list[str], most_bytes: int) -> Iterator[str]:
    """Write runs' pages and JSON until the site has grown to `most_bytes`, and yield the id of each."""
    session = draft.session
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        held = _rows_behind(session, some)
        for run_id in some:
            if draft.files.size >= most_bytes:
                return
            run, path = load_run(session, run_id), f"/runs/{run_id}"
            draft.add_page(path, show_run(draft.request(path), session, draft.url, run))
            draft.add_answer(path, run)
            yield run_id
        del held


def _rows_behind(session: Session, ids: Iterable[str]) -> list[object]:
    """Load runs with their points and logs. While they are held, the session asks for none of them again."""
    same = (PointRow.bug_id == RunRow.bug_id) & (PointRow.build_id == RunRow.build_id)
    query = select(RunRow, PointRow, LogRow).outerjoin_from(RunRow, PointRow, same)
    return [*session.execute(query.outerjoin(LogRow, LogRow.id == RunRow.log_id).where(RunRow.id.in_(ids)))]
