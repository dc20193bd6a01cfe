"""One bug's history, what it says about a version, and the runs in it."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.assessment import History
from compilewatch_server.analysis.inference import point_for
from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.versions import parse_version, pick_version, version_key
from compilewatch_server.db.models import BuildRow, ChannelRow, RunRow
from compilewatch_server.store import logs
from compilewatch_server.store.run_cache import histories
from compilewatch_server.web.queries.bugs import at_revision, bug_row
from compilewatch_server.web.queries.builds import check_channel
from compilewatch_server.web.queries.paging import Paging
from compilewatch_server.web.schemas.base import Page
from compilewatch_server.web.schemas.history import HistoryItem, Run, VersionStatus


def load_histories(session: Session, bug_id: str, revision: str | None = None) -> dict[str, History]:
    """Assess a bug's history in each channel. This reads all its runs, so a page calls it once."""
    row = bug_row(session, bug_id)
    return histories(session, bug_id, revision or row.revision, at_revision(session, row, revision)[0])


def history_items(found: Mapping[str, History], channel: str | None = None) -> list[HistoryItem]:
    """List the builds of histories, by channel and then oldest first."""
    return [
        _history_item(name, point, changes.get(point.build))
        for name, series in sorted(found.items())
        if not channel or channel == name
        for changes in [{step.after.build: step.type for step in series.steps if step.is_confirmed}]
        for point in series.points
    ]


def history_list(
    session: Session, bug_id: str, paging: Paging, channel: str | None = None, revision: str | None = None
) -> Page[HistoryItem]:
    check_channel(session, channel)
    items = history_items(load_histories(session, bug_id, revision), channel)
    return paging.page(items, lambda item: (version_key(item.build), item.channel))


def version_status(session: Session, bug_id: str, torch: str, device: Device) -> VersionStatus:
    names = session.scalars(select(ChannelRow.name).filter_by(device=device)).all()
    known = session.connection().scalars(select(BuildRow.version).where(BuildRow.channel.in_(names))).all()
    version = pick_version(torch, known) or str(parse_version(torch))
    series = [found for name, found in load_histories(session, bug_id).items() if name in names]
    basis, point = point_for(parse_version(version), series)
    finding = _finding(point) if point else {}
    return VersionStatus(bug=bug_id, torch=version, device=device, basis=basis, **finding)


def load_run(session: Session, run_id: str) -> Run:
    row = session.get(RunRow, run_id)
    if row is None:
        raise NotFound(f"there is no run {run_id}")
    linked = {
        "bug": row.bug_id,
        "channel": row.build.channel,
        "build": row.build.version,
        "environment": row.environment.facts,
        "log": logs.read(session, row.log_id),
    }
    return Run(**linked, **{name: getattr(row, name) for name in Run.model_fields.keys() - linked})


def _finding(point: Point) -> dict[str, Any]:
    return {
        "verdict": point.verdict,
        "kind": point.shown.kind,
        "signature": point.shown.signature,
        "is_reference": point.is_reference,
        "fallback": point.fallback,
        "confirmed": point.is_confirmed,
    }


def _history_item(channel: str, point: Point, change: str | None) -> HistoryItem:
    timed = point.timed
    return HistoryItem(
        **_finding(point),
        channel=channel,
        build=point.build,
        reason=point.shown.reason,
        layer=point.layer,
        change=change,
        attempts=len(point.counted),
        failure_rate=point.failures / len(point.counted) if point.has_evidence else None,
        imported=point.shown.imported,
        hardware=timed.hardware,
        timings=timed.timings,
        run=point.shown.id,
        runs=[attempt.id for attempt in point.attempts],
    )
