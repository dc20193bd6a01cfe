"""Keeps the stored changes, their bisections and the event feed in step with what the runs show."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import NEVER_FAILED, BisectionStage, EventType
from compilewatch_server.alerts import outbox
from compilewatch_server.analysis.bug_analysis import BugAnalysis, ChangeSearch
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.steps import Step
from compilewatch_server.db.models import BisectionRow, ChangeRow, EventRow, now
from compilewatch_server.results.causes import cause_of
from compilewatch_server.store import edits

OPEN: tuple[BisectionStage, ...] = ("builds", "commits")
_CONTRARY = {"fixed": ("failing",), "regressed": ("fixed", *NEVER_FAILED)}
"""By type of change, the statuses that cannot follow it without a further change."""
KEPT_BY_ASSESSMENTS = ("type", "not_run", "releases")
"""The fields of a finding that stay up to date whatever its stage."""


def store_changes(session: Session, analysis: BugAnalysis) -> set[str | None]:
    """Create, move and withdraw a bug's changes to match its analysis. Return the causes touched."""
    query = select(BisectionRow, ChangeRow).join(ChangeRow).where(~BisectionRow.requested)
    rows = session.execute(query.where(ChangeRow.bug_id == analysis.bug.id, ChangeRow.state != "withdrawn"))
    bisections = {change: bisection for bisection, change in rows}
    places = {change: _place(bisection) for change, bisection in bisections.items()}
    for change, bisection in bisections.items():
        if change.revision != analysis.bug.revision or not analysis.is_tracked:
            change.cause = None
            if bisection.stage in OPEN or bisection.retry_at:
                so_far = Finding.model_validate(bisection.finding)
                finding = so_far.ended_at_builds(note="The bug's script was changed or removed.")
                record_finding(session, bisection, finding, "done")
    for channel, history in analysis.histories.items():
        known = [c for c in bisections if (c.channel, c.revision) == (channel, analysis.bug.revision)]
        known.sort(key=lambda change: change.id)
        searches = analysis.searches[channel]
        matches = _identify([each.step for each in searches], known)
        # Only runs can contradict a change, and those of a later release's harness are not read.
        tried = {point.build for point in history.points}
        for change in known:
            if change not in matches and {change.before, change.after} <= tried:
                _withdraw(session, bisections[change])
        earlier = [c for c in bisections if c.channel == channel and c.revision != analysis.bug.revision]
        for change in _belied_by_edit(session, analysis, history, earlier):
            _withdraw(session, bisections[change])
        for each, match in zip(searches, matches, strict=True):
            if match or each.is_a_change:
                bisection = bisections[match] if match else _found(session, analysis, channel, each.step)
                _follow(session, bisection, each)
                change = session.get_one(ChangeRow, bisection.change_id)
                bisections[change] = bisection
                if each.step.is_confirmed and analysis.is_tracked and not change.imported:
                    change.cause = cause_of(channel, each.step)
    causes: set[str | None] = set()
    for change, bisection in bisections.items():
        if (old := places.get(change, (None,))) != _place(bisection):
            causes |= {old[0], change.cause}
            change.cause_id = change.cause_id if change.cause else None
    return causes


def _identify(steps: Sequence[Step], known: Sequence[ChangeRow]) -> list[ChangeRow | None]:
    """Match each step to the stored change that it is. A change's present range outranks its first."""
    found: list[ChangeRow | None] = [None] * len(steps)
    ranges = [(change, change.before, change.after) for change in known]
    ranges += [(change, change.first_before, change.first_after) for change in known]
    for change, low, high in ranges:
        # A fix that turns out to have had a fallback before it stays the fix.
        for index, step in sorted(enumerate(steps), key=lambda s: s[1].after.fallback != change.fallback):
            is_free = found[index] is None and change not in found
            if is_free and step.may_be(change.type, low, high):
                found[index] = change
    return found


def _belied_by_edit(
    session: Session, analysis: BugAnalysis, history: History, earlier: list[ChangeRow]
) -> list[ChangeRow]:
    """List the changes that were an earlier script's last word, if the present script says the opposite.

    The two scripts must disagree on some build. A later change of the present script speaks for itself.
    """
    turns = [change for change in earlier if change.type in edits.COMES_OR_GOES]
    last = max(turns, key=lambda change: (version_key(change.after), change.id), default=None)
    if last is None or history.standing.status not in _CONTRARY[last.type]:
        return []
    since, fails = version_key(last.after), last.type == "fixed"
    if any(
        step.type in edits.COMES_OR_GOES and version_key(step.after.build) > since for step in history.steps
    ):
        return []
    later = (point for point in history.evidence if version_key(point.build) >= since and point.is_confirmed)
    contrary = {point.build for point in later if (point.is_reference if fails else not point.failures)}
    runs = edits.earlier_runs(session, analysis.bug.id, analysis.bug.revision)
    latest = {run.build: run for run in runs if run.channel == last.channel and run.build in contrary}
    if all(bool(run.failure) == fails for run in latest.values()):
        return []
    return [last, *(change for change in turns if edits.repeats(change, last))]


