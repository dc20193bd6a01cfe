"""How fresh each channel is, and when one counts as quiet. Pages and alerts share this."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Device, Trouble
from compilewatch_server.db.models import BuildRow, ChannelRow, now

# Nightlies miss a day or two now and then, and releases come every two to three months.
NIGHTLY_PATIENCE = timedelta(days=3)
RELEASE_PATIENCE = timedelta(days=120)
RESULT_PATIENCE = timedelta(days=1)
_DAILY = timedelta(days=1)


class ChannelBuild(NamedTuple):
    id: int
    version: str
    date: datetime
    """When it was published, or else first seen."""
    first_seen_at: datetime
    tally: dict[str, int]
    is_measured: bool
    trouble: Trouble | None = None
    build_error: str | None = None


@dataclass
class Series:
    """A channel and its builds, oldest first."""

    row: ChannelRow
    builds: list[ChannelBuild]
    others_built_at: datetime | None = None
    """The date of the newest nightly in any other channel."""

    @property
    def is_nightly(self) -> bool:
        return (
            version_key(self.builds[-1].version).is_devrelease if self.builds else "nightly" in self.row.name
        )

    @cached_property
    def measured(self) -> list[ChannelBuild]:
        return [build for build in self.builds if build.is_measured]


class Freshness(BaseModel):
    name: str
    device: Device
    nightly: bool
    builds: int
    newest: str | None
    newest_at: datetime | None
    measured: str | None = Field(description="The newest build with a result.")
    reached_at: datetime | None = Field(description="When its index last answered.")
    problem: str | None = Field(description="Why the last look at its index failed.")
    imported: bool = Field(description="It is known only from imported history, so nothing new is expected.")
    quiet: Literal["no_build", "no_result"] | None = Field(description="What has failed to arrive in time.")
    warning: str | None = Field(description="The same, in a sentence.")


def load_series(session: Session) -> dict[str, Series]:
    """Read every channel with its builds, sorted by name."""
    found = {row.name: Series(row, []) for row in session.scalars(select(ChannelRow).order_by("name"))}
    # Every page reads every build, and few of them ever change. As text, they need decoding only once.
    texts = (cast(column, Text) for column in (BuildRow.published_at, BuildRow.first_seen_at, BuildRow.tally))
    state = BuildRow.tests_run, BuildRow.trouble, BuildRow.build_error
    query = select(BuildRow.channel, BuildRow.id, BuildRow.version, *texts, *state)
    for row in session.connection().execute(query.order_by(BuildRow.id)).all():
        found[row[0]].builds.append(_listed(*row[1:]))
    for series in found.values():
        series.builds.sort(key=lambda build: version_key(build.version))
    dates = {name: each.builds[-1].date for name, each in found.items() if each.builds and each.is_nightly}
    for name, series in found.items():
        series.others_built_at = max((date for other, date in dates.items() if other != name), default=None)
    return found


@lru_cache(maxsize=20_000)
def _listed(
    key: int,
    version: str,
    published: str | None,
    seen: str,
    tally: str,
    tests_run: int,
    trouble: Trouble | None,
    error: str | None,
) -> ChannelBuild:
    moments = (datetime.fromisoformat(text) for text in (published or seen, seen))
    date, first_seen = (each.replace(tzinfo=each.tzinfo or UTC).astimezone(UTC) for each in moments)
    marks = json.loads(tally)
    is_measured = bool(marks.keys() - {"infra"} or tests_run)
    return ChannelBuild(key, version, date, first_seen, marks, is_measured, trouble, error)


def channels(session: Session, at: datetime | None = None) -> list[Freshness]:
    return [freshness(series, at) for series in load_series(session).values()]


def freshness(series: Series, at: datetime | None = None) -> Freshness:
    row, builds, at = series.row, series.builds, at or now()
    measured = next((build for build in reversed(builds) if build.is_measured), None)
    quiet, warning = _silence(series, at) if row.polled_at and builds else (None, None)
    return Freshness(
        name=row.name,
        device=row.device,
        nightly=series.is_nightly,
        builds=len(builds),
        newest=builds[-1].version if builds else None,
        newest_at=builds[-1].date if builds else None,
        measured=measured.version if measured else None,
        reached_at=row.reached_at,
        problem=row.problem,
        imported=row.polled_at is None,
        quiet=quiet,
        warning=warning,
    )


def _silence(series: Series, at: datetime) -> tuple[Literal["no_build", "no_result"] | None, str | None]:
    # A patch to an older release counts too, so the latest date counts, not the highest version.
    age = at - max(build.date for build in series.builds)
    patience = NIGHTLY_PATIENCE if series.is_nightly else RELEASE_PATIENCE
    unwatched = at - (series.row.polled_at or at)
    if age > patience and unwatched > _DAILY and age - unwatched <= patience:
        # It was not quiet when last read, and a job that runs now and then has not read it since.
        since = f"{series.row.polled_at:%Y-%m-%d}"
        return (
            "no_build",
            f"{series.row.name} has not been looked at since {since}, so its builds are not run.",
        )
    if age > patience:
        warning = f"{series.row.name} has had no new build for {age.days} days."
        return "no_build", warning + _retirement(series, at)
    waiting = takewhile(lambda build: not build.is_measured, reversed(series.builds))
    first = min(waiting, key=lambda build: build.first_seen_at, default=None)
    if first and at - first.first_seen_at > RESULT_PATIENCE:
        since = f"{first.first_seen_at:%Y-%m-%d}"
        return "no_result", f"{series.row.name} has new builds, but none has given a result since {since}."
    return None, None


def _retirement(series: Series, at: datetime) -> str:
    """Name the likely cause of a CUDA channel's silence, unless the other nightlies have stopped too."""
    is_general = series.others_built_at and at - series.others_built_at > NIGHTLY_PATIENCE
    if not series.row.variant or not series.is_nightly or is_general:
        return ""
    return (
        f" PyTorch has probably retired the CUDA variant {series.row.variant}. Set this channel's `index` "
        "to a variant that is still built."
    )
