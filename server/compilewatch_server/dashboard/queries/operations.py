"""What an operator watches: workers, the queue, and whatever is stuck."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_server.alerts import log
from compilewatch_server.checks.queries import as_own_check, select_unfinished
from compilewatch_server.checks.schemas import WaitingCheck
from compilewatch_server.dashboard.queries.builds import StandingProblem, standing_problems
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, PointRow, QueueRow, RunRow
from compilewatch_server.results.changes import OPEN
from compilewatch_server.store import activity
from compilewatch_server.store.freshness import Freshness, Series, freshness, load_series
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.store.run_cache import as_counted
from compilewatch_server.store.set_aside import SetAside, set_aside
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.paging import PAGE_SIZE, count
from compilewatch_server.web.schemas import Schema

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

    problems: list[StandingProblem] = Field(description="Everything that is wrong now. This list is whole.")
    workers: list[Worker]
    worker_count: int
    queue: list[QueuedJob] = Field(description="Most urgent first.")
    queued_jobs: int
    queued_runs: int
    checks: list[WaitingCheck] = Field(description="Those that are unfinished, oldest first.")
    check_count: int
    requested_bisections: int = Field(description="How many that someone asked for are unfinished.")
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
    broken = _broken(session, everything)
    checks = list(map(as_own_check, session.execute(select_unfinished())))
    asked = select(BisectionRow.channel).where(BisectionRow.requested, BisectionRow.stage.in_(OPEN))
    bisecting = session.scalars(asked).all()
    awaited = {*bisecting, *session.scalars(select(QueueRow.channel)), *(check.channel for check in checks)}
    view = Operations(
        problems=standing_problems(session),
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
        queued_runs=activity.runs_remaining(session),
        checks=[WaitingCheck(**dict(check)) for check in checks[:PAGE_SIZE]],
        check_count=len(checks),
        requested_bisections=len(bisecting),
        broken=broken[:PAGE_SIZE],
        broken_count=len(broken),
        set_aside=aside[:PAGE_SIZE],
        set_aside_count=len(aside),
        undelivered=log.undelivered(session)[:PAGE_SIZE],
        undelivered_count=log.count_undelivered(session),
        channels=list(map(freshness, everything.values())),
        catalog_problems=[problem.brief for problem in context.catalog.problems],
    )
    devices = {series.row.device for name, series in everything.items() if name in awaited}
    unserved = sorted(devices.difference(*(worker.devices.split() for worker in workers)))
    for kind, subject, text in _symptoms(view, unserved):
        view.problems.append(StandingProblem(kind=kind, subject=subject, text=text))
    return view


def _symptoms(view: Operations, unserved: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, subject and text of the problems that lie in the other lists.

    `unserved` are the devices for which something waits, and that no worker has.
    """
    if not view.workers and (unserved or view.queue):
        yield "worker", "", "Runs are waiting, and no worker has been heard from in the last minute."
    for device in unserved if view.workers else ():
        yield "worker", device, f"Runs are waiting for a {device.upper()} worker, and there is none."
    for worker in (worker for worker in view.workers if worker.problem):
        yield "worker", worker.name, f"The worker {worker.name} refuses work: {worker.problem}"
    yield from (("quiet", channel.name, channel.warning) for channel in view.channels if channel.warning)
    newest = {(channel.name, channel.newest) for channel in view.channels}
    for build in (build for build in view.broken if (build.channel, build.version) in newest):
        place, reason = f"{build.channel} {build.version}", build.reason or "see its log"
        yield "install", place, f"Our side broke on the newest build, {place}: {reason}"
    if view.set_aside:
        yield "set_aside", "", "Work that kept killing workers is set aside until `compilewatch retry`."
    for transport, error in dict.fromkeys(
        (each.transport, each.error) for each in view.undelivered if each.error
    ):
        yield "delivery", f"{transport} {error}", f"Alerts by {transport} were not delivered: {error}"


def _broken(session: Session, everything: dict[str, Series]) -> list[BrokenBuild]:
    """List the builds with `infra` results, newest first. A build's own trouble is a problem instead."""
    builds = {
        build.id: (name, build)
        for name, series in everything.items()
        for build in series.builds
        if "infra" in build.tally and not build.trouble
    }
    is_ours = func.coalesce(as_counted("trouble"), "package") == "package"
    samples = (
        select(PointRow.build_id, func.count().label("bugs"), func.min(RunRow.id).label("run"))
        .join(RunRow, RunRow.id == PointRow.run_id)
        .join(BuildRow, BuildRow.id == PointRow.build_id)
        .join(BugRow, BugRow.id == PointRow.bug_id)
        .where(PointRow.build_id.in_(builds), PointRow.mark == "infra", is_ours, viewer_of(session).readable)
        .group_by(PointRow.build_id)
        .subquery()
    )
    query = select(samples, RunRow.reason, RunRow.finished_at).join(RunRow, RunRow.id == samples.c.run)
    rows = sorted(session.execute(query), key=lambda row: (builds[row[0]][1].date, row[0]), reverse=True)
    return [
        BrokenBuild(
            channel=builds[key][0], version=builds[key][1].version, bugs=bugs, reason=reason, run=run, at=at
        )
        for key, bugs, run, reason, at in rows
    ]
