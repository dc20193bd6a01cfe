"""Counts costly requests, such as mails and checks, in limits that hold across processes and restarts."""

import hashlib
from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import LimitReached
from compilewatch_server.db.models import now
from compilewatch_server.db.models.alerts import AllowanceRow


def take(session: Session, what: str, whose: str, limit: int, period: timedelta) -> None:
    """Count one use, or raise `LimitReached` having written nothing. Writers take turns, so it is exact."""
    bucket = hashlib.sha256(f"{what}\n{whose}".encode()).hexdigest()
    live = (AllowanceRow.bucket == bucket, AllowanceRow.expires_at > now())
    used, first = session.execute(select(func.count(), func.min(AllowanceRow.expires_at)).where(*live)).one()
    if used >= limit:
        raise LimitReached(f"too many {what} (the limit is {limit:,})", first - now() if first else period)
    session.add(AllowanceRow(bucket=bucket, expires_at=now() + period))
