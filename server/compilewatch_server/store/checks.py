"""Stores the results of checks, and works out what each check still needs."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Select, Text, cast, delete, select, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug, parse_bug, parse_stored_bug
from compilewatch_common.jobs import Outcome, Result, shortened
from compilewatch_server.analysis.patch_effects import Sides, is_given_up, is_hopeless, wants_fresh
from compilewatch_server.db.models import CheckItemRow, CheckRow, RevisionRow, now
from compilewatch_server.store.baselines import stored_outcome

SCRIPT_ID = "script"
CANCELLED = "it was cancelled"
IS_OPEN = cast(CheckItemRow.needs, Text) != "[]"
_KEPT_LOG = 20_000


def sides_of(item: CheckItemRow) -> Sides:
    before, after = (
        [Outcome(**each) for each in item.attempts.values() if each["patched"] == side]
        for side in (False, True)
    )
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
    stored = session.get_one(RevisionRow, (item.bug, item.revision))
    return parse_stored_bug(item.bug, stored.script, item.bug, stored.files)


def mark_running(session: Session, ids: Iterable[str]) -> None:
    session.execute(
        update(CheckRow).where(CheckRow.id.in_(ids), CheckRow.started_at.is_(None)).values(started_at=now())
    )


def has_arrived(session: Session, since: datetime) -> bool:
    return session.scalar(select(CheckRow.id).where(CheckRow.created_at > since).limit(1)) is not None


def add_result(session: Session, result: Result) -> bool:
    """Store one attempt, and end its check if nothing more is needed. Say whether it was wanted."""
    check, item = session.get(CheckRow, result.check), session.get(CheckItemRow, (result.check, result.bug))
    if not (check and item) or check.finished_at or result.id in item.attempts:
        return False
    is_patched, build = result.overlay is not None, check.build
    # Of a whole catalog's logs, few are ever read.
    is_telling = check.script is not None or result.verdict != "pass"
    is_first = all(
        each["patched"] != is_patched or each["verdict"] == "infra" for each in item.attempts.values()
    )
    kept = result.model_dump(
        mode="json",
        include=set(Outcome.model_fields) - {"explanation", "variants", "collected", "environment"},
    )
    kept |= {
        "log": shortened(result.log, _KEPT_LOG) if is_telling and is_first else "",
        "patched": is_patched,
    }
    item.attempts = item.attempts | {result.id: kept}
    if is_patched and check.script is None and not item.stored:
        stored = stored_outcome(
            session, build.channel, build.version, item.bug, item.revision, result.environment
        )
        item.stored = stored.model_dump(mode="json", exclude_defaults=True) if stored else {}
    item.needs = needs_of(check, sides_of(item))
    check.started_at = check.started_at or now()
    if is_hopeless(result):
        check.problem = (
            "with the patch, " if is_patched and result.trouble != "patch" else ""
        ) + result.reason
    if check.problem or not session.scalar(
        select(CheckItemRow.bug).filter_by(check_id=check.id).where(IS_OPEN).limit(1)
    ):
        check.finished_at = now()
    return True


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
