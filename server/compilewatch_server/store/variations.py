"""Stores and reads how the variants of fixed bugs fared."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import and_, select
from sqlalchemy.orm import Session

from compilewatch_common.variants import VariantReport, variants_sentence
from compilewatch_common.versions import version_key
from compilewatch_server.db.models import BugRow, BuildRow, VariationRow


class VariantCounts(NamedTuple):
    """A stored report in brief."""

    id: str
    build: str
    failing: int
    judged: int

    @property
    def sentence(self) -> str:
        return variants_sentence(self.failing, self.judged)

    def speaks_for(self, fix: str) -> bool:
        """Say whether it was made on the build that has this fix, or on a later one."""
        return version_key(self.build) >= version_key(fix)


def add_variation(session: Session, report: VariantReport, **place: Any) -> VariationRow:
    """Store a report, given its row's other columns. Its variants count only if the repro itself passed."""
    judged, failing = (report.judged, len(report.failing)) if report.verdict == "pass" else (0, 0)
    session.add(
        row := VariationRow(judged=judged, failing=failing, content=report.model_dump(mode="json"), **place)
    )
    return row


def latest_variations(session: Session, bug_ids: Collection[str] | None = None) -> dict[str, VariantCounts]:
    """Map each bug to its present revision's variation on the newest build."""
    counts = VariationRow.failing, VariationRow.judged
    query = (
        select(VariationRow.bug_id, VariationRow.id, BuildRow.version, *counts)
        .join_from(VariationRow, BuildRow)
        .join(BugRow, and_(BugRow.id == VariationRow.bug_id, BugRow.revision == VariationRow.revision))
        .order_by(VariationRow.finished_at)
    )
    rows = session.execute(query if bug_ids is None else query.where(VariationRow.bug_id.in_(bug_ids)))
    return {
        row[0]: VariantCounts._make(row[1:]) for row in sorted(rows, key=lambda row: version_key(row.version))
    }
