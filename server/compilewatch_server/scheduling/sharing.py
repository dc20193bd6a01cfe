"""Decides which part of the plan goes to each idle worker. It is pure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil
from typing import NamedTuple

from compilewatch_common.jobs import BuildSpec
from compilewatch_common.wheels import runs_on
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.scheduling.jobs import MAX_TASKS
from compilewatch_server.scheduling.planner import Batch, PlannedRun


class WorkerInfo(NamedTuple):
    """A worker that is alive and fit."""

    name: str
    warm: tuple[str, str] | None
    """The channel and version of the build that it has ready."""
    slots: int
    is_idle: bool
    machine: str | None = None

    def can_run(self, build: BuildSpec) -> bool:
        return not self.machine or any(runs_on(wheel, self.machine) for wheel in build.wheels)


@dataclass(frozen=True)
class Share:
    """One job."""

    batch: Batch
    runs: list[PlannedRun]
    urgency: Urgency
    worker: str | None = None
    """Who has the build warm, or is among the few that can run it. Otherwise any worker will do."""

    @property
    def build(self) -> tuple[str, str]:
        return self.batch.build.channel, self.batch.build.version


def share_out(
    batches: Sequence[Batch], workers: Sequence[WorkerInfo], room: int, least: int, suspects: Collection[str]
) -> list[Share]:
    """Cut one device's batches into at most `room` jobs, so that none waits while the plan moves on.

    `least` bugs are worth an install. A suspect was running when a worker was lost, and runs alone.
    """
    pieces = [piece for batch in batches for piece in _pieces(batch, workers, least, suspects)]
    idle = [worker for worker in workers if worker.is_idle]
    warm_and_busy = {worker.warm for worker in workers if not worker.is_idle}
    shares: list[Share] = []

    def order(piece: Share) -> tuple[object, ...]:
        is_cold = all(worker.warm != piece.build for worker in idle)
        # A few runs are not worth an install while a busy worker has the build, and there is other work.
        can_wait = is_cold and len(piece.runs) < least and piece.build in warm_and_busy
        is_put_off = piece.batch.is_study or (
            can_wait and piece.urgency not in (Urgency.NEWEST, Urgency.CHECK)
        )
        return is_put_off, piece.urgency, is_cold, piece.batch.priority[1]

    while pieces and len(shares) < room:
        piece = pieces.pop(min(range(len(pieces)), key=lambda n: order(pieces[n])))
        worker = next((worker for worker in idle if worker.warm == piece.build), None)
        if not worker and not all(each.can_run(piece.batch.build) for each in workers):
            worker = next((each for each in idle if each.can_run(piece.batch.build)), None)
            if worker is None:
                continue
        if worker:
            idle.remove(worker)
            warm_and_busy.add(piece.build)
        shares.append(replace(piece, worker=worker.name if worker else None))
    # Or a worker would take a job meant for anyone before its own arrived.
    return sorted(shares, key=lambda share: share.worker is None)


def _pieces(
    batch: Batch, workers: Sequence[WorkerInfo], least: int, suspects: Collection[str]
) -> Iterator[Share]:
    """Split a batch by urgency and among workers, keeping each bug's attempts together."""
    by_urgency: dict[Urgency, list[list[PlannedRun]]] = {}
    for _, group in groupby(batch.runs, key=lambda run: run.bug_id):
        runs = list(group)
        by_urgency.setdefault(_urgency(batch, runs[0]), []).append(runs)
    warm = [worker for worker in workers if worker.warm == (batch.build.channel, batch.build.version)]
    for urgency, groups in by_urgency.items():
        bugs = [runs for runs in groups if runs[0].bug_id not in suspects]
        # Those that have paid for the install can share smaller pieces.
        among_warm = min(len(warm), ceil(len(bugs) / max((worker.slots for worker in warm), default=1)))
        count = max(min(len(workers), len(bugs) // least), among_warm, ceil(sum(map(len, bugs)) / MAX_TASKS))
        if batch.is_study:
            count = ceil(len(bugs) / min(worker.slots for worker in workers))
        count = min(count, len(bugs))
        for n in range(count):
            part = bugs[ceil(n * len(bugs) / count) : ceil((n + 1) * len(bugs) / count)]
            yield Share(batch, [run for runs in part for run in runs], urgency)
        yield from (Share(batch, runs, urgency) for runs in groups if runs[0].bug_id in suspects)


def _urgency(batch: Batch, run: PlannedRun) -> Urgency:
    """Give one run's urgency, which for a first run may be lower than its batch's."""
    urgency, rank = batch.priority
    if not run.is_first:
        return urgency
    return max(urgency, Urgency.BISECTION if run.probe else Urgency.BACKFILL if rank else Urgency.NEWEST)
