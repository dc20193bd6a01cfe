"""Channels and their builds."""

from datetime import datetime
from urllib.parse import unquote

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.versions import pick_version, version_key
from compilewatch_common.vocabulary import Device, Mark
from compilewatch_server.db.models import BuildRow, ChannelRow
from compilewatch_server.store import problems
from compilewatch_server.store.activity import work
from compilewatch_server.store.freshness import ChannelBuild, Series, freshness, load_series
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.paging import Paging
from compilewatch_server.web.schemas import Page, Schema


class Build(Schema):
    channel: str
    version: str
    published_at: datetime | None
    commit: str | None
    listed: bool = Field(description="The index still offers it.")
    wheels: list[str]
    main_commit: str | None = Field(None, description="On main, once a bisection has looked it up.")
    tally: dict[Mark, int] = Field({}, description="How many bugs have each mark here.")


class Channel(Schema):
    name: str
    device: Device
    polled_at: datetime | None
    reached_at: datetime | None
    problem: str | None
    builds: int
    newest: str | None


class Overview(Schema):
    activity: str
    remaining: int = Field(description="Runs that are planned and due.")
    channels: list[Channel]
    catalog_problems: list[str]


class StandingProblem(problems.Problem):
    """Something that is wrong now, and needs an operator."""


def standing_problems(session: Session) -> list[StandingProblem]:
    return [StandingProblem(**dict(problem)) for problem in problems.standing(session)]


def validate_channel(session: Session, name: str | None) -> None:
    if name and session.get(ChannelRow, name) is None:
        raise NotFound(f"there is no channel {name}")


def build_list(
    session: Session, paging: Paging, channel: str | None = None, torch: str | None = None
) -> Page[Build]:
    """Load a page of builds. SQL cannot order versions, so the page is chosen by name first."""
    query = select(BuildRow.id, BuildRow.version, BuildRow.channel)
    names = session.execute(query.filter_by(channel=channel) if channel else query).all()
    if torch:
        version = pick_version(torch, (row.version for row in names))
        names = [row for row in names if row.version == version]
    chosen = paging.page(names, lambda row: (version_key(row[1]), row[2]))
    ids = [row.id for row in chosen.items]
    rows = {row.id: row for row in session.scalars(select(BuildRow).where(BuildRow.id.in_(ids)))}
    return Page(items=[_build(rows[key]) for key in ids], next=chosen.next)


def load_overview(session: Session, context: WebContext) -> Overview:
    everything = load_series(session).values()
    channels = [Channel(**dict(freshness(each)), polled_at=each.row.polled_at) for each in everything]
    briefs = [problem.brief for problem in context.catalog.problems]
    return Overview(**dict(work(session)), channels=channels, catalog_problems=briefs)


def _build(row: BuildRow) -> Build:
    return Build(
        **{name: getattr(row, name) for name in Build.model_fields.keys() - {"wheels"}},
        # Names alone: a private index's addresses can carry its password.
        wheels=[unquote(wheel["filename"]) for wheel in row.wheels],
    )


def channel_named(everything: dict[str, Series], name: str) -> Series:
    if name not in everything:
        raise NotFound(f"there is no channel {name}")
    return everything[name]


def nearest_measured(version: str, builds: list[ChannelBuild]) -> str | None:
    """Find the measured build closest to a version: of its own sort, release or nightly, if there is one."""
    wanted = version_key(version)

    def distance(other: str) -> tuple[int, ...]:
        key = version_key(other)
        parts = zip(*((v.major, v.minor, v.micro, v.dev or 0) for v in (key, wanted)), strict=True)
        return key.is_devrelease != wanted.is_devrelease, *(abs(one - another) for one, another in parts)

    return min((build.version for build in builds if build.is_measured), key=distance, default=None)


def by_interest(everything: dict[str, Series]) -> list[Series]:
    """Order channels: those with results first, then CPU before CUDA, then nightlies before releases."""
    return sorted(
        everything.values(),
        key=lambda each: (not each.measured, each.row.device, not each.is_nightly),
    )
