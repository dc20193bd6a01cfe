"""How a check stands."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.outcomes import combined_verdict, is_fallback
from compilewatch_common.patch_effects import Effect, Effects
from compilewatch_common.patch_work import PatchWork
from compilewatch_server.checks.schemas import Check, CheckVerdict, OwnCheck
from compilewatch_server.checks.store import CANCELLED, sides_of, unfinished
from compilewatch_server.db.models import BugRow, BuildRow, ChannelRow, CheckItemRow, CheckRow, now
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.web.paging import AnyRow, AnySelect

_NO_DETAILS = {"signature": None, "reason": "", "log": "", "detail": None}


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
    closed = select(BugRow.id).where(BugRow.id.in_(item.bug for item in items), ~viewer_of(session).readable)
    withheld = set(session.scalars(closed))
    verdicts = [
        _verdict(item, row.patch is not None, item.bug in withheld) for item in items if not item.needs
    ]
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
        cancelled=row.problem == CANCELLED,
        verdicts=verdicts,
        compile_work=PatchWork.of({item.bug: sides_of(item) for item in items if item.bug not in withheld}),
        summary=effects.sentence if effects and not row.problem else None,
    )


def select_unfinished(owner: str | None = None) -> AnySelect:
    """Select the unfinished checks of the token `owner`, or else everyone's, for `as_own_check`."""
    scripts = select(func.count()).where(CheckItemRow.check_id == CheckRow.id).scalar_subquery()
    own = CheckRow.id, CheckRow.token.label("owner"), CheckRow.created_at, CheckRow.started_at
    has = (column.is_not(None).label(f"has_{column.key}") for column in (CheckRow.script, CheckRow.patch))
    place = BuildRow.version.label("torch"), BuildRow.channel, ChannelRow.device
    query = unfinished().join(BuildRow).join(ChannelRow)
    query = query.where(CheckRow.token == owner) if owner else query
    return query.with_only_columns(*own, *has, *place, scripts.label("total"), maintain_column_froms=True)


def as_own_check(row: AnyRow) -> OwnCheck:
    what = "a script" if row.has_script else "1 bug" if row.total == 1 else f"{row.total:,} bugs"
    title = f"a check of {what}{' with a patch' if row.has_patch else ''}"
    return OwnCheck(**row._asdict(), title=title, state="running" if row.started_at else "queued")


def _verdict(item: CheckItemRow, is_patched: bool, withheld: bool) -> CheckVerdict:
    sides = sides_of(item)
    attempts = sides.seen[is_patched] or (sides.after if is_patched else sides.before)
    shown = next((each for each in attempts if each.kind), attempts[0])
    found = CheckVerdict(
        withheld=withheld,
        **shown.model_dump(include={"kind", "signature", "reason", "layer", "way"}),
        bug=item.bug,
        title=item.title,
        verdict=combined_verdict(each.verdict for each in attempts) or shown.verdict,
        fallback=is_fallback(shown.verdict, shown.graphs),
        log=shown.log or attempts[0].log,
        effect=sides.effect if is_patched else None,
        detail=sides.detail if is_patched else None,
    )
    return found.model_copy(update=_NO_DETAILS) if withheld else found