def _place(bisection: BisectionRow) -> tuple[str | None, ...]:
    """Return a change's cause, and then all else that decides with which others it is told."""
    change = bisection.change
    assert change
    return change.cause, change.before, change.after, bisection.stage


def record_finding(
    session: Session,
    bisection: BisectionRow,
    finding: Finding,
    stage: BisectionStage,
    retry_at: datetime | None = None,
) -> None:
    """Update a change's own bisection and those that follow it. When it is done, the change is final."""
    change = bisection.change
    assert change
    for row in (bisection, *_followers(session, change)):
        row.finding, row.stage = finding.model_dump(mode="json"), stage
        row.retry_at = retry_at
        row.ended_at = None if stage in OPEN else row.ended_at or now()
    if stage not in OPEN and change.state == "narrowing":
        change.state = "final"
        _announce(session, change, "final")


def reopen(session: Session, change: ChangeRow) -> None:
    """Announce that a change has moved, or is being narrowed again."""
    change.state = "narrowing"
    _announce(session, change, "narrowed")


def _found(session: Session, analysis: BugAnalysis, channel: str, step: Step) -> BisectionRow:
    place = {"bug_id": analysis.bug.id, "revision": analysis.bug.revision, "channel": channel}
    low, high = step.before.build, step.after.build
    change = ChangeRow(**place, type=step.type, state="narrowing")
    change.first_before, change.first_after, change.imported = low, high, step.after.attempts[0].imported
    _describe(change, step)
    finding = Finding(before=low, after=high).model_dump(mode="json")
    bisection = BisectionRow(
        **place, change=change, requested=False, low=low, high=high, stage="builds", finding=finding
    )
    session.add(bisection)
    _announce(session, change, "found")
    return bisection


def _follow(session: Session, bisection: BisectionRow, found: ChangeSearch) -> None:
    change, step, search = bisection.change, found.step, found.search
    assert change
    found.bisection_id = bisection.id
    has_moved = step.is_confirmed and (change.before, change.after) != (step.before.build, step.after.build)
    if step.is_confirmed:
        _describe(change, step)
    if has_moved or (search.is_open and change.state == "final"):
        reopen(session, change)
    stored = Finding.model_validate(bisection.finding)
    finding = found.finding(change.before, change.after)
    if not (
        has_moved or search.is_open or bisection.stage == "builds" or stored.untested != finding.untested
    ):
        bisection.finding = bisection.finding | finding.model_dump(
            mode="json", include={*KEPT_BY_ASSESSMENTS}
        )
        return
    # Imported history can be served with no worker at hand, so nothing of it waits for one.
    has_commits = found.has_commits and not step.after.shown.imported
    stage: BisectionStage = "builds" if search.is_open else "commits" if has_commits else "done"
    record_finding(session, bisection, finding, stage)


def _describe(change: ChangeRow, step: Step) -> None:
    shown = step.work.shown if step.work else step.telling.shown
    change.before, change.after, change.run_id = step.before.build, step.after.build, shown.id
    change.fallback = step.after.fallback
    if step.work:
        ratio, change.layer = step.work.change
        change.metric, change.ratio = "compile_work", round(ratio, 4)
    else:
        change.kind, change.signature, change.layer = shown.kind, shown.signature, step.telling.layer


def _withdraw(session: Session, bisection: BisectionRow) -> None:
    change = bisection.change
    assert change
    for follower in _followers(session, change):
        follower.change, follower.stage, follower.retry_at = None, "builds", None
    change.state, change.cause = "withdrawn", None
    finding = Finding(
        conclusion="no_change",
        before=change.before,
        after=change.after,
        note="Later runs withdrew the change.",
    )
    record_finding(session, bisection, finding, "done")
    _announce(session, change, "withdrawn")


def _followers(session: Session, change: ChangeRow) -> Sequence[BisectionRow]:
    query = select(BisectionRow).filter_by(change_id=change.id, requested=True)
    return session.scalars(
        query.where(BisectionRow.stage.in_(OPEN) | BisectionRow.retry_at.is_not(None))
    ).all()


def _announce(session: Session, change: ChangeRow, what: EventType) -> None:
    change.updated_at = now()
    event = EventRow(change=change, type=what, state=change.state, before=change.before, after=change.after)
    session.add(event)
    session.flush()
    outbox.record(session, event)
