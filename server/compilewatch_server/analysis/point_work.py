"""Chooses the one count of compile work that pages show for a bug on a build."""

import zlib
from functools import lru_cache
from typing import Any, NamedTuple

from compilewatch_common.vocabulary import Mark
from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.work_counts import Conditions, counts_on


class PointWork(NamedTuple):
    basis: int
    """Equal for points whose counts may be compared: those with the same conditions and the same verdict."""
    hardware: str
    timings: dict[str, Any]


def point_work(point: Point) -> PointWork | None:
    """Return a point's first count under the newest harness, or None if it has none that can be compared."""
    if point.mark not in ("pass", "fail") or not (found := counts_on(point)):
        return None
    conditions = max(
        found, key=lambda each: (each.harness_version, each.platform == point.platform, not each.fresh)
    )
    first, *repeats = found[conditions]
    timings = first.timings
    # A repeat may have measured what the first did not, such as a compile that reused no kernel.
    for repeat in (each for each in repeats if each.hardware == first.hardware):
        timings = repeat.timings | {name: value for name, value in timings.items() if value is not None}
    return PointWork(_basis(conditions, point.mark), first.hardware, timings)


@lru_cache(maxsize=1000)
def _basis(conditions: Conditions, mark: Mark) -> int:
    return zlib.crc32(repr((*conditions, mark)).encode())
