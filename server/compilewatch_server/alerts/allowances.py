"""Rate limits that hold across server processes and restarts, since each use can cost someone a mail."""

import hashlib
from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.db.models import now
from compilewatch_server.db.models.alerts import AllowanceRow


class TooMany(CompilewatchError):
    def __init__(self, what: str, wait: timedelta) -> None:
        self.seconds = max(1, round(wait.total_seconds()))
        minutes = -(-self.seconds // 60)
        super().__init__(f"too many {what}; try again in {minutes} minute{'s' * (minutes > 1)}")


def take(session: Session, what: str, whose: str, limit: int, period: timedelta) -> None:
    """Count one use, or raise `TooMany` having written nothing. Writers take turns, so it is exact."""
    bucket = hashlib.sha256(f"{what}\n{whose}".encode()).hexdigest()
    live = (AllowanceRow.bucket == bucket, AllowanceRow.expires_at > now())
    used, first = session.execute(select(func.count(), func.min(AllowanceRow.expires_at)).where(*live)).one()
    if used >= limit:
        raise TooMany(what, first - now() if first else period)
    session.add(AllowanceRow(bucket=bucket, expires_at=now() + period))
