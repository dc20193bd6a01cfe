"""Everything that is wrong now and needs an operator, in one list. Pages and alerts share it."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session, defer

from compilewatch_common.outcomes import Outcome
from compilewatch_common.versions import version_key
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, ChannelRow, ProblemRow, now
from compilewatch_server.db.models.changes import RANK_AGAIN
from compilewatch_server.store.freshness import load_series
from compilewatch_server.store.privacy import WITHHELD, viewer_of

SANDBOX, FLEET, LOOP = "sandbox", "fleet", "loop"
_RECENT = timedelta(days=2)
"""A troubled build is tried again daily. One that has not been for this long is no longer wanted."""
_OF_A_BUILD = {
    "blind": "compilewatch cannot see what torch.compile does on {}, so its runs do not count",
    "broken": "PyTorch is broken in {}",
    "unsupported": "The GPU or its driver cannot run {}",
}
_SAID_ALREADY = "compilewatch cannot see this build: "


class Problem(BaseModel):
    kind: str = Field(
        description="`blind`, `broken`, `unsupported`, `channel`, `assessment`, `commit_search`, `catalog`, "
        "or another that a later release adds."
    )
    subject: str = Field(description="With `kind`, it tells this problem from every other.")
    text: str = Field(description="What is wrong, with its whole cause.")
    since: datetime | None = None
    channel: str | None = None
    build: str | None = None
    bug: str | None = None
    is_latest: bool = Field(False, description="For a build: no later one in its channel has given a result.")


def report(session: Session, kind: str, subject: str, text: str, detail: str | None = None) -> None:
    """Record a problem until it is cleared. `text` is a sentence for anyone to read: no path or secret.

    `detail` goes on from there, for those who may read the details of the suite `subject`.
    """
    session.merge(ProblemRow(kind=kind, subject=subject, cause=text, detail=detail))


def worded(session: Session, row: ProblemRow) -> str:
    """Return as much of a recorded problem as the session's viewer may read."""
    if not row.detail:
        return row.cause
    if viewer_of(session).may_read(row.subject):
        return f"{row.cause}: {row.detail}"
    return f"{row.cause}. The cause is {WITHHELD}"


def note_sandbox(session: Session, outcomes: Mapping[str, Outcome]) -> None:
    """Record which bugs wait for a worker with a whole sandbox, and forget those that have been run."""
    ran = {bug for bug, outcome in outcomes.items() if outcome.verdict != "infra"}
    session.execute(delete(ProblemRow).filter_by(kind=SANDBOX).where(ProblemRow.subject.in_(ran)))
    for bug, outcome in outcomes.items():
        if outcome.trouble == "sandbox":
            report(session, SANDBOX, bug, outcome.reason)


def clear(session: Session, kind: str, subject: str | None = None) -> None:
    """Forget one recorded problem, or all of a kind."""
    query = delete(ProblemRow).filter_by(kind=kind)
    session.execute(query if subject is None else query.filter_by(subject=subject))


def replace_all(session: Session, kind: str, texts: Mapping[str, str]) -> None:
    """Make these, by subject, the only recorded problems of a kind."""
    session.execute(delete(ProblemRow).filter_by(kind=kind).where(ProblemRow.subject.not_in(texts)))
    for subject, text in texts.items():
        report(session, kind, subject, text)


def standing(session: Session) -> list[Problem]:
    """List every problem that still applies, those of builds first."""
    found = list(_of_builds(session))
    unreachable = select(ChannelRow).where(ChannelRow.problem.is_not(None)).order_by(ChannelRow.name)
    for row in session.scalars(unreachable):
        text = f"{row.name} is unreachable: {row.problem}"
        found.append(
            Problem(kind="channel", subject=row.name, text=text, since=row.reached_at, channel=row.name)
        )
    failed = select(BugRow.id, BugRow.problem).where(BugRow.problem.is_not(None)).order_by(BugRow.id)
    for bug, cause in session.execute(failed):
        text = f"{bug} could not be assessed, so its status may be out of date and it is not run: {cause}"
        found.append(Problem(kind="assessment", subject=bug, text=text, bug=bug))
    found += _of_commit_searches(session)
    found += _of_the_sandbox(session)
    recorded = (
        select(ProblemRow).where(ProblemRow.kind != SANDBOX).order_by(ProblemRow.kind, ProblemRow.subject)
    )
    return found + [
        Problem(kind=row.kind, subject=row.subject, text=worded(session, row), since=row.since)
        for row in session.scalars(recorded)
    ]


def _of_the_sandbox(session: Session) -> Iterator[Problem]:
    waiting = select(ProblemRow.cause, func.count(), func.min(ProblemRow.since)).filter_by(kind=SANDBOX)
    waiting = waiting.join(BugRow, BugRow.id == ProblemRow.subject).where(BugRow.is_tracked)
    for cause, count, since in session.execute(waiting.group_by(ProblemRow.cause).order_by(ProblemRow.cause)):
        text = (
            f"{'A script waits' if count == 1 else f'{count} scripts wait'} to be run. A worker says: {cause}"
        )
        yield Problem(kind=SANDBOX, subject=cause, text=text, since=since)


def _of_builds(session: Session) -> Iterator[Problem]:
    troubled = BuildRow.trouble.is_not(None) | BuildRow.build_error.is_not(None)
    rows = session.scalars(
        select(BuildRow).options(defer(BuildRow.wheels)).where(troubled, BuildRow.listed)
    ).all()
    if not rows:
        return
    measured = {
        name: each.measured[-1].version for name, each in load_series(session).items() if each.measured
    }
    for row in sorted(rows, key=lambda row: version_key(row.version), reverse=True):
        is_latest = version_key(measured.get(row.channel, row.version)) <= version_key(row.version)
        # Nothing is left to do about a broken nightly once a later one works.
        if is_latest or (row.trouble and row.troubled_at and now() - row.troubled_at < _RECENT):
            kind, place = row.trouble or "broken", f"{row.channel} {row.version}"
            cause = (row.trouble_reason or row.build_error or "").removeprefix(_SAID_ALREADY)
            text = f"{_OF_A_BUILD[kind].format(place)}: {cause}"
            where = {"channel": row.channel, "build": row.version, "is_latest": is_latest}
            yield Problem(kind=kind, subject=place, text=text, since=row.first_seen_at, **where)


def _of_commit_searches(session: Session) -> Iterator[Problem]:
    # Only for a subquery does SQLite use the index, and not read every bisection.
    waiting = select(BisectionRow.id).where(BisectionRow.retry_at > RANK_AGAIN).correlate(None)
    query = select(BisectionRow).where(BisectionRow.id.in_(waiting), ~BisectionRow.requested)
    by_cause: dict[str, list[BisectionRow]] = {}
    for row in session.scalars(query.order_by(BisectionRow.id)):
        by_cause.setdefault(row.finding["note"], []).append(row)
    for note, rows in by_cause.items():
        count = "A search for a commit waits" if len(rows) == 1 else f"{len(rows)} searches for a commit wait"
        text = f"{count} to be resumed. {note}"
        yield Problem(kind="commit_search", subject=str(rows[0].id), text=text, since=rows[0].ended_at)
