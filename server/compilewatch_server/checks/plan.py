"""Asks for the attempts that unfinished checks still need."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.errors import BadFile, NotFound
from compilewatch_common.outcomes import Outcome
from compilewatch_common.targets import BuildSpec, Overlay, PatchOverlay
from compilewatch_common.tasks import Judge, Task
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.checks.store import IS_OPEN, add_attempt, bug_of, end, stored_outcome, unfinished
from compilewatch_server.db.models import BuildRow, CheckItemRow, CheckRow, now
from compilewatch_server.work.source import Batch, Done, Plan, Scope, Source


class CheckOrder(NamedTuple):
    check: str
    item: str
    is_patched: bool
    fresh: bool

    @property
    def subject(self) -> str:
        return f"{self.item} {'with the patch of' if self.is_patched else 'for'} check {self.check}"

    @property
    def bug_id(self) -> None:
        """None, since a check runs a bug as it was when the check was asked for."""


class Checks(Source[CheckOrder]):
    name, order_type, result_type, is_awaited = "checks", CheckOrder, Outcome, True
    at_once: int | None = None
    """How many of a check's bugs are taken at a time: by default all, as changing sides costs a warm-up."""
    baseline = staticmethod(stored_outcome)

    def wanted(self, session: Session, scope: Scope, moment: datetime) -> Plan:
        found = Plan()
        waiting = unfinished().join(BuildRow).where(BuildRow.channel.in_(scope.names))
        for rank, check in enumerate(() if scope.versions else session.scalars(waiting).all()):
            query = select(CheckItemRow.bug, CheckItemRow.needs).filter_by(check_id=check.id).where(IS_OPEN)
            items = session.execute(query.order_by(CheckItemRow.position).limit(self.at_once))
            orders = [CheckOrder(check.id, bug, *need) for bug, needs in items for need in needs]
            for side in (True, False):
                if its := [order for order in orders if order.is_patched == side]:
                    batch = Batch(self, scope.spec(check.build), Urgency.CHECK, its, rank)
                    found.batches.append(replace(batch, asked_at=check.created_at))
        return found

    def overlay(self, batch: Batch[CheckOrder]) -> Overlay | None:
        with self.database.read() as session:
            patch = _check_of(session, batch.orders[0]).patch
        return PatchOverlay(text=patch) if patch is not None and batch.orders[0].is_patched else None

    def tasks(self, session: Session, build: BuildSpec, orders: Sequence[CheckOrder]) -> list[Task]:
        check = _check_of(session, orders[0])
        try:
            return [_task(session, check, order) for order in orders]
        except BadFile as error:  # An earlier release took a script that this one refuses.
            with self.database.write() as writing:
                end(_check_of(writing, orders[0]), error.brief)
            self.wake.set()
            raise NotFound(f"check {check.id} cannot be run") from error

    def begin(self, session: Session, order: CheckOrder) -> None:
        session.execute(update(CheckRow).filter_by(id=order.check, started_at=None).values(started_at=now()))

    def store(self, session: Session, done: Sequence[Done[CheckOrder]]) -> None:
        for each in done:
            check, item = session.get(CheckRow, each.order.check), session.get(CheckItemRow, each.order[:2])
            if not (check and item) or check.finished_at:
                continue
            outcome = Judge.read(each.result)
            if each.order.is_patched and check.script is None and not item.stored:
                stored = self.baseline(session, each.build, item, outcome.environment)
                item.stored = stored.model_dump(mode="json", exclude_defaults=True) if stored else {}
            add_attempt(session, item, each.id, outcome, each.order.is_patched)

    def pause(self, session: Session, done: Done[CheckOrder], tries: int) -> None:
        """Ask again at once. Someone is waiting, and a second mishap ends the attempts at that bug."""


def _check_of(session: Session, order: CheckOrder) -> CheckRow:
    if check := session.get(CheckRow, order.check):
        return check
    raise NotFound(f"check {order.check} has expired")


def _task(session: Session, check: CheckRow, order: CheckOrder) -> Judge:
    item = session.get_one(CheckItemRow, (check.id, order.item))
    is_untried = all(each["patched"] != order.is_patched for each in item.attempts.values())
    is_first, has_patch = is_untried and len(item.needs) == 1, check.patch is not None
    how = {"reuses_kernels": is_first, "timed": is_first and has_patch, "finds_layer": not has_patch}
    return Judge(bug=bug_of(session, check, item), fresh=order.fresh, needs_sandbox=True, **how)


SOURCE = Checks
