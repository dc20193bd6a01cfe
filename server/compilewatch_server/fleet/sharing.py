"""Decides which part of the plan goes to each idle worker. It is pure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil
from typing import NamedTuple

from compilewatch_server.history.reading import Urgency
from compilewatch_server.jobs import MAX_TASKS
from compilewatch_server.planner import Batch, Wish


class Hand(NamedTuple):
    """A worker that is alive and fit."""

    name: str
    warm: tuple[str, str] | None
    """The channel and version of the build that it has ready."""
    slots: int
    is_idle: bool


@dataclass(frozen=True)
class Share:
    """One job."""

    batch: Batch
    wishes: list[Wish]
    urgency: Urgency
    worker: str | None = None
    """Who has the build warm. Otherwise any worker will do."""

    @property
    def build(self) -> tuple[str, str]:
        return self.batch.build.channel, self.batch.build.version


def share_out(
    batches: Sequence[Batch], hands: Sequence[Hand], room: int, least: int, suspects: Collection[str]
) -> list[Share]:
    """At most `room` jobs for one device, so that nothing waits in the broker while the plan moves on.

    `least` bugs are worth an install. A suspect was running when a worker was lost, and runs alone.
    """
    pieces = [piece for batch in batches for piece in _pieces(batch, hands, least, suspects)]
    idle = [hand for hand in hands if hand.is_idle]
    warm_and_busy = {hand.warm for hand in hands if not hand.is_idle}
    shares: list[Share] = []

    def order(piece: Share) -> tuple[object, ...]:
        is_cold = all(hand.warm != piece.build for hand in idle)
        # A few runs are not worth an install while a busy worker has the build, and there is other work.
        can_wait = is_cold and len(piece.wishes) < least and piece.build in warm_and_busy
        return can_wait and piece.urgency != Urgency.NEWEST, piece.urgency, is_cold, piece.batch.priority[1]

    while pieces and len(shares) < room:
        piece = pieces.pop(min(range(len(pieces)), key=lambda n: order(pieces[n])))
        hand = next((hand for hand in idle if hand.warm == piece.build), None)
        if hand:
            idle.remove(hand)
            warm_and_busy.add(hand.warm)
        shares.append(replace(piece, worker=hand.name if hand else None))
    # Or a worker would take a job meant for anyone before its own arrived.
    return sorted(shares, key=lambda share: share.worker is None)


def _pieces(batch: Batch, hands: Sequence[Hand], least: int, suspects: Collection[str]) -> Iterator[Share]:
    """A bug's attempts stay together. Urgent runs carry no backfill with them."""
    by_urgency: dict[Urgency, list[list[Wish]]] = {}
    for _, group in groupby(batch.wishes, key=lambda wish: wish.bug_id):
        wishes = list(group)
        by_urgency.setdefault(_urgency(batch, wishes[0]), []).append(wishes)
    warm = [hand for hand in hands if hand.warm == (batch.build.channel, batch.build.version)]
    for urgency, groups in by_urgency.items():
        bugs = [wishes for wishes in groups if wishes[0].bug_id not in suspects]
        # Those that have paid for the install can share smaller pieces.
        among_warm = min(len(warm), ceil(len(bugs) / max((hand.slots for hand in warm), default=1)))
        count = max(min(len(hands), len(bugs) // least), among_warm, ceil(sum(map(len, bugs)) / MAX_TASKS))
        count = min(count, len(bugs))
        for n in range(count):
            part = bugs[ceil(n * len(bugs) / count) : ceil((n + 1) * len(bugs) / count)]
            yield Share(batch, [wish for wishes in part for wish in wishes], urgency)
        yield from (Share(batch, wishes, urgency) for wishes in groups if wishes[0].bug_id in suspects)


def _urgency(batch: Batch, wish: Wish) -> Urgency:
    """A batch is as urgent as its most urgent wish. Its first runs need not be."""
    urgency, rank = batch.priority
    if not wish.is_first:
        return urgency
    return max(urgency, Urgency.BISECTION if wish.probe else Urgency.BACKFILL if rank else Urgency.NEWEST)
