"""Which of a channel's builds are run, and in what order."""

from collections import deque
from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.settings import ChannelSettings
from compilewatch_common.targets import BuildSpec
from compilewatch_common.versions import pick_version, version_key
from compilewatch_server.db.models import (
    BuildRow,
)

DEFAULT_NIGHTLIES = 14


def build_spec(row: BuildRow, channel: ChannelSettings) -> BuildSpec:
    return BuildSpec(
        channel=channel.name, device=channel.device, version=row.version, index=row.index, wheels=row.wheels
    )


def wanted_builds(channel: ChannelSettings, listed: list[str], named: Sequence[str] = ()) -> list[str]:
    """Choose the builds to run, oldest first: by default, recent nightlies and each minor's last patch."""
    if named:
        return sorted(filter(None, {pick_version(text, listed) for text in named}), key=version_key)
    ordered = sorted(listed, key=version_key)
    if channel.backfill:
        return ordered[-channel.backfill :]
    minors = {
        version_key(version).release[:2]: version
        for version in ordered
        if not version_key(version).is_prerelease
    }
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
