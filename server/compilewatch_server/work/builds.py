"""Which builds work is done on, and in what order."""

from collections import deque
from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement, and_, func, select
from sqlalchemy.orm import Session

from compilewatch_common.settings import ChannelSettings
from compilewatch_common.versions import pick_version, version_key
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    PointRow,
    StandingRow,
    SummaryRow,
)
from compilewatch_server.work.source import PLANNABLE, Scope

DEFAULT_NIGHTLIES = 14
IS_WHERE_REPORTED = func.coalesce(BugRow.meta["devices"].as_string(), "cpu").contains(ChannelRow.device)
"""Whether a bug was reported on a channel's device."""


def wanted_builds(channel: ChannelSettings, listed: list[str], named: Sequence[str] = ()) -> list[str]:
    """Choose the builds to run, oldest first: by default, recent nightlies and each minor's last patch."""
    if named:
        return sorted(filter(None, {pick_version(text, listed) for text in named}), key=version_key)
    ordered = sorted(listed, key=version_key)
    if channel.backfill:
        return ordered[-channel.backfill :]
    releases = (version for version in ordered if not version_key(version).is_prerelease)
    minors = {version_key(version).release[:2]: version for version in releases}
    nightlies = [version for version in ordered if version_key(version).is_prerelease][-DEFAULT_NIGHTLIES:]
    return sorted([*minors.values(), *nightlies], key=version_key)


def ends_then_middles(ordered: list[str]) -> Iterator[str]:
    """Yield the newest, the oldest, then the middle of each gap, the newer gap first."""
    yield from ordered[-1:] + ordered[:-1][:1]
    gaps = deque([(0, len(ordered) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield ordered[middle]
            gaps += [(middle, high), (low, middle)]


def wanted_ids(session: Session, channel: ChannelSettings, named: Sequence[str] = ()) -> dict[str, int]:
    """Map the version of each build that is to be run to its id, oldest first."""
    listed = select(BuildRow.version, BuildRow.id).filter_by(channel=channel.name, listed=True)
    ids = dict(session.execute(listed.where(BuildRow.index != "")).all())
    return {version: ids[version] for version in wanted_builds(channel, list(ids), named)}


def newest_builds(
    session: Session, scope: Scope, *conditions: ColumnElement[bool]
) -> dict[str, tuple[BuildRow, str | None]]:
    """Map each bug that meets the conditions to the newest build that bears out its status, and its `since`.

    Only builds that are still offered count, and only if this harness has run the bug on them. A device that
    the bug was reported on comes before another.
    """
    query = (
        select(BugRow.id, BuildRow, StandingRow.since, IS_WHERE_REPORTED)
        .join_from(BugRow, SummaryRow)
        .join(StandingRow, StandingRow.bug_id == BugRow.id)
        .join(BuildRow, and_(BuildRow.channel == StandingRow.channel, BuildRow.version == StandingRow.as_of))
        .join(ChannelRow, ChannelRow.name == BuildRow.channel)
        .join(PointRow, and_(PointRow.bug_id == BugRow.id, PointRow.build_id == BuildRow.id))
        .where(PLANNABLE, StandingRow.channel.in_(scope.names), PointRow.harness_version == HARNESS_VERSION)
        .where(BuildRow.listed, BuildRow.index != "", *conditions)
    )
    rows = sorted(
        session.execute(query),
        key=lambda row: (row[0], row[3], version_key(row[1].version), row[1].channel),
    )
    return {bug: (build, since) for bug, build, since, _ in rows}
