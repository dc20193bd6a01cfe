"""What a subscription asks to hear of, and whether that can ever happen here."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError, Conflict, NotFound
from compilewatch_common.settings import Settings
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import DEVICES, ChangeType, Device
from compilewatch_server.db.models import BugRow, ChannelRow, SummaryRow
from compilewatch_server.db.models.alerts import Topic
from compilewatch_server.store import references
from compilewatch_server.store.freshness import load_series

MAX_TARGET = 1000

_Name = Annotated[str, Field(min_length=1, max_length=200)]


class Wanted(BaseModel):
    """A request for a subscription. With neither `bug` nor `label`, it covers every bug."""

    model_config = ConfigDict(
        extra="forbid",
        str_strip_whitespace=True,
        json_schema_extra={
            "examples": [
                {"transport": "webhook", "target": "https://bot.example/hook", "types": ["regressed"]}
            ]
        },
    )

    transport: Literal["webhook", "email", "chat"]
    target: str = Field(
        min_length=1, max_length=MAX_TARGET, description="A URL, an address, or an Apprise URL."
    )
    topic: Topic = Field(
        default="changes",
        description="`release_fix`: a release has the fix. "
        "`quiet`: a channel went quiet, or a build cannot be observed (operators).",
    )
    bug: _Name | None = Field(
        default=None, description="Its id, or an issue's URL or number for all the bugs of that issue."
    )
    label: _Name | None = None
    channel: _Name | None = None
    types: list[ChangeType] = Field(default=[], max_length=20, description="For `changes`. Empty means all.")


class Channel(NamedTuple):
    device: Device
    is_watched: bool
    """False if it is known only from imported history."""
    has_releases: bool


class Validated(Wanted):
    """A request that can bring alerts. `bug` is a bug's own id."""

    issue: str | None = None


def validated(session: Session, settings: Settings, wanted: Wanted) -> Validated:
    """Refuse a request that could never bring an alert, and look up the bug or the issue that it names."""
    if wanted.bug and wanted.label:
        raise CompilewatchError("give a bug or a label, not both")
    if wanted.topic == "quiet" and (wanted.bug or wanted.label):
        raise CompilewatchError("a quiet channel concerns no bug or label")
    if wanted.topic != "changes" and wanted.types:
        raise CompilewatchError("kinds of change can be chosen only when asking for every change")
    bug = references.get_bug(session, wanted.bug) if wanted.bug else None
    if bug and not bug.is_tracked:
        raise Conflict(f"{bug.id} was removed from the catalog, so it is no longer run and cannot change")
    validate_label(wanted.label, labels(session))
    validate_channel(session, settings, wanted.channel)
    issue = references.issue_named(wanted.bug, bug) if wanted.bug and bug else None
    bugs = [session.get_one(BugRow, key) for key in references.find_bugs(session, issue)] if issue else [bug]
    devices = sorted({device for row in bugs if row and row.is_tracked for device in row.bug.meta.runs_on})
    _validate_reach(wanted, bug, devices, channels(session, settings))
    return Validated(**dict(wanted) | {"bug": bug and bug.id, "issue": issue})


def labels(session: Session, include_removed: bool = False) -> list[str]:
    query = select(SummaryRow.labels).distinct()
    listed = session.scalars(query if include_removed else query.join(BugRow).where(BugRow.is_tracked))
    return sorted({label for each in listed for label in each.split("\n") if label})


def channels(session: Session, settings: Settings) -> dict[str, Channel]:
    """Describe the configured and the stored channels. One without builds is known by its name."""
    configured = settings.channels(has_gpu=True)
    found = {each.name: Channel(each.device, True, "nightly" not in each.name) for each in configured}
    for name, series in load_series(session).items():
        has_releases = any(not version_key(build.version).is_prerelease for build in series.builds)
        is_watched = name in found or series.row.polled_at is not None
        found[name] = Channel(series.row.device, is_watched, has_releases or not series.is_nightly)
    return found


def validate_label(label: str | None, known: Iterable[str]) -> None:
    if label and label not in known:
        raise NotFound(f"no bug has the label {label}{_suggestion(label, known)}")


def validate_channel(session: Session, settings: Settings, name: str | None) -> None:
    known = [each.name for each in settings.channels(has_gpu=True)]
    if name and name not in (known := [*known, *session.scalars(select(ChannelRow.name))]):
        raise NotFound(f"there is no channel {name}{_suggestion(name, known)}")


def _suggestion(typed: str, known: Iterable[str]) -> str:
    return "".join(f"; the nearest is {each}" for each in get_close_matches(typed[:200], known, n=1))


def _validate_reach(
    wanted: Wanted, bug: BugRow | None, devices: list[Device], known: dict[str, Channel]
) -> None:
    """Refuse a request that no watched channel can satisfy."""
    usable = {n: c for n, c in known.items() if c.is_watched and (not devices or c.device in devices)}
    if wanted.channel and not known[wanted.channel].is_watched:
        raise Conflict(f"{wanted.channel} is known only from imported history, so it gets no new builds")
    if bug and known and (wanted.channel not in usable if wanted.channel else not usable):
        where = f"{wanted.channel} does not" if wanted.channel else "no channel that this server watches does"
        raise Conflict(f"{bug.id} runs only on {' and '.join(map(str.upper, devices))}, and {where}")
    if wanted.topic != "release_fix":
        return
    if wanted.channel and not usable[wanted.channel].has_releases:
        raise Conflict(f"{wanted.channel} has no releases; choose another channel, or ask for every change")
    # Unless a channel is named, only a fix on a device of the report is taken for the fix.
    reported = bug.bug.meta.devices if bug and not wanted.channel else DEVICES
    if not any(each.has_releases and each.device in reported for each in usable.values()):
        which = f" for {' or '.join(map(str.upper, reported))}, where {bug.id} was reported" if bug else ""
        raise Conflict(f"this server watches no channel of releases{which}; ask for every change instead")
