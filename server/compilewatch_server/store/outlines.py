"""A bug's answer and histories as its page shows them, kept so that a page need not read its runs.

An outline is written with each assessment. One that is missing or out of date is worked out afresh.
"""

import zlib
from collections.abc import Collection, Mapping
from importlib.metadata import version

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata
from compilewatch_server.analysis.answer import Answer, Builds, count_releases, draft_answer, finish_answer
from compilewatch_server.analysis.devices import ByDevice
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.history_items import HistoryItem, history_items
from compilewatch_server.analysis.side_by_side import DeviceRow, side_by_side
from compilewatch_server.analysis.timeline import Timeline, timeline
from compilewatch_server.db.models import BugRow, OutlineRow
from compilewatch_server.store.known_builds import KnownBuilds, known_builds
from compilewatch_server.store.run_cache import histories

TABLE_ROWS = 25
_FORMAT = f"3 {version('compilewatch')}"
"""Raise the number when an outline's shape or wording changes."""


class ChannelOutline(BaseModel):
    timeline: Timeline
    total: int
    """How many builds ran the bug."""
    items: list[HistoryItem]
    """One page of those, newest first."""
    last_failing: str | None


class Outline(BaseModel):
    channels: dict[str, ChannelOutline]
    side_by_side: list[DeviceRow]


def outline_row(
    bug: BugRow, found: Mapping[str, History], builds: Mapping[str, Builds], devices: ByDevice | None = None
) -> OutlineRow:
    """Make the row to store beside an assessment of the bug as it is now."""
    draft = draft_answer(bug.id, bug.bug.meta, found, builds, devices)
    packed = _outline(bug.bug.meta, found, builds, page=1).model_dump_json(exclude_defaults=True).encode()
    releases = sum(count_releases(each.order) for each in builds.values())
    return OutlineRow(
        bug_id=bug.id,
        key=_key(bug, draft, builds, releases),
        answer=draft.model_dump(mode="json"),
        histories=zlib.compress(packed, level=1),
    )


def load_answers(session: Session, bugs: Collection[BugRow]) -> dict[str, Answer]:
    """Load the answers of bugs' present revisions, by id."""
    builds = known_builds(session)
    drafts = _current_drafts(session, bugs, builds)
    for bug in bugs:
        if bug.id not in drafts:
            found = histories(session, bug.id, bug.revision, bug.bug.meta)
            drafts[bug.id] = draft_answer(bug.id, bug.bug.meta, found, builds)
    return {bug_id: finish_answer(draft, builds) for bug_id, draft in drafts.items()}


def load_outline(
    session: Session, bug: BugRow, revision: str, meta: Metadata, page: int
) -> tuple[Answer, Outline]:
    """Load a revision's answer, and its history in each channel up to that channel's newest build."""
    builds = known_builds(session)
    is_stored = (revision, page) == (bug.revision, 1)
    if is_stored and (draft := _current_drafts(session, [bug], builds).get(bug.id)):
        packed = session.scalars(select(OutlineRow.histories).filter_by(bug_id=bug.id)).one()
        outline = Outline.model_validate_json(zlib.decompress(packed))
    else:
        found = histories(session, bug.id, revision, meta)
        draft, outline = draft_answer(bug.id, meta, found, builds), _outline(meta, found, builds, page)
    for name, each in outline.channels.items():
        order = builds[name].order
        each.timeline = each.timeline.extended(order[order.index(each.timeline.builds[-1]) + 1 :])
    return finish_answer(draft, builds), outline


def _current_drafts(
    session: Session, bugs: Collection[BugRow], builds: Mapping[str, KnownBuilds]
) -> dict[str, Answer]:
    by_id, releases = {bug.id: bug for bug in bugs}, sum(each.releases for each in builds.values())
    query = select(OutlineRow.bug_id, OutlineRow.key, OutlineRow.answer).where(OutlineRow.bug_id.in_(by_id))
    return {
        bug_id: draft
        for bug_id, key, stored in session.execute(query.where(OutlineRow.key.startswith(f"{_FORMAT} ")))
        if key == _key(by_id[bug_id], draft := Answer.model_validate(stored), builds, releases)
    }


def _key(bug: BugRow, draft: Answer, builds: Mapping[str, Builds], releases: int) -> str:
    """Sum up what an outline rests on: the bug, its runs, every release, and the builds up to its last."""
    places = (builds[each.channel].order.index(each.latest) for each in draft.channels)
    described = zlib.crc32(bug.script.encode())
    return " ".join(map(str, (_FORMAT, described, bug.input_version, releases, *places)))


def _outline(
    meta: Metadata, found: Mapping[str, History], builds: Mapping[str, Builds], page: int
) -> Outline:
    channels = {}
    for name, history in found.items():
        newest_first = history.points[::-1]
        start = TABLE_ROWS * min(page - 1, (len(newest_first) - 1) // TABLE_ROWS)
        shown = History(newest_first[start : start + TABLE_ROWS], steps=history.steps)
        channels[name] = ChannelOutline(
            timeline=timeline(history, builds[name].order, meta),
            total=len(newest_first),
            items=history_items({name: shown}),
            last_failing=next((point.build for point in newest_first if point.is_reference), None),
        )
    return Outline(channels=channels, side_by_side=side_by_side(found, builds))
