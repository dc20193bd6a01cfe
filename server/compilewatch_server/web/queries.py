"""Builds what the API and the pages show."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from packaging.version import Version
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata, parse_bug
from compilewatch_common.errors import NotFound
from compilewatch_common.vocabulary import Device, Kind, Layer, Status
from compilewatch_server import activity, logs
from compilewatch_server.history.assessment import History
from compilewatch_server.history.inference import point_for
from compilewatch_server.history.loading import histories
from compilewatch_server.history.points import Point
from compilewatch_server.models import (
    BugRow,
    BuildRow,
    CandidateRow,
    ChannelRow,
    RevisionRow,
    RunRow,
    StandingRow,
    UpstreamRow,
)
from compilewatch_server.service import Service
from compilewatch_server.versions import parse_version, pick_version
from compilewatch_server.web import schemas


@dataclass
class BugFilter:
    q: str | None = None
    status: Status | None = None
    channel: str | None = None
    label: str | None = None
    kind: Kind | None = None
    layer: Layer | None = None
    include_removed: bool = False

    def admits(self, bug: schemas.BugSummary) -> bool:
        standings = [s for name, s in bug.standing.items() if self.channel in (None, name)]
        text = f"{bug.id} {bug.title} {bug.upstream}".casefold()
        return (
            all(word in text for word in (self.q or "").casefold().split())
            and (bug.in_catalog or self.include_removed)
            and (self.channel is None or bool(standings))
            and (self.status is None or any(standing.status == self.status for standing in standings))
            and (self.layer is None or any(standing.layer == self.layer for standing in standings))
            and self.label in (None, *bug.labels)
            and self.kind in (None, bug.reported_kind)
        )


def bugs(session: Session, wanted: BugFilter) -> list[schemas.BugSummary]:
    rows = session.scalars(select(BugRow).order_by(BugRow.id))
    states = {row.reference: row.state for row in session.scalars(select(UpstreamRow))}
    channels = _channels(session)
    standings: dict[str, list[StandingRow]] = {}
    for stored in session.scalars(select(StandingRow)):
        standings.setdefault(stored.bug_id, []).append(stored)
    summaries = (
        _summary(row, standings.get(row.id, []), channels, states.get(row.meta.get("upstream", "")))
        for row in rows
    )
    return list(filter(wanted.admits, summaries))


def bug(session: Session, bug_id: str, revision: str | None = None) -> schemas.BugDetail:
    row = _bug_row(session, bug_id)
    upstream = session.get(UpstreamRow, row.meta.get("upstream", ""))
    revisions = select(RevisionRow.revision).filter_by(bug_id=bug_id).order_by(RevisionRow.created_at)
    return schemas.BugDetail(
        **dict(
            _summary(
                row,
                list(session.scalars(select(StandingRow).filter_by(bug_id=bug_id))),
                _channels(session),
                upstream.state if upstream else None,
            )
        ),
        **row.bug.meta.model_dump(include={"reported_version", "reported_error", "workaround"}),
        revision=row.revision,
        revisions=list(session.scalars(revisions)),
        script=_revision(session, row, revision)[1],
    )


def history(
    session: Session, bug_id: str, channel: str | None = None, revision: str | None = None
) -> list[schemas.HistoryItem]:
    found = _histories(session, bug_id, revision)
    if channel is not None and session.get(ChannelRow, channel) is None:
        raise NotFound(f"there is no channel {channel}")
    return [
        _history_item(name, point, changes.get(point.build))
        for name, series in sorted(found.items())
        if channel in (None, name)
        for changes in [{step.after.build: step.type for step in series.steps if step.is_confirmed}]
        for point in series.points
    ]


def version_status(session: Session, bug_id: str, torch: str, device: Device) -> schemas.VersionStatus:
    names = [channel.name for channel in _channels(session) if channel.device == device]
    series = [found for name, found in _histories(session, bug_id, None).items() if name in names]
    known = session.scalars(select(BuildRow.version).where(BuildRow.channel.in_(names)))
    version = pick_version(torch, known) or str(parse_version(torch))
    basis, point = point_for(Version(version), series)
    finding = _finding(point) if point else {}
    return schemas.VersionStatus(bug=bug_id, torch=version, device=device, basis=basis, **finding)


def builds(session: Session, channel: str | None) -> list[schemas.Build]:
    query = select(BuildRow).filter_by(channel=channel) if channel else select(BuildRow)
    return [
        schemas.Build(
            **{name: getattr(row, name) for name in schemas.Build.model_fields.keys() - {"wheels"}},
            # Names alone: a private index's addresses can carry its password.
            wheels=[unquote(wheel["filename"]) for wheel in row.wheels],
        )
        for row in session.scalars(query)
    ]


def run(session: Session, run_id: str) -> schemas.Run:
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
    return schemas.Run(
        **linked, **{name: getattr(row, name) for name in schemas.Run.model_fields.keys() - linked}
    )


def overview(session: Session, service: Service) -> schemas.Overview:
    versions: dict[str, list[str]] = {}
    for name, version in session.execute(select(BuildRow.channel, BuildRow.version)):
        versions.setdefault(name, []).append(version)
    return schemas.Overview(
        activity="; ".join(row.activity for row in activity.live_workers(session) if row.activity),
        remaining=activity.remaining(session),
        channels=[
            schemas.Channel(
                **{
                    name: getattr(row, name)
                    for name in ("name", "device", "polled_at", "reached_at", "problem")
                },
                builds=len(versions.get(row.name, [])),
                newest=max(versions.get(row.name, []), key=Version, default=None),
            )
            for row in _channels(session)
        ],
        catalog_problems=[problem.brief for problem in service.catalog.problems],
    )


def candidates(session: Session, state: str) -> list[schemas.Candidate]:
    rows = session.scalars(select(CandidateRow).filter_by(state=state).order_by(CandidateRow.id))
    return [schemas.Candidate.model_validate(row) for row in rows]


def _channels(session: Session) -> list[ChannelRow]:
    return list(session.scalars(select(ChannelRow).order_by(ChannelRow.name)))


def _bug_row(session: Session, bug_id: str) -> BugRow:
    row = session.get(BugRow, bug_id)
    if row is None:
        raise NotFound(f"there is no bug {bug_id}")
    return row


def _revision(session: Session, row: BugRow, revision: str | None) -> tuple[Metadata, str]:
    if revision in (None, row.revision):
        return row.bug.meta, row.script
    earlier = session.get(RevisionRow, (row.id, revision))
    if earlier is None:
        raise NotFound(f"{row.id} has no revision {revision}")
    return parse_bug(row.id, earlier.script, row.id).meta, earlier.script


def _histories(session: Session, bug_id: str, revision: str | None) -> dict[str, History]:
    row = _bug_row(session, bug_id)
    return histories(session, bug_id, revision or row.revision, _revision(session, row, revision)[0])


def _summary(
    row: BugRow, standings: list[StandingRow], channels: list[ChannelRow], synced_state: str | None
) -> schemas.BugSummary:
    meta = row.bug.meta
    standing = {channel.name: schemas.Standing() for channel in channels if channel.device in meta.devices}
    standing |= {stored.channel: schemas.Standing.model_validate(stored) for stored in standings}
    has_failed = any(each.status in ("failing", "fixed", "flaky") for each in standing.values())
    return schemas.BugSummary(
        id=row.id,
        title=row.title,
        status={name: each.status for name, each in standing.items()},
        standing=standing,
        upstream_state=synced_state or meta.upstream_state,
        unverified=meta.unverified and not has_failed,
        in_catalog=row.in_catalog,
        **meta.model_dump(include={"upstream", "labels", "devices", "reported_kind"}),
    )


def _finding(point: Point) -> dict[str, Any]:
    return {
        "verdict": point.verdict,
        "kind": point.shown.kind,
        "signature": point.shown.signature,
        "is_reference": point.is_reference,
        "fallback": point.fallback,
        "confirmed": point.is_confirmed,
    }


def _history_item(channel: str, point: Point, change: str | None) -> schemas.HistoryItem:
    timed = point.timed
    return schemas.HistoryItem(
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
