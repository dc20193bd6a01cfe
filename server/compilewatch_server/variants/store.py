"""Stores how a bug's variants fared, and acts on those that fail."""

import contextlib
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import parse_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.variants import Variant, VariantReport
from compilewatch_server.db.models import BugRow, CandidateRow, ChangeRow, VariationRow, now
from compilewatch_server.db.models.alerts import NoticeRow
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.variations import add_variation


def store_report(session: Session, report: VariantReport, **place: Any) -> None:
    """Store a report. Variants that fail become candidates, and follow up the alerts of the fix."""
    row = add_variation(session, report, **place)
    if row.failing:
        for group in report.by_cause:
            _propose(session, row, next((each for each in group if each.verdict == "fail"), group[0]))
        fixes = select(ChangeRow.id).filter_by(bug_id=row.bug_id, revision=row.revision, type="fixed")
        idle = NoticeRow.change_id.in_(fixes), NoticeRow.told.is_not(None), NoticeRow.waiting_since.is_(None)
        session.execute(update(NoticeRow).where(*idle).values(waiting_since=now()))
    mark_for_assessment(session, [row.bug_id])


def _propose(session: Session, row: VariationRow, variant: Variant) -> None:
    name = variant.id_under(row.bug_id)
    if session.scalar(select(CandidateRow.id).filter_by(variant=name)):
        return
    with contextlib.suppress(BadFile):  # A worker may send anything.
        bug = parse_bug(name, variant.script_under(row.bug_id), name)
        session.add(
            CandidateRow(
                upstream=session.get_one(BugRow, row.bug_id).meta.get("upstream", ""),
                parent=row.bug_id,
                variant=name,
                title=bug.title,
                state="pending",
                bug_id=name,
                script=bug.script,
                notes=[f"Its verdict on {row.build.version} is {variant.verdict}: {variant.reason}"],
            )
        )
        session.flush()
