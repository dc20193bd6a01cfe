"""The operators' alert that a channel has gone quiet, sent once per silence."""

from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_server.alerts import content
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models.alerts import SilenceRow, SubscriptionRow
from compilewatch_server.store import freshness

_TOLD = {"quiet", "warning", "newest", "newest_at", "measured", "reached_at", "problem"}


def watch(database: Database, site: str) -> None:
    with database.read() as session:
        if not any(_untold(session)):
            return
    with database.write() as session:
        for silence, channel, causes in _untold(session):
            session.add(silence)
            content.compose(
                session, site, causes, "quiet", channel=channel.name, **channel.model_dump(include=_TOLD)
            )


def _untold(session: Session) -> Iterator[tuple[SilenceRow, freshness.Freshness, list[SubscriptionRow]]]:
    subscriptions = session.scalars(select(SubscriptionRow).filter_by(topic="quiet", state="active")).all()
    for channel in freshness.channels(session) if subscriptions else []:
        if not channel.quiet:
            continue
        mark = f"{channel.quiet} {channel.builds if channel.quiet == 'no_build' else channel.measured}"
        causes = defaultdict(list)
        for subscription in subscriptions:
            if subscription.channel in (None, channel.name):
                causes[subscription.subscriber_id].append(subscription)
        for subscriber, asking in causes.items():
            if session.get(SilenceRow, (subscriber, channel.name, mark)) is None:
                yield SilenceRow(subscriber_id=subscriber, channel=channel.name, mark=mark), channel, asking
