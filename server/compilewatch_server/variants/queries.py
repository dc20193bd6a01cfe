"""Reads how a bug's variants fared."""

from sqlalchemy.orm import Session

from compilewatch_common.variants import VariantReport
from compilewatch_server.db.models import VariationRow
from compilewatch_server.store.privacy import require_readable
from compilewatch_server.store.variations import latest_variations
from compilewatch_server.variants.schemas import Variants


def load_variants(session: Session, bug_id: str) -> Variants | None:
    require_readable(session, bug_id)
    varied = latest_variations(session, [bug_id]).get(bug_id)
    if varied is None:
        return None
    row = session.get_one(VariationRow, varied.id)
    report, place = VariantReport(**row.content), {"channel": row.build.channel, "build": varied.build}
    return Variants(
        **dict(report),
        **place,
        bug=bug_id,
        revision=row.revision,
        varied_at=row.finished_at,
        summary=report.sentence,
    )
