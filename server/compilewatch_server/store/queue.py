"""The latest plan, stored so that pages and digests can see what is still to be run."""

from collections.abc import Iterable

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from compilewatch_server.db.models import QueueRow


def publish(session: Session, rows: Iterable[QueueRow]) -> None:
    """Replace the stored queue."""
    session.execute(delete(QueueRow))
    session.add_all(rows)


def count_down(session: Session) -> None:
    """Take one finished run off the first entry."""
    session.execute(update(QueueRow).filter_by(position=0).values(runs=QueueRow.runs - 1))


def remaining(session: Session) -> int:
    """Count the runs that are planned and due."""
    return session.scalar(select(func.sum(QueueRow.runs))) or 0
