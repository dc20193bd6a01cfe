"""Takes in checks, within each token's limits, and lists the attempts that they wait for."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_common.errors import CompilewatchError, Conflict, LimitReached, NotFound
from compilewatch_common.patches import Patch
from compilewatch_common.settings.checks import CheckSettings
from compilewatch_common.vocabulary import Device
from compilewatch_server.alerts import allowances
from compilewatch_server.analysis.patch_effects import Sides
from compilewatch_server.analysis.patch_order import likeliest_first
from compilewatch_server.analysis.versions import pick_version
from compilewatch_server.catalog.sync import catalog_bugs
from compilewatch_server.db.models import BuildRow, ChannelRow, CheckItemRow, CheckRow, now
from compilewatch_server.store import references
from compilewatch_server.store.checks import CANCELLED, IS_OPEN, end, needs_of, unfinished
from compilewatch_server.store.explanations import known_traits

_DAY = timedelta(days=1)
_SOON = timedelta(minutes=1)


def submit(
    session: Session,
    settings: CheckSettings,
    token: str,
    build: BuildRow,
    what: Bug | Sequence[Bug],
    patch: Patch | None,
) -> CheckRow:
    """Store a check of one script, or of some bugs of the catalog."""
    allowances.take(session, "checks in a day", token, settings.per_day, _DAY)
    if len(session.scalars(unfinished().filter_by(token=token)).all()) >= settings.at_once:
        raise LimitReached(f"a token may have {settings.at_once} unfinished checks at once", _SOON)
    script, bugs = (what, [what]) if isinstance(what, Bug) else (None, what)
    check = CheckRow(
        id=secrets.token_hex(12),
        token=token,
        build_id=build.id,
        script=script.script if script else None,
        files=script.files if script else {},
        patch=patch.text if patch else None,
        notes=patch.notes if patch else [],
        expires_at=now() + timedelta(days=settings.keep_days),
    )
    session.add(check)
    session.flush()
    empty = {"check_id": check.id, "attempts": {}, "stored": {}, "needs": needs_of(check, Sides())}
    session.add_all(
        CheckItemRow(**empty, bug=bug.id, revision=bug.revision, title=bug.title, position=position)
        for position, bug in enumerate(likeliest_first(bugs, patch, known_traits(session)) if patch else bugs)
    )
    return check


def cancel(session: Session, check_id: str, owner: str | None) -> None:
    """End an unfinished check of the token `owner`, or of any token if that is None. Twice is as once."""
    check = session.get(CheckRow, check_id)
    if check is None or check.expires_at <= now() or owner not in (None, check.token):
        raise NotFound("this token has no such check")
    if check.finished_at is None:
        end(check, CANCELLED)
    elif check.problem != CANCELLED:
        raise Conflict("this check has ended already")


def offered_build(session: Session, channels: Collection[str], torch: str, device: Device) -> BuildRow:
    """Find the build that a typed version names, among those that the watched channels offer."""
    query = select(BuildRow.version, BuildRow.id).join(ChannelRow).where(ChannelRow.device == device)
    offered = dict(session.execute(query.where(BuildRow.channel.in_(channels), BuildRow.listed)).all())
    if version := pick_version(torch, offered):
        return session.get_one(BuildRow, offered[version])
    raise CompilewatchError(f"no {device} channel of this server offers torch {torch}")


def chosen_bugs(session: Session, names: Sequence[str] | None, device: Device) -> list[Bug]:
    """Find the bugs that are named or, if none is, all of the catalog's for this device."""
    if names:
        rows = [references.get_bug(session, name) for name in names]
        for row in (each for each in rows if each.suite and not each.in_catalog):
            raise Conflict(f"{row.id} is no longer a test of its suite, so there is no project to run it in")
        return list({row.id: row.bug for row in rows}.values())
    if bugs := [bug for bug in catalog_bugs(session) if device in bug.meta.devices]:
        return bugs
    raise Conflict(f"the catalog has no bug for {device}")


def waiting_checks(
    session: Session, channels: Collection[str]
) -> Iterator[tuple[CheckRow, list[CheckItemRow]]]:
    """Yield each unfinished check, oldest first, with the items that need attempts, likeliest first."""
    for check in session.scalars(unfinished().join(BuildRow).where(BuildRow.channel.in_(channels))).all():
        items = (
            select(CheckItemRow).filter_by(check_id=check.id).where(IS_OPEN).order_by(CheckItemRow.position)
        )
        yield check, list(session.scalars(items))
