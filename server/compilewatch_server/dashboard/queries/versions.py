"""A bug with the versions that have it, by the rule that a lock file follows."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.history_items import HistoryItem
from compilewatch_server.analysis.lock_entries import Tracked, results_by_device
from compilewatch_server.dashboard.queries.bugs import BugDetail
from compilewatch_server.store.known_builds import known_builds


class BugWithVersions(BugDetail):
    versions: dict[Device, dict[str, Literal["failing", "passing", "doubtful"]]] = Field(
        description="By device, each version that judged it, oldest first. `doubtful` is flaky, unconfirmed, "
        "failing in another way, falling back to eager, or passing where the repro has never failed."
    )


def with_versions(session: Session, bug: BugDetail, history: Sequence[HistoryItem]) -> BugWithVersions:
    """Add to a bug what each version in its history says of it."""
    channels = known_builds(session)
    tracked = [
        Tracked(bug.id, channels[name].device, status, [item for item in history if item.channel == name])
        for name, status in bug.status.items()
    ]
    versions = {}
    for device, results in results_by_device(tracked).items():
        words = {version: word for word, listed in results for version in listed}
        versions[device] = {version: words[version] for version in sorted(words, key=version_key)}
    return BugWithVersions(**dict(bug), versions=versions)
