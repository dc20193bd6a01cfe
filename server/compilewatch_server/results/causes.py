"""Joins the changes of many bugs that one failure brought about, so that they are searched and told once."""

import hashlib
from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_server.analysis.steps import Step
from compilewatch_server.db.models import ChangeRow

_SHARING_AN_EXCEPTION = 3
_SHARING_ANY_FAILURE = 10
"""A wrong value, a crash and a timeout have few signatures, so unrelated bugs often share one."""


def cause_of(channel: str, step: Step) -> str | None:
    """Name the failure that came or went in a step, with the build at which it did."""
    # A bug that shows its own failure again has changed because the other failure went.
    has_gone = not step.after.failures or (step.before.is_other and step.after.is_reference)
    failure = (step.before if has_gone else step.after).shown.failure
    if step.metric or failure is None:
        return None
    digest = hashlib.sha256(repr((channel, step.after.build, has_gone, failure.signature)).encode())
    return f"{failure.kind} {digest.hexdigest()[:16]}"


def regroup(session: Session, causes: Iterable[str | None]) -> None:
    """Set `cause_id` on the changes that have these causes now."""
    for cause in filter(None, causes):
        changes = session.scalars(select(ChangeRow).filter_by(cause=cause).order_by(ChangeRow.id)).all()
        least = _SHARING_AN_EXCEPTION if cause.startswith("error ") else _SHARING_ANY_FAILURE
        for change in changes:
            change.cause_id = changes[0].id if len(changes) >= least else None
