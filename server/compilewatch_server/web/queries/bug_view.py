"""Everything on a bug's page, from one read of its runs."""

from urllib.parse import quote

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from compilewatch_server.alerts.content import reproduce
from compilewatch_server.analysis.assessment import History
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.store.freshness import Series, load_series
from compilewatch_server.store.run_cache import histories
from compilewatch_server.web.queries.answer import Answer, answer
from compilewatch_server.web.queries.bugs import at_revision, bug_row, load_bug
from compilewatch_server.web.queries.builds import Activity, work
from compilewatch_server.web.queries.changes import BisectionFilter, ChangeFilter, bisection_list, change_list
from compilewatch_server.web.queries.history import history_items
from compilewatch_server.web.queries.paging import Pager, Paging, pager
from compilewatch_server.web.queries.timeline import Timeline, timeline
from compilewatch_server.web.schemas.bugs import BugDetail, Standing
from compilewatch_server.web.schemas.changes import Bisection, Change
from compilewatch_server.web.schemas.history import HistoryItem

_TABLE_ROWS = 25
_MOST_CHANGES = 30
_MOST_REQUESTS = 10


class ChannelHistory(BaseModel):
    channel: str
    standing: Standing
    timeline: Timeline
    pager: Pager
    items: list[HistoryItem] = Field(description="One page of its builds in full, newest first.")


class BugView(BaseModel):
    bug: BugDetail
    revision: str = Field(description="The one shown. Only the present one has changes and bisections.")
    answer: Answer
    histories: list[ChannelHistory]
    changes: list[Change] = Field(description=f"The {_MOST_CHANGES} found last, newest build first.")
    requested: list[Bisection] = Field(description="The latest bisections that someone asked for.")
    command: str = Field(description="Reproduces it on the newest build that showed it.")
    badge: str = Field(description="Markdown.")
    work: Activity


def bug_view(session: Session, site: str, bug_id: str, revision: str = "", page: int = 1) -> BugView:
    row, bug = bug_row(session, bug_id), load_bug(session, bug_id, revision)
    revision, meta = revision or row.revision, at_revision(session, row, revision)[0]
    found, everything = histories(session, bug_id, revision, meta), load_series(session)
    told = answer(bug_id, meta, found, everything)
    changes, requested = _differences(session, bug_id) if revision == row.revision else ([], [])
    failing = [(p.build, name) for name, history in found.items() for p in history.points if p.is_reference]
    version, channel = max(failing, key=lambda each: version_key(each[0]), default=(None, None))
    device = everything[channel].row.device if channel else meta.devices[0]
    name = quote(bug_id)
    return BugView(
        bug=bug,
        revision=revision,
        answer=told,
        histories=[_history(everything[each.channel], found[each.channel], page) for each in told.channels],
        changes=changes,
        requested=requested,
        command=reproduce(site, bug_id, revision, version or meta.reported_version or "VERSION", device),
        badge=f"[![torch.compile bug {name}]({site}/api/v1/bugs/{name}/badge.svg)]({site}/bugs/{name})",
        work=work(session),
    )


def _history(series: Series, history: History, page: int) -> ChannelHistory:
    name, paging = series.row.name, pager(page, len(history.points), _TABLE_ROWS)
    shown = History(paging.of(history.points[::-1]), steps=history.steps)
    return ChannelHistory(
        channel=name,
        standing=Standing.model_validate(history.standing._asdict()),
        timeline=timeline(history, [build.version for build in series.builds]),
        pager=paging,
        items=history_items({name: shown}),
    )


def _differences(session: Session, bug_id: str) -> tuple[list[Change], list[Bisection]]:
    changes = change_list(
        session, ChangeFilter(bug=bug_id, order="newest"), Paging(limit=_MOST_CHANGES)
    ).items
    changes.sort(key=lambda change: version_key(change.after), reverse=True)
    asked = BisectionFilter(bug=bug_id, requested=True, order="newest")
    return changes, bisection_list(session, asked, Paging(limit=_MOST_REQUESTS)).items
