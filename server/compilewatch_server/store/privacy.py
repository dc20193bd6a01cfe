"""Who may read the details of a suite's tests: their source, logs, failures and explanations.

Anyone may read a test's name and verdicts. The rest takes a token, unless the suite is configured as public.
"""

from typing import NamedTuple, Self

from sqlalchemy import ColumnElement, true
from sqlalchemy.orm import Session

from compilewatch_common.errors import Withheld
from compilewatch_common.settings import Settings
from compilewatch_server.db.models import BugRow

WITHHELD = "withheld, since the suite is private"


class Viewer(NamedTuple):
    """Someone for whom the database is read. The default may read no suite's details."""

    is_trusted: bool = False
    """They have shown a token, or are the operator at the terminal."""
    public_suites: frozenset[str] = frozenset()

    @classmethod
    def of(cls, settings: Settings, is_trusted: bool) -> Self:
        return cls(is_trusted, frozenset(suite.name for suite in settings.suite if suite.public))

    def may_read(self, suite: str | None) -> bool:
        """Say whether they may read the details of this suite's tests. A bug of no suite is open to all."""
        return self.is_trusted or suite is None or suite in self.public_suites

    @property
    def readable(self) -> ColumnElement[bool]:
        """The same, as a condition on `BugRow`."""
        return true() if self.is_trusted else BugRow.suite.is_(None) | BugRow.suite.in_(self.public_suites)


OPERATOR = Viewer(is_trusted=True)


def read_as(session: Session, viewer: Viewer) -> Session:
    """Have the queries in a session answer as this viewer may be answered."""
    session.info[Viewer] = viewer
    return session


def viewer_of(session: Session) -> Viewer:
    viewer: Viewer = session.info.get(Viewer, Viewer())
    return viewer


def may_read_bug(session: Session, bug_id: str) -> bool:
    row = session.get(BugRow, bug_id)
    return viewer_of(session).may_read(row.suite if row else None)


def require_readable(session: Session, bug_id: str) -> None:
    if not may_read_bug(session, bug_id):
        raise Withheld(f"{bug_id} is a test of a private suite, so this needs a valid token")
