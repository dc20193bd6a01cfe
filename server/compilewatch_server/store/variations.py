"""Stores and reads how the variants of fixed bugs fared."""

import contextlib
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import and_, select, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import parse_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.jobs import Result
from compilewatch_common.variants import Variant, variants_sentence
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.db.models import BugRow, BuildRow, CandidateRow, ChangeRow, VariationRow, now
from compilewatch_server.db.models.alerts import NoticeRow


class Varied(NamedTuple):
    """A variation in brief."""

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


def add_variation(session: Session, result: Result, build_id: int, imported: bool) -> None:
    """Store a result's variants. Those that fail become candidates, and follow up the alerts of the fix."""
    assert result.variants
    report = result.variants
    is_fixed = report.verdict == "pass"
    session.add(
        VariationRow(
            id=result.id,
            bug_id=result.bug,
            revision=result.revision,
            build_id=build_id,
            finished_at=result.finished_at,
            judged=report.judged if is_fixed else 0,
            failing=len(report.failing) if is_fixed else 0,
            content=report.model_dump(mode="json"),
        )
    )
    if is_fixed and report.failing and not imported:
        for group in report.by_cause:
            _propose(session, result, next((each for each in group if each.verdict == "fail"), group[0]))
        fixes = select(ChangeRow.id).filter_by(bug_id=result.bug, revision=result.revision, type="fixed")
        idle = (
            NoticeRow.change_id.in_(fixes),
            NoticeRow.told.is_not(None),
            NoticeRow.waiting_since.is_(None),
        )
        session.execute(update(NoticeRow).where(*idle).values(waiting_since=now()))


def latest_variations(session: Session, bug_ids: Collection[str] | None = None) -> dict[str, Varied]:
    """Map each bug to its present revision's variation on the newest build."""
    counts = VariationRow.failing, VariationRow.judged
    query = (
        select(VariationRow.bug_id, VariationRow.id, BuildRow.version, *counts)
        .join_from(VariationRow, BuildRow)
        .join(BugRow, and_(BugRow.id == VariationRow.bug_id, BugRow.revision == VariationRow.revision))
        .order_by(VariationRow.finished_at)
    )
    rows = session.execute(query if bug_ids is None else query.where(VariationRow.bug_id.in_(bug_ids)))
    return {row[0]: Varied._make(row[1:]) for row in sorted(rows, key=lambda row: version_key(row.version))}


def _propose(session: Session, result: Result, variant: Variant) -> None:
    name = variant.id_under(result.bug)
    if session.scalar(select(CandidateRow.id).filter_by(variant=name)):
        return
    with contextlib.suppress(BadFile):  # A worker may send anything.
        bug = parse_bug(name, variant.script_under(result.bug), name)
        session.add(
            CandidateRow(
                upstream=session.get_one(BugRow, result.bug).meta.get("upstream", ""),
                parent=result.bug,
                variant=name,
                title=bug.title,
                state="pending",
                bug_id=name,
                script=bug.script,
                notes=[f"Its verdict on {result.build} is {variant.verdict}: {variant.reason}"],
            )
        )
        session.flush()
