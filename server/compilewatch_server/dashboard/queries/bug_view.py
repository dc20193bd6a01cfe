"""Everything on a bug's page."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Device, Way
from compilewatch_server.alerts.content import reproduce
from compilewatch_server.analysis.answer import Answer, ChannelAnswer
from compilewatch_server.analysis.history_items import HistoryItem
from compilewatch_server.analysis.side_by_side import MOST_OF_A_SORT, DeviceRow
from compilewatch_server.analysis.timeline import Timeline
from compilewatch_server.bisection.queries import BisectionFilter, bisection_list
from compilewatch_server.bisection.schemas import Bisection, Change
from compilewatch_server.dashboard.queries.bugs import BugDetail, Standing, at_revision, load_bug
from compilewatch_server.dashboard.queries.changes import ChangeFilter, change_list
from compilewatch_server.db.models import RunRow
from compilewatch_server.explanations.queries import load_cause
from compilewatch_server.explanations.schemas import Cause
from compilewatch_server.store.activity import Activity, work
from compilewatch_server.store.outlines import TABLE_ROWS, ChannelOutline, Outline, load_outline
from compilewatch_server.store.references import get_bug
from compilewatch_server.variants.queries import load_variants
from compilewatch_server.variants.schemas import Variants
from compilewatch_server.web.paging import Pager, Paging, pager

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
    side_by_side: list[DeviceRow] = Field(
        description=f"The {MOST_OF_A_SORT} newest releases and nightlies that ran on both devices."
    )
    histories: list[ChannelHistory]
    changes: list[Change] = Field(description=f"The {_MOST_CHANGES} found last, newest build first.")
    requested: list[Bisection] = Field(description="The latest bisections that someone asked for.")
    command: str = Field(description="Reproduces it on the newest build that showed it.")
    way: Way | None = Field(description="The way of compiling in which it failed on that build.")
    cause: Cause | None
    variants: Variants | None = Field(description="Given while the bug is fixed, if it was varied since.")
    parent: str | None = Field(description="The bug of which it is a variant.")
    badge: str = Field(description="Markdown.")
    work: Activity


class _Sighting(NamedTuple):
    version: str
    device: Device
    run: str | None


def bug_view(session: Session, site: str, bug_id: str, revision: str = "", page: int = 1) -> BugView:
    row = get_bug(session, bug_id)
    bug, meta = load_bug(session, row.id, revision), at_revision(session, row, revision)[0]
    revision = revision or row.revision
    answer, outline = load_outline(session, row, revision, meta, page)
    changes, requested = _differences(session, row.id) if revision == row.revision else ([], [])
    reported = _Sighting(meta.reported_version or "latest", meta.home_device, None)
    version, device, run = max(
        _sightings(answer, outline),
        key=lambda each: (each.device in meta.devices, version_key(each.version)),
        default=reported,
    )
    name = quote(row.id)
    return BugView(
        bug=bug,
        revision=revision,
        answer=answer,
        side_by_side=outline.side_by_side,
        histories=[_history(c, outline.channels[c.channel], page, bug.withheld) for c in answer.channels],
        changes=changes,
        requested=requested,
        command=reproduce(
            site, row.id, revision, version, device, bool(meta.files), meta.test if meta.suite else None
        ),
        way=session.scalar(select(RunRow.way).filter_by(id=run)) if run else None,
        cause=None if bug.withheld else load_cause(session, row.id, revision),
        variants=_variants(session, bug) if revision == row.revision else None,
        parent=meta.parent,
        badge=f"[![torch.compile bug {name}]({site}/api/v1/bugs/{name}/badge.svg)]({site}/bugs/{name})",
        work=work(session),
    )


def _sightings(answer: Answer, outline: Outline) -> Iterator[_Sighting]:
    """Yield the last build that showed the bug, for each channel that has one."""
    for each in answer.channels:
        own = outline.channels[each.channel]
        line, build = own.timeline, own.last_failing
        if build:
            yield _Sighting(build, each.device, line.runs[line.builds.index(build)])


def _history(answer: ChannelAnswer, outline: ChannelOutline, page: int, withheld: bool) -> ChannelHistory:
    timeline, items = outline.timeline, outline.items
    if withheld:
        timeline, items = timeline.without_details(), [item.without_details() for item in items]
    return ChannelHistory(
        channel=answer.channel,
        standing=Standing.model_validate(answer),
        timeline=timeline,
        pager=pager(page, outline.total, TABLE_ROWS),
        items=items,
    )


def _differences(session: Session, bug_id: str) -> tuple[list[Change], list[Bisection]]:
    changes = change_list(
        session, ChangeFilter(bug=bug_id, order="newest"), Paging(limit=_MOST_CHANGES)
    ).items
    changes.sort(key=lambda change: version_key(change.after), reverse=True)
    asked = BisectionFilter(bug=bug_id, requested=True, order="newest")
    return changes, bisection_list(session, asked, Paging(limit=_MOST_REQUESTS)).items


def _variants(session: Session, bug: BugDetail) -> Variants | None:
    fixes = [
        version_key(each.since) for each in bug.standing.values() if each.status == "fixed" and each.since
    ]
    found = load_variants(session, bug.id) if fixes and not bug.withheld else None
    return found if found and found.verdict == "pass" and version_key(found.build) >= min(fixes) else None
