"""Sorts a bug's builds into the lists of a lock file, and says when its workaround can go."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.version import Version
from pydantic import BaseModel

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Device, Status
from compilewatch_server.analysis.history_items import HistoryItem


class Tracked(NamedTuple):
    """One bug's results in one channel, oldest first."""

    bug: str
    device: Device
    status: Status
    items: Sequence[HistoryItem]


class Results(BaseModel):
    failing: list[str] = []
    doubtful: list[str] = []
    """Flaky, unconfirmed, failing in another way, or passing only by falling back to eager."""
    passing: list[str] = []


def results_by_device(tracked: Sequence[Tracked]) -> dict[Device, Results]:
    """Combine the channels, and the bugs of one issue. A build on which they disagree is in doubt."""
    seen = {(each.bug, each.device) for each in tracked if any(item.is_reference for item in each.items)}
    found: dict[Device, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for each in tracked:
        for build, result in _results(each, each.status == "passing" or (each.bug, each.device) in seen):
            found[each.device][build].add(result)
    devices, judged = {device: Results() for device in sorted(found)}, defaultdict(set)
    for each in tracked:
        for item in filter(_judges, each.items):
            judged[item.build].add(each.bug)
    for device, builds in found.items():
        bugs = {each.bug for each in tracked if each.device == device}
        for build in sorted(builds, key=version_key):
            is_clear = len(builds[build]) == 1 and judged[build] >= bugs
            getattr(devices[device], builds[build].pop() if is_clear else "doubtful").append(build)
    return devices


def is_clear_from(results: Results, oldest: Version) -> bool:
    """Say whether a release up to `oldest` passes, and every measured build from that one on."""
    before = [key for key in map(version_key, results.passing) if key <= oldest and not key.is_prerelease]
    others = map(version_key, [*results.failing, *results.doubtful])
    return bool(before) and all(key < max(before) for key in others)


def _judges(item: HistoryItem) -> bool:
    return item.verdict not in ("skip", "infra")


def _results(tracked: Tracked, trusts_passes: bool) -> Iterable[tuple[str, str]]:
    """Yield each judged build's list. A pass counts only for a healthy test, or a proven repro."""
    failing = [place for place, item in enumerate(tracked.items) if item.is_reference]
    for place, item in enumerate(tracked.items):
        awaits_fix = failing and place > failing[-1] and tracked.status != "fixed"
        if item.confirmed and item.mark == "fail":
            yield item.build, "failing"
        elif item.confirmed and item.mark == "pass" and trusts_passes and not awaits_fix:
            yield item.build, "passing"
        elif _judges(item):
            yield item.build, "doubtful"
