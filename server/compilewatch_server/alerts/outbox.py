"""Notes who must hear of an event, in the transaction that stores it."""

from sqlalchemy.orm import Session

from compilewatch_server.models import EventRow


def record(session: Session, event: EventRow) -> None:
    pass
