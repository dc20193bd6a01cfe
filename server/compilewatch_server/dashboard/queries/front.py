"""The top of the front page: what is new in each channel, and failing bugs over time."""

from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from compilewatch_server.dashboard.queries.builds import (
    StandingProblem,
    by_interest,
    channel_named,
    standing_problems,
)
from compilewatch_server.dashboard.queries.changes import ChangeFilter, select_changes
from compilewatch_server.dashboard.queries.compile_work import WorkComparison, against_previous
from compilewatch_server.dashboard.queries.news import News, news
from compilewatch_server.db.models import ChangeRow
from compilewatch_server.store.activity import Activity, work
from compilewatch_server.store.freshness import ChannelBuild, Freshness, Series, freshness
from compilewatch_server.web.context import WebContext

_CHANGES_OF_A_TYPE = 4
_BUILDS_LOOKED_BACK = 14
_MOST_BARS = 90


class ChannelNews(BaseModel):
    channel: Freshness
    tally: dict[str, int] = Field(description="How many bugs have each mark on the newest measured build.")
    news: News | None = Field(description="Of that build.")
    earlier: News | None = Field(description="If it fixed and broke nothing, the last recent build that did.")


class TrendPoint(BaseModel):
    build: str
    date: datetime
    failing: int = Field(description="Bugs that show their failure here, always or now and then.")
    passing: int
    silent: int = Field(description="Bugs that were run here and gave no evidence, or another failure.")


class Trend(BaseModel):
    channel: str
    points: list[TrendPoint] = Field(description=f"A long history is thinned to {_MOST_BARS} builds.")


class Front(BaseModel):
    work: Activity
    catalog_problems: list[str]
    problems: list[StandingProblem] = Field(description="Those that make what is shown incomplete.")
    channels: list[ChannelNews] = Field(description="The one asked for comes first, or else the main one.")
    trend: Trend | None
    compile_work: WorkComparison | None = Field(
        description="Of the first channel's newest measured build, if an earlier one is comparable."
    )


def front(session: Session, context: WebContext, everything: dict[str, Series], channel: str | None) -> Front:
    charted = channel_named(everything, channel) if channel else next(iter(by_interest(everything)), None)
    ordered = sorted(by_interest(everything), key=lambda series: series is not charted)
    recent = {each.row.name: each.measured[-_BUILDS_LOOKED_BACK:] for each in ordered if each.measured}
    newest = {name: builds[-1].version for name, builds in recent.items()}
    eventful = _last_eventful(session, recent)
    found = news(session, {*newest.items(), *eventful.items()}, _CHANGES_OF_A_TYPE)
    channels = []
    for series in ordered:
        name = series.row.name
        tally = recent[name][-1].tally if name in recent else {}
        latest = found[name, newest[name]] if name in newest else None
        earlier = found[name, eventful[name]] if name in eventful and eventful[name] != newest[name] else None
        channels.append(ChannelNews(channel=freshness(series), tally=tally, news=latest, earlier=earlier))
    newest_build = charted.measured[-1] if charted and charted.measured else None
    return Front(
        work=work(session),
        problems=[
            p for p in standing_problems(session) if p.is_latest or p.kind in ("catalog", "assessment")
        ],
        catalog_problems=[problem.brief for problem in context.catalog.problems],
        channels=channels,
        trend=_trend(charted) if charted and any(build.tally for build in charted.measured) else None,
        compile_work=against_previous(session, charted, newest_build) if charted and newest_build else None,
    )


def _last_eventful(session: Session, recent: dict[str, list[ChannelBuild]]) -> dict[str, str]:
    changes = select_changes(session, ChangeFilter()).where(
        ChangeRow.channel.in_(recent),
        ChangeRow.after.in_({build.version for builds in recent.values() for build in builds}),
        ChangeRow.type.not_in(("changed", "slower", "faster")),
    )
    query = changes.with_only_columns(ChangeRow.channel, ChangeRow.after).order_by(None).distinct()
    changed = {(name, version) for name, version in session.execute(query)}
    return {
        name: b.version for name, builds in recent.items() for b in builds if (name, b.version) in changed
    }


def _trend(series: Series) -> Trend:
    builds = series.measured
    step = -(-len(builds) // _MOST_BARS)
    # Of each stretch, the build that ran the most bugs: one that a bisection visited ran only a few.
    stretches = (builds[max(0, end - step) : end] for end in reversed(range(len(builds), 0, -step)))
    chosen = (max(reversed(stretch), key=lambda build: sum(build.tally.values())) for stretch in stretches)
    return Trend(channel=series.row.name, points=list(map(_trend_point, chosen)))


def _trend_point(build: ChannelBuild) -> TrendPoint:
    def total(*marks: str) -> int:
        return sum(build.tally.get(mark, 0) for mark in marks)

    return TrendPoint(
        build=build.version,
        date=build.date,
        failing=total("fail", "flaky"),
        passing=total("pass", "fallback"),
        silent=total("other", "skip", "infra"),
    )
