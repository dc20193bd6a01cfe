"""What a bug's history says about one version, measured or not."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

from packaging.version import Version

from compilewatch_common.versions import version_key
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Point

Basis = Literal["measured", "inferred", "unknown"]


def point_for(version: Version, histories: Iterable[History]) -> tuple[Basis, Point | None]:
    """Find the point that speaks for a version: its own, or the older of two like ones around it."""
    histories = list(histories)
    measured = [
        p for h in histories for p in h.points if version_key(p.build) == version and p.verdict != "infra"
    ]
    if measured:
        # Where channels disagree about one version, a failure is the safer thing to say.
        return "measured", max(measured, key=lambda point: (point.failures > 0, point.has_evidence))
    for history in histories:
        for before, after in pairwise(history.evidence):
            low, high = version_key(before.build), version_key(after.build)
            if not (low < version < high and low.is_devrelease == version.is_devrelease):
                continue
            agree = before.is_like(after) and before.is_confirmed and after.is_confirmed
            spans_no_untested_minor = low.major == high.major and high.minor - low.minor <= 1
            if agree and spans_no_untested_minor:
                return "inferred", before
    return "unknown", None
