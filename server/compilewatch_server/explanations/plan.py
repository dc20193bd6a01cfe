"""Has each failing bug explained, once for each signature, when nothing else is left to do."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from compilewatch_common.catalog import is_bundled
from compilewatch_common.explanations import METHOD
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Explain, Explained, Task, is_mishap
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import BugRow, ExplanationRow, PointRow, StandingRow, SummaryRow
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.explanations import add_explanation
from compilewatch_server.work.builds import newest_builds
from compilewatch_server.work.source import Batch, Done, Plan, Scope, Source


class ExplanationOrder(NamedTuple):
    bug_id: str
    signature: str
    """That of the failure which is to be explained."""

    @property
    def subject(self) -> str:
        return f"the explanation of {self.bug_id}"


class Explanations(Source[ExplanationOrder]):
    name, order_type, result_type, takes_minutes = "explanations", ExplanationOrder, Explained, True

    def wanted(self, session: Session, scope: Scope, moment: datetime) -> Plan:
        if scope.versions or not self.settings.explanations.automatic:
            return Plan()
        is_explained = exists().where(
            ExplanationRow.bug_id == BugRow.id,
            ExplanationRow.revision == BugRow.revision,
            ExplanationRow.signature == SummaryRow.signature,
            ExplanationRow.content["method"].as_integer() >= METHOD,
        )
        fails = StandingRow.status == "failing", PointRow.mark == "fail", SummaryRow.signature.is_not(None)
        builds, orders = newest_builds(session, scope, *fails, ~is_explained), defaultdict(list)
        signatures = select(SummaryRow.bug_id, SummaryRow.signature).where(SummaryRow.bug_id.in_(builds))
        for bug_id, signature in session.execute(signatures.order_by(SummaryRow.bug_id)):
            orders[builds[bug_id][0]].append(ExplanationOrder(bug_id, signature or ""))
        batches = [Batch(self, scope.spec(build), Urgency.EXPLANATION, its) for build, its in orders.items()]
        return Plan(batches)

    def tasks(self, session: Session, build: BuildSpec, orders: Sequence[ExplanationOrder]) -> list[Task]:
        bugs = (session.get_one(BugRow, order.bug_id).bug for order in orders)
        seconds = self.settings.explanations.budget
        return [Explain(bug=bug, seconds=seconds, needs_sandbox=not is_bundled(bug)) for bug in bugs]

    def store(self, session: Session, done: Sequence[Done[ExplanationOrder]]) -> None:
        for each in (each for each in done if not is_mishap(each.result)):
            content = Explain.read(each.result).model_dump(mode="json")
            place = {"revision": each.revision, "build_id": each.build.id, "finished_at": each.finished_at}
            row = ExplanationRow(id=each.id, content=content, **each.order._asdict(), **place)
            add_explanation(session, row)
            mark_for_assessment(session, [each.order.bug_id])


SOURCE = Explanations
