"""What was known of a bug before its script was edited. Each revision has a history of its own."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.signatures import Failure
from compilewatch_common.versions import version_key
from compilewatch_server.db.models import BuildRow, ChangeRow, RunRow

COMES_OR_GOES = ("fixed", "regressed")
"""The types of change that say whether a bug is there."""


class EarlierRun(NamedTuple):
    channel: str
    build: str
    failure: Failure | None
    """None for a pass."""
    finished_at: datetime


def earlier_runs(session: Session, bug_id: str, revision: str) -> list[EarlierRun]:
    """List the passes and failures of a bug's other revisions, in the order in which they were run."""
    query = (
        select(BuildRow.channel, BuildRow.version, RunRow.kind, RunRow.signature, RunRow.finished_at)
        .join_from(RunRow, BuildRow)
        .where(RunRow.bug_id == bug_id, RunRow.verdict.in_(("pass", "fail")))
        # Two ranges, so that the index passes over the present revision's runs.
        .where((RunRow.revision < revision) | (RunRow.revision > revision))
        .order_by(RunRow.finished_at)
    )
    return [
        EarlierRun(channel, build, Failure(kind, signature or "") if kind else None, moment)
        for channel, build, kind, signature, moment in session.execute(query)
    ]


def earlier_changes(session: Session, bug_id: str, revision: str) -> Sequence[ChangeRow]:
    """List the changes that a bug's other revisions found, and that still stand."""
    query = select(ChangeRow).where(
        ChangeRow.bug_id == bug_id, ChangeRow.revision != revision, ChangeRow.state != "withdrawn"
    )
    return session.scalars(query.order_by(ChangeRow.id)).all()


def repeats(change: ChangeRow, earlier: ChangeRow) -> bool:
    """Say whether an edited script has only found again a change that an earlier one had found."""
    lows, highs = (
        map(version_key, ends) for ends in ((change.before, earlier.before), (change.after, earlier.after))
    )
    sorts = {(each.channel, each.type, each.metric, each.fallback) for each in (change, earlier)}
    return change.revision != earlier.revision and len(sorts) == 1 and max(lows) < min(highs)


def left_failing(session: Session, bug_id: str, revision: str) -> dict[str, str]:
    """Find, by channel, the newest build on which the bug failed before its edit, unless a fix followed."""
    latest = {(run.channel, run.build): run for run in earlier_runs(session, bug_id, revision)}
    failing = sorted((place for place, run in latest.items() if run.failure), key=lambda p: version_key(p[1]))
    found = dict(failing)
    for change in earlier_changes(session, bug_id, revision) if found else ():
        is_later = version_key(change.after) > version_key(found.get(change.channel, change.after))
        if change.type == "fixed" and is_later:
            del found[change.channel]
    return found
