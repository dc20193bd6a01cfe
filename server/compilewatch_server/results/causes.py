"""Joins the changes of many bugs that have one cause, so that they are searched and told once."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_server.analysis.steps import Step
from compilewatch_server.db.models import BisectionRow, ChangeRow

_SHARING = {"error": 3, "slower": 3, "faster": 3}
"""How many bugs make a shared cause, by its first word."""
_SHARING_ANY_FAILURE = 10
"""Every other kind has few signatures, so unrelated bugs often share one."""


class _Member(NamedTuple):
    id: int
    cause_id: int | None
    before: str
    after: str
    may_move: bool


def cause_of(channel: str, step: Step) -> str | None:
    """Name the failure that came or went in a step, or the way in which its work moved."""
    if step.work:
        # One commit can weigh most on a different layer in each bug.
        return f"{step.type} {channel}"
    # A bug that shows its own failure again has changed because the other failure went.
    has_gone = not step.after.failures or (step.before.is_other and step.after.is_reference)
    failure = (step.before if has_gone else step.after).shown.failure
    if failure is None:
        return None
    digest = hashlib.sha256(repr((channel, has_gone, failure.signature)).encode())
    return f"{failure.kind} {digest.hexdigest()[:16]}"


def regroup(session: Session, causes: Iterable[str | None]) -> None:
    """Set `cause_id` on the changes that have these causes now."""
    columns = (ChangeRow.id, ChangeRow.cause_id, ChangeRow.before, ChangeRow.after)
    query = select(*columns, BisectionRow.stage == "builds").join(BisectionRow).where(~BisectionRow.requested)
    for cause in filter(None, causes):
        least = _SHARING.get(cause.partition(" ")[0], _SHARING_ANY_FAILURE)
        for group in _by_build(map(_Member._make, session.execute(query.where(ChangeRow.cause == cause)))):
            first = min(member.id for member in group) if len(group) >= least else None
            if moved := [member.id for member in group if member.cause_id != first]:
                session.execute(update(ChangeRow).where(ChangeRow.id.in_(moved)).values(cause_id=first))


def _by_build(members: Iterable[_Member]) -> Iterable[list[_Member]]:
    """Group changes by the build at which they lie.

    Results arrive one by one, so a change that is still being narrowed stays with those that got ahead of it.
    """
    groups: dict[str, list[_Member]] = {}
    for member in sorted(members, key=lambda member: version_key(member.after)):
        ahead = (build for build in groups if version_key(member.before) < version_key(build))
        groups.setdefault(next(ahead, member.after) if member.may_move else member.after, []).append(member)
    return groups.values()
