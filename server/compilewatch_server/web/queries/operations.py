"""What an operator watches: workers, the queue, and whatever is stuck."""

from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_server.alerts import log
from compilewatch_server.db.models import PointRow, QueueRow, RunRow
from compilewatch_server.store import activity, queue
from compilewatch_server.store.fleet_status import SetAside, set_aside
from compilewatch_server.store.freshness import Freshness, Series, freshness, load_series
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.queries.paging import PAGE_SIZE, count
from compilewatch_server.web.schemas.base import Schema

_QUEUE_SHOWN = 20


class Worker(BaseModel):
    name: str
    devices: list[str]
    activity: str = Field(description="Empty while it is idle.")
    problem: str | None = Field(description="Why it refuses work.")
    seen_at: datetime


class QueuedJob(Schema):
    channel: str
    version: str
    commit: str = Field(description="The commit to lay over the build, or empty.")
    urgency: str
    runs: int


class BrokenBuild(BaseModel):
    """A build on which our side broke, as it does when the install fails."""

    channel: str
    version: str
    bugs: int = Field(description="How many have only `infra` results there.")
    reason: str
    run: str
    at: datetime


class Operations(BaseModel):
    """Each list is cut short at 50 entries or fewer; the counts are whole."""

    workers: list[Worker]
    worker_count: int
    queue: list[QueuedJob] = Field(description="Most urgent first.")
    queued_jobs: int
    queued_runs: int
    broken: list[BrokenBuild]
    broken_count: int
    set_aside: list[SetAside]
    set_aside_count: int
    undelivered: list[log.Delivery]
    undelivered_count: int
    channels: list[Freshness]
    catalog_problems: list[str]


def operations(session: Session, context: WebContext) -> Operations:
    everything, workers, aside = load_series(session), activity.live_workers(session), set_aside(session)
    queued = session.scalars(select(QueueRow).order_by(QueueRow.position).limit(_QUEUE_SHOWN))
    return Operations(
        workers=[
            Worker(
                name=w.name,
                devices=w.devices.split(),
                activity=w.activity,
                problem=w.problem,
                seen_at=w.seen_at,
            )
            for w in sorted(workers, key=lambda worker: not worker.problem)[:PAGE_SIZE]
        ],
        worker_count=len(workers),
        queue=list(map(QueuedJob.model_validate, queued)),
        queued_jobs=count(session, select(QueueRow.position)),
        queued_runs=queue.remaining(session),
        broken=_broken(session, everything),
        broken_count=sum("infra" in build.tally for series in everything.values() for build in series.builds),
        set_aside=aside[:PAGE_SIZE],
        set_aside_count=len(aside),
        undelivered=log.undelivered(session)[:PAGE_SIZE],
        undelivered_count=log.count_undelivered(session),
        channels=list(map(freshness, everything.values())),
        catalog_problems=[problem.brief for problem in context.catalog.problems],
    )


def _broken(session: Session, everything: dict[str, Series]) -> list[BrokenBuild]:
    builds = [(name, b) for name, series in everything.items() for b in series.builds if "infra" in b.tally]
    newest = sorted(builds, key=lambda each: (each[1].date, each[1].id), reverse=True)[:PAGE_SIZE]
    points = PointRow.build_id.in_([build.id for _, build in newest]), PointRow.mark == "infra"
    samples = select(func.min(PointRow.run_id)).where(*points).group_by(PointRow.build_id)
    runs = {run.build_id: run for run in session.scalars(select(RunRow).where(RunRow.id.in_(samples)))}
    return [
        BrokenBuild(
            channel=name,
            version=build.version,
            bugs=build.tally["infra"],
            reason=runs[build.id].reason,
            run=runs[build.id].id,
            at=runs[build.id].finished_at,
        )
        for name, build in newest
        if build.id in runs
    ]
