"""The bugs that fail on one version, by the rule of `analysis.inference` but from the stored marks."""

from collections.abc import Iterable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.versions import resolve_version, version_key
from compilewatch_common.vocabulary import Device, Mark
from compilewatch_server.db.models import PointRow
from compilewatch_server.store.known_builds import KnownBuilds, known_builds

_FAILING = ("fail", "flaky")
_BUILDS_AT_ONCE = 8


def failing_on(session: Session, torch: str, channel: str | None, device: Device | None) -> set[str]:
    """Find the bugs that show their own failure on a version, or on the builds on both sides of it."""
    named = (each for name, each in known_builds(session).items() if (channel or name) == name)
    chosen = [each for each in named if device in (None, each.device)]
    version = resolve_version(torch, (version for each in chosen for version in each.order))
    found: set[str] = set()
    for one_device in {each.device for each in chosen}:
        channels = [each for each in chosen if each.device == one_device]
        own = _points(session, [each.ids[version] for each in channels if version in each.ids])
        measured = {bug for bug, _, mark, _ in own if mark != "infra"}
        found |= {bug for bug, _, mark, _ in own if mark in _FAILING}
        for each in channels:
            found |= _inferred(session, each, version) - measured
    return found


def _inferred(session: Session, channel: KnownBuilds, version: str) -> set[str]:
    wanted = version_key(version)
    near = [(version_key(each), each) for each in channel.order]
    near = [
        (key, each) for key, each in near if key.major == wanted.major and abs(key.minor - wanted.minor) <= 1
    ]
    older = _nearest(session, channel, [each for key, each in reversed(near) if key < wanted])
    newer = _nearest(session, channel, [each for key, each in near if key > wanted])
    return {
        bug
        for bug, (low, mark) in older.items()
        if mark in _FAILING
        and bug in newer
        and newer[bug][1] == mark
        and version_key(low).is_devrelease == wanted.is_devrelease
        and version_key(newer[bug][0]).minor - version_key(low).minor <= 1
    }


def _nearest(
    session: Session, channel: KnownBuilds, versions: Sequence[str]
) -> dict[str, tuple[str, Mark | None]]:
    """Find each bug's first evidence among `versions`: its build, and its mark if that is confirmed."""
    found: dict[str, tuple[str, Mark | None]] = {}
    for start in range(0, len(versions), _BUILDS_AT_ONCE):
        builds = {channel.ids[each]: each for each in versions[start : start + _BUILDS_AT_ONCE]}
        points = _points(session, builds, without=found)
        for bug, build, mark, is_confirmed in sorted(points, key=lambda row: list(builds).index(row[1])):
            if mark not in ("skip", "infra"):
                found.setdefault(bug, (builds[build], mark if is_confirmed else None))
    return found


def _points(
    session: Session, builds: Iterable[int], without: Iterable[str] = ()
) -> Sequence[tuple[str, int, Mark, bool]]:
    query = select(PointRow.bug_id, PointRow.build_id, PointRow.mark, PointRow.confirmed)
    return session.execute(query.where(PointRow.build_id.in_(builds), PointRow.bug_id.not_in(without))).all()
