"""The latest plan, stored so that pages and digests can see what is still to be run."""

from collections.abc import Iterable

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import QueueRow


def publish(session: Session, rows: Iterable[QueueRow]) -> None:
    """Replace the stored queue."""
    session.execute(delete(QueueRow))
    session.add_all(rows)


def count_down(session: Session, channel: str, version: str, urgency: Urgency, runs: int) -> None:
    """Take finished runs off the first entry that they fit, until the next plan is stored."""
    place = {"channel": channel, "version": version, "urgency": urgency.name.lower()}
    first = select(func.min(QueueRow.position)).filter_by(**place).where(QueueRow.runs >= runs)
    fewer = update(QueueRow).where(QueueRow.position == first.correlate(None).scalar_subquery())
    session.connection().execute(fewer.values(runs=QueueRow.runs - runs))


def remaining(session: Session) -> int:
    """Count the runs that are planned and due."""
    return session.scalar(select(func.sum(QueueRow.runs))) or 0
