"""Bisections that someone asks for. Each has its two ends run, and then follows the change between them."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError, Conflict, NotFound
from compilewatch_common.versions import pick_version, read_version, version_key
from compilewatch_server.analysis.bug_analysis import Asked, BugAnalysis, ChangeSearch
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, ChannelRow, now
from compilewatch_server.results.changes import OPEN
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.references import get_bug


def request(session: Session, bug_id: str, good: str, bad: str, channel: str | None = None) -> BisectionRow:
    """Start a bisection between two versions in either order, or return the same one if it is under way."""
    bug = get_bug(session, bug_id)
    bug_id = bug.id
    if not bug.is_tracked:
        raise Conflict(f"{bug_id} is not in the catalog, so it is never run")
    name, ends = _ends(session, bug, good, bad, channel)
    low, high = sorted(ends, key=version_key)
    if low == high:
        raise CompilewatchError(f"good and bad are both {low}")
    place = {"bug_id": bug_id, "revision": bug.revision, "channel": name, "low": low, "high": high}
    query = select(BisectionRow).filter_by(**place, requested=True).where(BisectionRow.stage.in_(OPEN))
    if row := session.scalars(query).first():
        return row
    finding = Finding(before=low, after=high).model_dump(mode="json")
    row = BisectionRow(**place, requested=True, stage="builds", finding=finding)
    session.add(row)
    session.flush()
    builds = session.execute(select(BuildRow.id, BuildRow.version).filter_by(channel=name))
    inside = [key for key, each in builds if version_key(low) <= version_key(each) <= version_key(high)]
    session.execute(update(BuildRow).where(BuildRow.id.in_(inside)).values(retry_from=row.started_at))
    mark_for_assessment(session, [bug_id])
    return row


def cancel(session: Session, bisection_id: int) -> None:
    row = session.get(BisectionRow, bisection_id)
    if row is None:
        raise NotFound(f"there is no bisection {bisection_id}")
    if not row.requested or row.stage == "done":
        raise Conflict("only a bisection that was asked for, and has not ended, can be cancelled")
    row.stage, row.ended_at = "cancelled", row.ended_at or now()
    mark_for_assessment(session, [row.bug_id])


def standing_requests(session: Session, bug: BugRow) -> list[Asked]:
    return [
        Asked(row.id, row.channel, row.low, row.high, row.started_at)
        for row in _open(session, bug.id)
        if bug.is_tracked and row.revision == bug.revision
    ]


def store_answers(session: Session, analysis: BugAnalysis) -> None:
    answers = {asked.id: asked.answer for asked in analysis.asked}
    notes = {asked.id: asked.note for asked in analysis.asked}
    for row in _open(session, analysis.bug.id):
        answer = answers.get(row.id)
        if row.revision != analysis.bug.revision or not analysis.is_tracked:
            row.stage = "cancelled"
        elif isinstance(answer, ChangeSearch):
            if answer.bisection_id:
                own = session.get_one(BisectionRow, answer.bisection_id)
                row.change_id, row.stage, row.finding = own.change_id, own.stage, own.finding
                is_only_listed = own.stage == "done" and Finding.model_validate(own.finding).is_only_listed
                if own.retry_at or is_only_listed:  # Whoever asks may have mended what stopped it.
                    own.retry_at, row.stage = now(), "commits"
        elif answer:
            finding = Finding(conclusion=answer, before=row.low, after=row.high, note=notes[row.id])
            row.stage, row.finding = "done", finding.model_dump(mode="json")
        row.ended_at = None if row.stage in OPEN else now()


def _open(session: Session, bug_id: str) -> list[BisectionRow]:
    query = select(BisectionRow).filter_by(bug_id=bug_id, requested=True)
    return list(session.scalars(query.where(BisectionRow.stage.in_(OPEN))))


def _ends(session: Session, bug: BugRow, good: str, bad: str, wanted: str | None) -> tuple[str, list[str]]:
    meta = bug.bug.meta
    channels = select(ChannelRow.name).where(ChannelRow.device.in_(meta.runs_on))
    channels = channels.order_by(ChannelRow.device.not_in(meta.devices), "device", "name")
    names = [name for name in session.scalars(channels) if wanted in (None, name)]
    if wanted and not names:
        raise NotFound(f"there is no channel {wanted} for this bug's devices")
    for name in names:
        rows = session.execute(select(BuildRow.version, BuildRow.index).filter_by(channel=name))
        versions = [version for version, index in rows if index]
        ends = list(filter(None, (pick_version(good, versions), pick_version(bad, versions))))
        if len(ends) == 2:
            return name, ends
    where = f"{wanted} does not offer" if wanted else "no channel offers"
    raise CompilewatchError(
        f"{where} both torch {read_version(good)} and torch {read_version(bad)} to install"
    )
