"""Looks builds up. The names of every channel's builds are read again only when one has been added."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.answer import count_releases
from compilewatch_server.db.models import BuildRow, ChannelRow


@dataclass(frozen=True)
class KnownBuilds:
    """One channel's builds."""

    device: Device
    order: list[str]
    """Their versions, oldest first."""
    ids: dict[str, int]
    releases: int


_STAMP = select(
    ChannelRow.name,
    ChannelRow.device,
    select(func.max(BuildRow.id)).scalar_subquery(),
    select(func.count()).select_from(BuildRow).scalar_subquery(),
).order_by(ChannelRow.name)
_last_read: WeakKeyDictionary[object, tuple[Any, dict[str, KnownBuilds]]] = WeakKeyDictionary()


def get_build(session: Session, channel: str, version: str) -> BuildRow:
    """Return a build that must exist."""
    return session.scalars(select(BuildRow).filter_by(channel=channel, version=version)).one()


def known_builds(session: Session) -> dict[str, KnownBuilds]:
    """Return every channel's builds, by name. Callers share the result, and must not change it."""
    stamp = session.connection().execute(_STAMP).all()
    seen, found = _last_read.get(session.get_bind(), (None, {}))
    if seen != stamp:
        rows = session.connection().execute(select(BuildRow.channel, BuildRow.version, BuildRow.id))
        ordered, found = sorted(rows, key=lambda row: version_key(row[1])), {}
        for name, device, *_ in stamp:
            ids = {version: key for channel, version, key in ordered if channel == name}
            found[name] = KnownBuilds(device, list(ids), ids, count_releases(ids))
        _last_read[session.get_bind()] = stamp, found
    return found
