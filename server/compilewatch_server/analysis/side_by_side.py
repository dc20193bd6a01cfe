"""Lists a bug's results on the newest versions that ran on both devices."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel, Field

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Device, Mark
from compilewatch_server.analysis.answer import Builds
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Point

MOST_OF_A_SORT = 5


class Cell(NamedTuple):
    mark: Mark
    confirmed: bool
    run: str


class DeviceRow(BaseModel):
    build: str
    results: dict[Device, Cell] = Field(description="Each is `[mark, confirmed, run]`.")


def side_by_side(found: Mapping[str, History], builds: Mapping[str, Builds]) -> list[DeviceRow]:
    """List the newest such nightlies, and then the newest such releases."""
    ran: dict[str, dict[Device, Point]] = defaultdict(dict)
    for name in sorted(found, key=lambda name: (builds[name].device, name)):
        device = builds[name].device
        for point in found[name].points:
            # Of two channels for one device, the one that fails is shown.
            if device not in ran[point.build] or point.mark == "fail":
                ran[point.build][device] = point
    shared = sorted((build for build in ran if len(ran[build]) > 1), key=version_key, reverse=True)
    sorts = ([b for b in shared if version_key(b).is_devrelease == nightly] for nightly in (True, False))
    return [
        DeviceRow(
            build=build, results={d: Cell(p.mark, p.is_confirmed, p.shown.id) for d, p in ran[build].items()}
        )
        for sort in sorts
        for build in sort[:MOST_OF_A_SORT]
    ]
