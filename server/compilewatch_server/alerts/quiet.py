"""The operators' alert that a channel has gone quiet or that a build is blind, sent once for each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_server.alerts import content, outbox, troubles
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models.alerts import SilenceRow, SubscriptionRow
from compilewatch_server.store import problems
from compilewatch_server.store.freshness import Series, freshness, load_series

_TOLD = {"quiet", "warning", "newest", "newest_at", "measured", "reached_at", "problem"}


class _Alert(NamedTuple):
    mark: SilenceRow
    causes: list[SubscriptionRow]
    data: dict[str, Any]


def watch(database: Database, site: str) -> None:
    """Queue the alerts that operators have yet to get."""
    with database.read() as session:
        if not any(_untold(session)):
            return
    with database.write() as session:
        for alert in _untold(session):
            session.add(alert.mark)
            delivery = content.compose(session, site, alert.causes, "quiet", **alert.data)
            outbox.name_by_content(session, delivery, site, alert.mark.channel, alert.mark.mark)


def _untold(session: Session) -> Iterator[_Alert]:
    subscriptions = session.scalars(select(SubscriptionRow).filter_by(topic="quiet", state="active")).all()
    if not subscriptions:
        return
    blind = [problem for problem in problems.standing(session) if problem.kind == "blind"]
    for name, series in load_series(session).items():
        by_subscriber = defaultdict(list)
        for subscription in subscriptions:
            if subscription.channel in (None, name):
                by_subscriber[subscription.subscriber_id].append(subscription)
        for causes in by_subscriber.values():
            yield from _of_channel(session, series, [each for each in blind if each.channel == name], causes)


def _of_channel(
    session: Session, series: Series, blind: Sequence[problems.Problem], causes: list[SubscriptionRow]
) -> Iterator[_Alert]:
    subscriber, channel = causes[0].subscriber_id, freshness(series)
    data = channel.model_dump(include=_TOLD) | {"channel": channel.name, "blind_build": None}
    for problem in blind:
        if mark := troubles.untold_mark(session, subscriber, series, problem.build or ""):
            told = {"quiet": "no_result", "warning": problem.text, "blind_build": problem.build}
            yield _Alert(mark, causes, data | told)
    is_explained = channel.quiet == "no_result" and any(problem.is_latest for problem in blind)
    silence = f"{channel.quiet} {channel.builds if channel.quiet == 'no_build' else channel.measured}"
    key = {"subscriber_id": subscriber, "channel": channel.name, "mark": silence}
    if channel.quiet and not is_explained and not session.get(SilenceRow, key):
        yield _Alert(SilenceRow(**key), causes, data)
