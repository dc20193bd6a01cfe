"""Decides which part of the plan goes to each idle worker. It is pure."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from math import ceil
from typing import Any, NamedTuple

from compilewatch_common.targets import BuildSpec, runs_on
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.work.source import Batch

MAX_TASKS = 500
"""So that a new nightly does not wait long behind a large catalog's backfill."""


class WorkerInfo(NamedTuple):
    """A worker that is alive and fit."""

    name: str
    devices: Sequence[str]
    warm: tuple[str, str] | None
    """The channel and version of the build that it has ready."""
    slots: int
    is_idle: bool
    machine: str | None = None

    def can_run(self, build: BuildSpec) -> bool:
        has_wheel = not self.machine or any(runs_on(wheel, self.machine) for wheel in build.wheels)
        return has_wheel and build.device in self.devices


class Share(NamedTuple):
    """The orders of one job."""

    batch: Batch[Any]
    worker: str | None = None
    """Who has the build warm, or is among the few that can run it. Otherwise any worker will do."""


def share_out(
    batches: Sequence[Batch[Any]],
    workers: Sequence[WorkerInfo],
    room: Mapping[str, int],
    least: int,
    suspects: Collection[str],
) -> list[Share]:
    """Cut batches into at most `room` jobs for each device, so that none waits while the plan moves on.

    `least` subjects are worth an install. A suspect was running when a worker was lost, and runs alone.
    """
    able = {device: [worker for worker in workers if device in worker.devices] for device in room}
    pieces = [
        piece
        for batch in batches
        if room.get(batch.build.device, 0) > 0
        for piece in _pieces(batch, able[batch.build.device], least, suspects)
    ]
    idle, left = [worker for worker in workers if worker.is_idle], Counter(room)
    warm_and_busy = {worker.warm for worker in workers if not worker.is_idle}
    shares: list[Share] = []

    def order(piece: Batch[Any]) -> tuple[object, ...]:
        is_cold = all(worker.warm != _build(piece) for worker in idle)
        # A few runs are not worth an install while a busy worker has the build, and there is other work.
        can_wait = is_cold and len(piece.orders) < least and _build(piece) in warm_and_busy
        is_put_off = piece.source.takes_minutes or (
            can_wait and piece.urgency not in (Urgency.NEWEST, Urgency.CHECK)
        )
        return piece.turn, is_put_off, piece.urgency, is_cold, piece.rank

    while pieces := [piece for piece in pieces if left[piece.build.device] > 0]:
        piece = pieces.pop(min(range(len(pieces)), key=lambda n: order(pieces[n])))
        takers = [worker for worker in idle if worker.can_run(piece.build)]
        if not takers:
            continue
        worker = next((worker for worker in takers if worker.warm == _build(piece)), None)
        if not worker and not all(each.can_run(piece.build) for each in able[piece.build.device]):
            worker = takers[0]
        if worker:
            idle.remove(worker)
            warm_and_busy.add(_build(piece))
        left.subtract((worker or takers[0]).devices)
        shares.append(Share(piece, worker.name if worker else None))
    # Or a worker would take a job meant for anyone before its own arrived.
    return sorted(shares, key=lambda share: share.worker is None)


def _pieces(
    batch: Batch[Any], workers: Sequence[WorkerInfo], least: int, suspects: Collection[str]
) -> Iterator[Batch[Any]]:
    """Split a batch among workers, keeping the orders of each subject together."""
    groups = [list(group) for _, group in groupby(batch.orders, key=lambda order: order.subject)]
    plain = [group for group in groups if group[0].subject not in suspects]
    warm = [worker for worker in workers if worker.warm == _build(batch)]
    # Those that have paid for the install can share smaller pieces.
    among_warm = min(len(warm), ceil(len(plain) / max((worker.slots for worker in warm), default=1)))
    count = max(min(len(workers), len(plain) // least), among_warm, ceil(sum(map(len, plain)) / MAX_TASKS))
    if batch.source.takes_minutes:
        count = ceil(len(plain) / min(worker.slots for worker in workers))
    count = min(count, len(plain))
    for n in range(count):
        part = plain[ceil(n * len(plain) / count) : ceil((n + 1) * len(plain) / count)]
        yield replace(batch, orders=[order for group in part for order in group])
    yield from (replace(batch, orders=group) for group in groups if group[0].subject in suspects)


def _build(batch: Batch[Any]) -> tuple[str, str]:
    return batch.build.channel, batch.build.version
