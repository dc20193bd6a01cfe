"""The source of the runs with a commit laid over a build, which narrow a change to its commit."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.targets import Overlay
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.bisection.coordinator import Coordinator
from compilewatch_server.bisection.spans import Unavailable
from compilewatch_server.db.models import BugRow, BuildRow, NeedRow
from compilewatch_server.work.background import Background
from compilewatch_server.work.runs import BuildRuns, ByBug, DueRuns, RunOrder
from compilewatch_server.work.source import PLANNABLE, Batch, Plan, Scope

_PATIENCE_SECONDS = 1
"""git and GitHub can take minutes. So all that uses them runs beside the loop, which waits only this long."""


@dataclass(eq=False)
class CommitRuns(BuildRuns):
    name = "commit_runs"

    def __post_init__(self) -> None:
        self._coordinator = Coordinator(self.database, self.settings, self.stopping)
        self._advancing = Background(self._advance, self.wake)
        self._overlaying = Background(self._prepare, self.wake)
        self._advanced: dict[str, int] = {}
        """Each bug's `input_version` when its search was last up to date."""
        self._to_overlay: Batch[RunOrder] | None = None

    def catch_up(self, scope: Scope) -> None:
        if not scope.versions:
            self._advancing.ask(0 if self._advancing.is_busy else _PATIENCE_SECONDS)

    def wanted(self, session: Session, scope: Scope, moment: datetime) -> Plan:
        if scope.versions:
            return Plan()
        was_busy, advanced = self._advancing.is_busy, self._advanced
        versions = dict(session.execute(select(BugRow.id, BugRow.input_version)).all())
        due, work = DueRuns(self, session, scope, moment), defaultdict[tuple[str, str, str], ByBug](dict)
        query = select(NeedRow, BuildRow.channel, BuildRow.version).join_from(NeedRow, BuildRow).join(BugRow)
        can_run = PLANNABLE, BuildRow.channel.in_(scope.names), BuildRow.index != ""
        for need, channel, version in session.execute(query.where(NeedRow.commit != "", *can_run)):
            # A run that came after the search last looked may have answered the need.
            if advanced.get(need.bug_id) == versions[need.bug_id]:
                orders = [RunOrder(need.bug_id, fresh) for fresh in need.fresh]
                work[channel, version, need.commit][need.bug_id] = Urgency.BISECTION, orders
        for (channel, version, commit), by_bug in work.items():
            due.add(channel, version, by_bug, commit=commit)
        due.plan.is_whole = advanced == versions and not was_busy
        return due.plan

    def overlay(self, batch: Batch[RunOrder]) -> Overlay:
        if not self._overlaying.is_busy:
            self._to_overlay = batch
            if self._overlaying.ask(_PATIENCE_SECONDS):
                return self._coordinator.overlay(batch.build, batch.commit)
        raise NotFound(f"the files of commit {batch.commit} are still being fetched")

    def _prepare(self) -> None:
        if batch := self._to_overlay:
            try:
                self._coordinator.overlay(batch.build, batch.commit)
            except Unavailable:  # `overlay` raises it again, and the next `catch_up` puts the search off.
                self.wake.set()

    def _advance(self) -> None:
        while True:
            with self.database.read() as session:
                assessed = dict(session.execute(select(BugRow.id, BugRow.assessed_version)).all())
            if not self._coordinator.advance():
                self._advanced = assessed
                return
            self.wake.set()


SOURCE = CommitRuns
