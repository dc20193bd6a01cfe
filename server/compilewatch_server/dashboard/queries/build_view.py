"""One build, and what every bug did on it."""

from collections.abc import Iterable
from datetime import datetime
from typing import get_args

from pydantic import BaseModel, Field
from sqlalchemy import case, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.outcomes import Environment
from compilewatch_common.versions import pick_version
from compilewatch_common.vocabulary import Device, Kind, Mark, Trouble
from compilewatch_server.dashboard.queries.bugs import NamedBug
from compilewatch_server.dashboard.queries.builds import channel_named
from compilewatch_server.dashboard.queries.compile_work import WorkComparison, against_previous
from compilewatch_server.dashboard.queries.news import News, news
from compilewatch_server.db.models import BugRow, BuildRow, EnvironmentRow, PointRow, RunRow
from compilewatch_server.store.freshness import load_series
from compilewatch_server.store.run_cache import as_counted
from compilewatch_server.web.paging import Pager, pager

_CHANGES_OF_A_TYPE = 10
_WORST_FIRST = case({mark: place for place, mark in enumerate(get_args(Mark))}, value=PointRow.mark)


class Showing(BaseModel):
    """What one build says about one bug."""

    mark: Mark
    confirmed: bool = Field(description="False while a difference awaits its repeats.")
    run: str
    kind: Kind | None
    detail: str = Field(description="The signature, or why there is no verdict.")
    compile_work: int | None = Field(description="Null if it did not compile, or was not counted.")
    compile_seconds: float | None = Field(description="The run's `timings.compile`.")


class BuildItem(NamedBug):
    result: Showing


class BuildView(BaseModel):
    channel: str
    device: Device
    version: str
    date: datetime = Field(description="When it was published, or else first seen.")
    commit: str | None = Field(description="On main, if that is known; else `torch.version.git_version`.")
    listed: bool = Field(description="The index still offers it.")
    measured: bool = Field(description="Some bug has a result on it, `infra` aside.")
    previous: str | None = Field(description="The nearest older build with results.")
    next: str | None
    tally: dict[str, int] = Field(description="How many bugs have each mark.")
    environment: Environment | None = Field(description="That of one of its runs.")
    trouble: Trouble | None = Field(
        description="Why nothing could be judged here, if the cause is the build."
    )
    trouble_reason: str | None
    build_error: str | None = Field(description="What torch raises here even for a healthy program.")
    news: News
    compile_work: WorkComparison | None = Field(description="Null if no earlier build is comparable.")
    pager: Pager
    items: list[BuildItem]


def build_view(session: Session, channel: str, version: str, mark: Mark | None, page: int) -> BuildView:
    series = channel_named(load_series(session), channel)
    versions = [build.version for build in series.builds]
    picked = pick_version(version, versions)
    if picked is None:
        raise NotFound(f"{channel} has no build {version}")
    place = versions.index(picked)
    build, row = series.builds[place], session.get_one(BuildRow, series.builds[place].id)
    paging = pager(page, build.tally.get(mark, 0) if mark else sum(build.tally.values()))
    query = select(PointRow.bug_id).filter_by(build_id=build.id).order_by(_WORST_FIRST, PointRow.bug_id)
    query = query.where(PointRow.bug_id.in_(select(BugRow.id).filter_by(suite=None)))
    query = query.filter_by(mark=mark) if mark else query
    bugs = session.scalars(query.offset(paging.offset).limit(paging.size)).all()
    found, names = showings(session, bugs, [build.id]), titles(session, bugs)
    return BuildView(
        channel=channel,
        device=series.row.device,
        version=picked,
        date=build.date,
        commit=row.main_commit or row.commit,
        listed=row.listed,
        measured=build.is_measured,
        trouble=row.trouble,
        trouble_reason=row.trouble_reason,
        build_error=row.build_error,
        previous=next((b.version for b in reversed(series.builds[:place]) if b.is_measured), None),
        next=next((b.version for b in series.builds[place + 1 :] if b.is_measured), None),
        tally=build.tally,
        environment=environment(session, build.id),
        news=news(session, [(channel, picked)], _CHANGES_OF_A_TYPE)[channel, picked],
        compile_work=against_previous(session, series, build),
        pager=paging,
        items=[BuildItem(bug=bug, title=names[bug], result=found[bug, build.id]) for bug in bugs],
    )


def titles(session: Session, bugs: Iterable[str]) -> dict[str, str]:
    return dict(session.execute(select(BugRow.id, BugRow.title).where(BugRow.id.in_(bugs))).all())


def showings(session: Session, bugs: Iterable[str], builds: Iterable[int]) -> dict[tuple[str, int], Showing]:
    """Load what each of the builds says about each of the bugs."""
    counted = map(as_counted, ("verdict", "kind", "signature", "reason"))
    own = PointRow.bug_id, PointRow.build_id, PointRow.mark, PointRow.confirmed, PointRow.run_id
    query = select(*own, PointRow.compile_work, RunRow.timings["compile"].as_float(), *counted)
    query = query.join_from(PointRow, RunRow, RunRow.id == PointRow.run_id)
    query = query.join(BuildRow, BuildRow.id == PointRow.build_id)
    rows = session.execute(query.where(PointRow.bug_id.in_(bugs), PointRow.build_id.in_(builds)))
    return {
        (bug, build): Showing(
            mark=mark,
            confirmed=confirmed,
            run=run,
            kind=kind,
            detail=signature or ("" if verdict == "pass" else reason),
            compile_work=work,
            compile_seconds=seconds,
        )
        for bug, build, mark, confirmed, run, work, seconds, verdict, kind, signature, reason in rows
    }


def environment(session: Session, build_id: int) -> Environment | None:
    run = select(PointRow.run_id).where(PointRow.build_id == build_id, PointRow.mark != "infra")
    first = run.order_by(PointRow.bug_id).limit(1).scalar_subquery()
    facts = session.scalar(select(EnvironmentRow.facts).join(RunRow).where(RunRow.id == first))
    # Models belong to the one bug that ran, which may be a test of a private suite.
    return None if facts is None else Environment.model_validate(facts | {"models": {}})
