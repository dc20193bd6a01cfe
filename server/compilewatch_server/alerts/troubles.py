"""Builds that are broken or blind. A run of builds with one trouble is told to each subscriber once."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby

from sqlalchemy import or_, select
from sqlalchemy.orm import Session, defer

from compilewatch_server.alerts.outbox import appeared_at
from compilewatch_server.db.models import BuildRow, now
from compilewatch_server.db.models.alerts import SilenceRow, SubscriberRow, SubscriptionRow
from compilewatch_server.store.freshness import ChannelBuild, Series, load_series
from compilewatch_server.store.known_builds import get_build

_RECENT = timedelta(days=7)


def untold_mark(session: Session, subscriber: int, series: Series, version: str) -> SilenceRow | None:
    """Return the row that records telling of this build's trouble, or None if it, or its like, was told."""
    tried = [build for build in series.builds if build.is_measured or _trouble(build)]
    for trouble, builds in groupby(tried, _trouble):
        marks = {build.version: f"{trouble[0]} {build.version}" for build in builds} if trouble else {}
        if version in marks:
            told = select(SilenceRow.mark).filter_by(subscriber_id=subscriber, channel=series.row.name)
            if session.scalar(told.where(SilenceRow.mark.in_(marks.values()))) is None:
                return SilenceRow(subscriber_id=subscriber, channel=series.row.name, mark=marks[version])
    return None


def untold_breakages(
    session: Session, subscriber: int | None = None
) -> Iterator[tuple[SubscriptionRow, BuildRow]]:
    """Pair each recently broken build with the subscriptions to every regression that have yet to hear."""
    is_broken = or_(BuildRow.trouble == "broken", BuildRow.build_error.is_not(None))
    query = select(BuildRow).options(defer(BuildRow.wheels)).where(is_broken)
    builds = [b for b in session.scalars(query.where(BuildRow.troubled_at > now() - _RECENT)) if _error(b)]
    if not builds:
        return
    general = select(SubscriptionRow).filter_by(topic="changes", state="active", bug_id=None, label=None)
    general = general.filter_by(subscriber_id=subscriber) if subscriber else general
    asking = session.scalars(general.join(SubscriberRow).where(SubscriberRow.transport != "github")).all()
    everything = load_series(session)
    for build in builds:
        series = everything[build.channel]
        is_newest = series.builds[-1].version == build.version
        latest_to_ask = build.troubled_at if is_newest else appeared_at(build)
        for row in asking:
            is_covered = row.channel in (None, build.channel) and (not row.types or "regressed" in row.types)
            is_news = latest_to_ask and row.created_at <= latest_to_ask
            if is_covered and is_news and untold_mark(session, row.subscriber_id, series, build.version):
                yield row, build


def claim_breakage(session: Session, subscriber: int, channel: str, version: str) -> str | None:
    """Return the exception that breaks a build, and record that it is told, unless it has been."""
    build = get_build(session, channel, version)
    error = _error(build)
    mark = untold_mark(session, subscriber, load_series(session)[channel], version) if error else None
    if mark is None:
        return None
    session.add(mark)
    return error


def _error(build: BuildRow) -> str | None:
    if build.trouble == "blind":
        return None
    return build.build_error or (build.trouble_reason if build.trouble == "broken" else None)


def _trouble(build: ChannelBuild) -> tuple[str, str | None] | None:
    if build.trouble == "blind":
        return "blind", None
    return ("broken", build.build_error) if build.trouble == "broken" or build.build_error else None
