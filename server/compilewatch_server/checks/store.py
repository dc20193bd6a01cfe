"""Stores the results of checks, and works out what each check still needs."""

from collections.abc import Iterable

from sqlalchemy import Select, Text, and_, cast, delete, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug, parse_bug
from compilewatch_common.messages import shortened
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.patch_effects import Sides, is_given_up, is_hopeless, wants_fresh
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import (
    BuildRow,
    CheckItemRow,
    CheckRow,
    DigestAliasRow,
    PointRow,
    RevisionRow,
    RunRow,
    now,
)

SCRIPT_ID = "script"
CANCELLED = "it was cancelled"
IS_OPEN = cast(CheckItemRow.needs, Text) != "[]"
_KEPT_LOG = 20_000

_FACTS = ("verdict", "kind", "signature", "reason", "graphs", "graph_breaks", "fresh", "moved_from")


def sides_of(item: CheckItemRow) -> Sides:
    before = [Outcome(**each) for each in item.attempts.values() if not each["patched"]]
    after = [Outcome(**each) for each in item.attempts.values() if each["patched"]]
    return Sides(before, after, Outcome(**item.stored) if item.stored else None)


def needs_of(check: CheckRow, sides: Sides) -> list[tuple[bool, bool]]:
    """List the attempts that are still needed, each as whether it is patched and whether it is fresh."""
    if check.patch is None:
        return [] if sides.seen[0] or is_given_up(sides.before) else [(False, False)]
    return [
        (is_patched, wants_fresh(sides.after if is_patched else sides.before, number))
        for is_patched in (True, False)
        for number in range(sides.needed[is_patched])
    ]


def bug_of(session: Session, check: CheckRow, item: CheckItemRow) -> Bug:
    """Return what an item runs: the check's script, or the bug as it was when the check was asked for."""
    if check.script is not None:
        return parse_bug(item.bug, check.script, "the script", check.files)
    return session.get_one(RevisionRow, (item.bug, item.revision)).bug


def add_check(session: Session, check: CheckRow, bugs: Iterable[Bug]) -> None:
    """Store a check, with an item for each bug. They are run in this order."""
    session.add(check)
    session.flush()
    empty = {"check_id": check.id, "attempts": {}, "stored": {}, "needs": needs_of(check, Sides())}
    session.add_all(
        CheckItemRow(**empty, bug=bug.id, revision=bug.revision, title=bug.title, position=position)
        for position, bug in enumerate(bugs)
    )


def add_attempt(session: Session, item: CheckItemRow, key: str, outcome: Outcome, is_patched: bool) -> None:
    """Store one attempt under its id, and end its check if nothing more is needed."""
    check = session.get_one(CheckRow, item.check_id)
    outcome = outcome.as_written() if check.patch is None else outcome
    # Of a whole catalog's logs, few are ever read.
    is_telling = check.script is not None or outcome.verdict != "pass"
    earlier = (each for each in item.attempts.values() if each["patched"] == is_patched)
    is_first = all(each["verdict"] == "infra" for each in earlier)
    kept = outcome.model_dump(mode="json", exclude={"type", "environment"}) | {"patched": is_patched}
    kept["log"] = shortened(outcome.log, _KEPT_LOG) if is_telling and is_first else ""
    item.attempts = item.attempts | {key: kept}
    item.needs = needs_of(check, sides_of(item))
    check.started_at = check.started_at or now()
    if is_hopeless(outcome):
        end(check, ("with the patch, " if is_patched and outcome.trouble != "patch" else "") + outcome.reason)
    elif not session.scalar(select(CheckItemRow.bug).filter_by(check_id=check.id).where(IS_OPEN).limit(1)):
        check.finished_at = now()


def unfinished() -> Select[CheckRow]:
    """Select the checks that are queued or running, oldest first."""
    is_unfinished = CheckRow.finished_at.is_(None), CheckRow.expires_at > now()
    return select(CheckRow).where(*is_unfinished).order_by(CheckRow.created_at)


def end(check: CheckRow, problem: str) -> None:
    """End a check without the verdicts that it still lacks. Results that arrive later are dropped."""
    check.problem, check.finished_at = problem, now()


def delete_expired(session: Session) -> None:
    expired = CheckRow.expires_at <= now()
    session.execute(delete(CheckItemRow).where(CheckItemRow.check_id.in_(select(CheckRow.id).where(expired))))
    session.execute(delete(CheckRow).where(expired))


def stored_outcome(
    session: Session, build: BuildRow, item: CheckItemRow, here: Environment
) -> Outcome | None:
    """Return a bug's steady result on a build, if this harness found it on a machine like `here`."""
    alias = session.get(DigestAliasRow, here.platform)
    run = session.scalar(
        select(RunRow)
        .join(PointRow, and_(PointRow.run_id == RunRow.id, PointRow.bug_id == item.bug))
        .join(BuildRow, BuildRow.id == PointRow.build_id)
        .where(BuildRow.channel == build.channel, BuildRow.version == build.version)
        .where(PointRow.mark.not_in(("flaky", "infra")))
        .where(RunRow.revision == item.revision, RunRow.harness_version == HARNESS_VERSION)
        .where(RunRow.platform == (alias.stored_as if alias else here.platform))
    )
    if run is None:
        return None
    # Another Python makes other calls.
    timings = run.timings if run.environment.facts.get("python") == here.python else {}
    return Outcome(**{name: getattr(run, name) for name in _FACTS}, timings=timings)
