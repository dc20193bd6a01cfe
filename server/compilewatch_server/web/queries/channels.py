"""Channels and their builds."""

from collections import defaultdict
from urllib.parse import unquote

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_server.analysis.versions import pick_version, version_key
from compilewatch_server.db.models import BuildRow, ChannelRow
from compilewatch_server.store import activity, queue
from compilewatch_server.web import schemas
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.paging import Paging


def channel_rows(session: Session) -> list[ChannelRow]:
    return list(session.scalars(select(ChannelRow).order_by(ChannelRow.name)))


def check_channel(session: Session, name: str | None) -> None:
    if name and session.get(ChannelRow, name) is None:
        raise NotFound(f"there is no channel {name}")


def builds(session: Session, channel: str | None) -> list[schemas.Build]:
    query = select(BuildRow).filter_by(channel=channel) if channel else select(BuildRow)
    return [_build(row) for row in session.scalars(query)]


def build_page(
    session: Session, paging: Paging, channel: str | None = None, torch: str | None = None
) -> schemas.Page[schemas.Build]:
    """SQL cannot order versions, so the page is chosen from their names alone, and then loaded."""
    query = select(BuildRow.id, BuildRow.version, BuildRow.channel)
    names = session.execute(query.filter_by(channel=channel) if channel else query).all()
    if torch:
        version = pick_version(torch, (row.version for row in names))
        names = [row for row in names if row.version == version]
    chosen = paging.page(names, lambda row: (version_key(row[1]), row[2]))
    ids = [row.id for row in chosen.items]
    rows = {row.id: row for row in session.scalars(select(BuildRow).where(BuildRow.id.in_(ids)))}
    return schemas.Page(items=[_build(rows[key]) for key in ids], next=chosen.next)


def overview(session: Session, context: WebContext) -> schemas.Overview:
    versions: dict[str, list[str]] = defaultdict(list)
    for name, version in session.connection().execute(select(BuildRow.channel, BuildRow.version)).all():
        versions[name].append(version)
    return schemas.Overview(
        activity="; ".join(row.activity for row in activity.live_workers(session) if row.activity),
        remaining=queue.remaining(session),
        channels=[
            schemas.Channel(
                **{n: getattr(row, n) for n in ("name", "device", "polled_at", "reached_at", "problem")},
                builds=len(versions[row.name]),
                newest=max(versions[row.name], key=version_key, default=None),
            )
            for row in channel_rows(session)
        ],
        catalog_problems=[problem.brief for problem in context.catalog.problems],
    )


def _build(row: BuildRow) -> schemas.Build:
    return schemas.Build(
        **{name: getattr(row, name) for name in schemas.Build.model_fields.keys() - {"wheels"}},
        # Names alone: a private index's addresses can carry its password.
        wheels=[unquote(wheel["filename"]) for wheel in row.wheels],
    )
