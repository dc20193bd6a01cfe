"""Has the tests of each new or changed project listed, on the newest build."""

import threading
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata
from compilewatch_common.errors import NotFound
from compilewatch_common.settings import Settings
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Listing, ListTests, Task, is_mishap
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BuildRow, ProjectRow, TicketRow
from compilewatch_server.suites.store import add_listing
from compilewatch_server.suites.sync import SuiteSync
from compilewatch_server.work.builds import wanted_ids
from compilewatch_server.work.source import Batch, Done, Plan, Scope, Source

_AFTER_A_MISHAP, _AFTER_A_FAILURE = timedelta(minutes=10), timedelta(days=1)


class ListingOrder(NamedTuple):
    project: str

    @property
    def subject(self) -> str:
        return f"the list of the tests of {self.project}"

    @property
    def bug_id(self) -> None:
        return None


class Listings(Source[ListingOrder]):
    name, order_type, result_type = "listings", ListingOrder, Listing

    def __init__(
        self, database: Database, settings: Settings, wake: threading.Event, stopping: threading.Event
    ) -> None:
        super().__init__(database, settings, wake, stopping)
        self._sync = SuiteSync(database, settings)

    def poll(self) -> None:
        self._sync.refresh()
        with self.database.write() as session:
            unlisted = session.scalars(select(ProjectRow.key).filter_by(listed_at=None))
            is_past = TicketRow.subject.not_in([ListingOrder(key).subject for key in unlisted])
            session.execute(delete(TicketRow).filter_by(source=self.name).where(is_past))

    def wanted(self, session: Session, scope: Scope, moment: datetime) -> Plan:
        found = Plan()
        for project in session.scalars(select(ProjectRow).filter_by(listed_at=None)).all():
            channels = (each for each in scope.channels if each.device in Metadata(**project.meta).devices)
            if ids := next(
                filter(None, (wanted_ids(session, each, scope.versions) for each in channels)), None
            ):
                newest = scope.spec(session.get_one(BuildRow, next(reversed(ids.values()))))
                found.batches.append(Batch(self, newest, Urgency.NEWEST, [ListingOrder(project.key)]))
        return found

    def tasks(self, session: Session, build: BuildSpec, orders: Sequence[ListingOrder]) -> list[Task]:
        if (project := session.get(ProjectRow, orders[0].project)) is None:
            raise NotFound(f"{orders[0].project} has changed again")
        return [
            ListTests(
                project=project.key, meta=Metadata(**project.meta), files=project.files, needs_sandbox=True
            )
        ]

    def store(self, session: Session, done: Sequence[Done[ListingOrder]]) -> None:
        for each in done:
            if project := _unlisted(session, each.order):
                add_listing(session, project, each.build.version, each.result)

    def pause(self, session: Session, done: Done[ListingOrder], tries: int) -> timedelta | None:
        if not _unlisted(session, done.order):
            return None
        return _AFTER_A_MISHAP if is_mishap(done.result) else _AFTER_A_FAILURE


def _unlisted(session: Session, order: ListingOrder) -> ProjectRow | None:
    return session.scalar(select(ProjectRow).filter_by(key=order.project, listed_at=None))


SOURCE = Listings
