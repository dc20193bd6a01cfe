"""Takes in checks, within each token's limits, and chooses their build and their bugs."""

import re
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug, parse_bug
from compilewatch_common.errors import CompilewatchError, Conflict, LimitReached, NotFound
from compilewatch_common.operators import operator_names
from compilewatch_common.patches import Patch
from compilewatch_common.settings.tables import CheckSettings
from compilewatch_common.similarity import EVERYDAY, Traits
from compilewatch_common.versions import pick_version
from compilewatch_common.vocabulary import ACCELERATORS, Device
from compilewatch_server.alerts import allowances
from compilewatch_server.catalog import importer
from compilewatch_server.catalog.sync import catalog_bugs
from compilewatch_server.checks.store import (
    CANCELLED,
    SCRIPT_ID,
    add_check,
    end,
    sides_of,
    unfinished,
)
from compilewatch_server.db.models import BuildRow, ChannelRow, CheckItemRow, CheckRow, now
from compilewatch_server.store import references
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
        raise LimitReached(
            f"a token may have {settings.at_once} unfinished checks, and can cancel one", _SOON
        )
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
    add_check(session, check, likeliest_first(bugs, patch, known_traits(session)) if patch else bugs)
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
        for row in (each for each in rows if each.suite and not each.is_tracked):
            raise Conflict(f"{row.id} is no longer a test of its suite, so there is no project to run it in")
        return list({row.id: row.bug for row in rows}.values())
    if bugs := [bug for bug in catalog_bugs(session) if device in bug.meta.runs_on]:
        return bugs
    raise Conflict(f"the catalog has no bug for {device}")


def draft_from_check(session: Session, check: CheckRow, title: str) -> importer.Draft:
    """Draft a bug from a check's script. Unless that says how it fails, it gets the failure found."""
    if check.script is None:
        raise Conflict("this check has no script of its own")
    new = importer.draft_from_paste(check.script, files=check.files)
    keys: dict[str, object] = {"title": title} if title else {}
    attempts = sides_of(session.get_one(CheckItemRow, (check.id, SCRIPT_ID))).before
    found = next((each for each in attempts if each.kind), None)
    own = parse_bug(SCRIPT_ID, check.script, "", check.files)
    if found and not own.meta.describes_failure and not new.bug.meta.symptom_keys:
        device = session.get_one(ChannelRow, check.build.channel).device
        devices = new.bug.meta.devices
        keys |= {
            "reported_version": check.build.version,
            "reported_kind": found.kind,
            "reported_error": found.signature if found.kind in ("error", "crash") else None,
            "devices": devices if device in devices or found.moved_from in ACCELERATORS else [device],
        }
    return importer.amended(new, keys)


def likeliest_first(bugs: Iterable[Bug], patch: Patch, known: Mapping[str, Traits]) -> list[Bug]:
    """Sort bugs by whether the patch names their issue, culprit or operators, or where they raise."""
    hunks = (f"{hunk.section_header}\n{hunk}" for change in patch.changes for hunk in change.hunks)
    words = set(re.findall(r"\w+", "\n".join(hunks)))
    operators, numbers = set(operator_names(words)) - EVERYDAY, set(re.findall(r"\d{4,}", patch.text))
    files = [change.path.removeprefix("torch/") for change in patch.changes]

    def likelihood(bug: Bug) -> tuple[bool, bool, int, bool]:
        traits = known.get(bug.id) or Traits.of(bug)
        culprit = set(re.findall(r"\w+", traits.culprit or "")) - {"aten", "default", "Tensor"}
        return (
            (bug.meta.upstream or "").rpartition("#")[2] in numbers,
            not words.isdisjoint(culprit),
            len(operators & (traits.operators | traits.reduced)),
            any(f" at {file}:" in error for error in traits.errors for file in files),
        )

    return sorted(bugs, key=likelihood, reverse=True)
