"""How a check stands."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.jobs import combined_verdict, is_fallback
from compilewatch_server.analysis.patch_effects import Effect, Effects
from compilewatch_server.db.models import ChannelRow, CheckItemRow, CheckRow, now
from compilewatch_server.store.checks import sides_of
from compilewatch_server.web.schemas.checks import Check, CheckVerdict


def get_check(session: Session, check_id: str) -> CheckRow:
    row = session.get(CheckRow, check_id)
    if row is None or row.expires_at <= now():
        raise NotFound("there is no such check, or it has expired")
    return row


def load_check(session: Session, site: str, check_id: str) -> Check:
    row = get_check(session, check_id)
    items = session.scalars(
        select(CheckItemRow).filter_by(check_id=row.id).order_by(CheckItemRow.position)
    ).all()
    verdicts = [_verdict(item, row.patch is not None) for item in items if not item.needs]
    unsettled: dict[str, Effect | None] = {item.bug: "not_run" for item in items if row.finished_at}
    effects = Effects.of(unsettled | {each.bug: each.effect for each in verdicts}) if row.patch else None
    return Check(
        **{name: getattr(row, name) for name in Check.model_fields if hasattr(CheckRow, name)},
        **(effects.model_dump() if effects else {}),
        url=f"{site}/checks/{row.id}",
        state="done" if row.finished_at else "running" if row.started_at else "queued",
        torch=row.build.version,
        channel=row.build.channel,
        device=session.get_one(ChannelRow, row.build.channel).device,
        total=len(items),
        verdicts=verdicts,
        summary=effects.sentence if effects and not row.problem else None,
    )


def _verdict(item: CheckItemRow, is_patched: bool) -> CheckVerdict:
    sides = sides_of(item)
    attempts = sides.seen[is_patched] or (sides.after if is_patched else sides.before)
    shown = next((each for each in attempts if each.kind), attempts[0])
    return CheckVerdict(
        **shown.model_dump(include={"kind", "signature", "reason", "layer", "way"}),
        bug=item.bug,
        title=item.title,
        verdict=combined_verdict(each.verdict for each in attempts) or shown.verdict,
        fallback=is_fallback(shown.verdict, shown.graphs),
        log=shown.log or attempts[0].log,
        effect=sides.effect if is_patched else None,
        detail=sides.detail if is_patched else None,
    )
