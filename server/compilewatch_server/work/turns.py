"""Shares out the time of a sweep that may not get through everything, so that no work waits for ever.

Urgency alone would repeat the same night: the same bugs on each new nightly, no time for a bisection, and the
same task that cannot end in time. So a sweep with a time limit departs from it in three ways.

- On the newest build, the bugs whose latest result is oldest go first.
- A bisection that the last sweep did not move leads, for up to half of this one.
- Work that has run in vain for more than half a sweep goes last.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import (
    BuildRow,
    ChannelRow,
    CommitRunRow,
    NeedRow,
    OverrunRow,
    RunRow,
    StandingRow,
)
from compilewatch_server.work.builds import wanted_ids
from compilewatch_server.work.overruns import preparation
from compilewatch_server.work.source import Batch, Order, Scope

LEADS = -1
"""The `turn` of a batch that goes before all others."""
_HOPELESS_SWEEPS = 2
"""A bisection's step that has run in vain for so many sweeps' time cannot fit in one, and leads no more."""


class Turns:
    def __init__(self, session: Session, scope: Scope, seconds: float) -> None:
        """Begin a sweep that has `seconds` for its work. The channels must not have been polled yet."""
        self._seconds, self._halfway = seconds, time.monotonic() + seconds / 2
        self._passed_over = set(_passed_over(session, scope))

    def arrange(self, session: Session, batches: Iterable[Batch[Any]]) -> Iterator[Batch[Any]]:
        """Split batches by the turn of each order."""
        rows = session.scalars(select(OverrunRow).order_by(OverrunRow.cut_at))
        # Those that go last take turns too: what was cut longest ago is tried first.
        overruns = {(row.device, row.subject): (place, row.seconds) for place, row in enumerate(rows, 1)}
        leading = self._leading()
        for batch in batches:
            build, by_turn = batch.build, defaultdict(list)
            of_the_build = overruns.get((build.device, preparation(build.channel, build.version)), (0, 0))
            for order in _stalest_first(session, batch) if batch.urgency == Urgency.NEWEST else batch.orders:
                own = overruns.get((build.device, order.subject), (0, 0))
                place, in_vain = max(own, of_the_build, key=lambda each: each[1])
                leads = batch.urgency == Urgency.BISECTION and (build.channel, order.bug_id) in leading
                if leads and in_vain < _HOPELESS_SWEEPS * self._seconds:
                    by_turn[LEADS].append(order)
                else:
                    by_turn[place if in_vain > self._seconds / 2 else 0].append(order)
            yield from (replace(batch, orders=orders, turn=turn) for turn, orders in by_turn.items())

    def awaits_commits(self, session: Session) -> bool:
        """Say whether a bisection that leads is searching commits, so that its runs must wait for git."""
        query = select(BuildRow.channel, NeedRow.bug_id).join_from(NeedRow, BuildRow)
        return any(
            tuple(row) in self._leading() for row in session.execute(query.where(NeedRow.commit != ""))
        )

    def _leading(self) -> set[tuple[str, str]]:
        return self._passed_over if time.monotonic() < self._halfway else set()


def _passed_over(session: Session, scope: Scope) -> Iterator[tuple[str, str]]:
    """Yield the channel and bug of each open bisection that has had no run since the last sweep's poll."""
    for channel in scope.channels:
        polled_at = session.scalar(select(ChannelRow.polled_at).filter_by(name=channel.name))
        needs = select(NeedRow.bug_id).filter_by(urgency=int(Urgency.BISECTION)).join(BuildRow)
        waiting = set(session.scalars(needs.where(BuildRow.channel == channel.name)))
        if not (polled_at and waiting):
            continue
        newest = list(wanted_ids(session, channel).values())[-1:]
        for table, ignored in ((RunRow, newest), (CommitRunRow, [])):
            moved = select(table.bug_id).join(BuildRow, BuildRow.id == table.build_id)
            moved = moved.where(table.bug_id.in_(waiting), table.finished_at > polled_at)
            waiting -= set(
                session.scalars(moved.where(BuildRow.channel == channel.name, BuildRow.id.not_in(ignored)))
            )
        yield from ((channel.name, bug_id) for bug_id in waiting)


def _stalest_first(session: Session, batch: Batch[Any]) -> list[Order]:
    """Sort a batch's orders by the last build that ran their bug. Those of one bug stay together."""
    query = select(StandingRow.bug_id, StandingRow.latest).filter_by(channel=batch.build.channel)
    latest = dict(session.execute(query).all())
    return sorted(batch.orders, key=lambda order: version_key(latest.get(order.bug_id) or "0"))
