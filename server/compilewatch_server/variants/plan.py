"""Has the variants of each fixed bug judged, once for each fix, when nothing else is left to do."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy.orm import Session

from compilewatch_common.catalog import is_bundled
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Task, Varied, Vary, is_mishap
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import BugRow, PointRow, StandingRow
from compilewatch_server.store.variations import latest_variations
from compilewatch_server.variants.store import store_report
from compilewatch_server.work.builds import IS_WHERE_REPORTED, newest_builds
from compilewatch_server.work.source import Batch, Done, Plan, Scope, Source


class VariantsOrder(NamedTuple):
    bug_id: str

    @property
    def subject(self) -> str:
        return f"the variants of {self.bug_id}"


class VariantRounds(Source[VariantsOrder]):
    name, order_type, result_type, takes_minutes = "variants", VariantsOrder, Varied, True

    def wanted(self, session: Session, scope: Scope, moment: datetime) -> Plan:
        if scope.versions or not self.settings.variants.automatic:
            return Plan()
        is_fixed = StandingRow.status == "fixed", PointRow.mark == "pass", ~StandingRow.fallback
        varied, orders = latest_variations(session), defaultdict(list)
        builds = newest_builds(session, scope, *is_fixed, IS_WHERE_REPORTED, BugRow.in_catalog.is_(True))
        for bug_id, (build, since) in builds.items():
            if not (bug_id in varied and varied[bug_id].speaks_for(since or build.version)):
                orders[build].append(VariantsOrder(bug_id))
        return Plan([Batch(self, scope.spec(build), Urgency.VARIATION, its) for build, its in orders.items()])

    def tasks(self, session: Session, build: BuildSpec, orders: Sequence[VariantsOrder]) -> list[Task]:
        bugs = (session.get_one(BugRow, order.bug_id).bug for order in orders)
        count, seconds = self.settings.variants.count, self.settings.variants.budget
        return [Vary(bug=b, count=count, seconds=seconds, needs_sandbox=not is_bundled(b)) for b in bugs]

    def store(self, session: Session, done: Sequence[Done[VariantsOrder]]) -> None:
        for each in (each for each in done if not is_mishap(each.result)):
            place = {"revision": each.revision, "build": each.build, "finished_at": each.finished_at}
            store_report(session, Vary.read(each.result), id=each.id, bug_id=each.order.bug_id, **place)


SOURCE = VariantRounds
