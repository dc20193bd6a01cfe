"""Holds a bug's results on one device against those on the other."""

from collections.abc import Mapping

from pydantic import BaseModel, Field

from compilewatch_common.bugs import Metadata
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import DEVICES, AnyDevice, Device
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Point


class Disagreement(BaseModel):
    build: str = Field(description="The newest version with a firm result on both devices.")
    fails_on: Device
    passes_on: Device


class ByDevice:
    """One bug's points, by device."""

    def __init__(self, meta: Metadata, found: Mapping[str, History], device_of: Mapping[str, Device]) -> None:
        self._meta = meta
        self._points: dict[Device, list[Point]] = {device: [] for device in DEVICES}
        for channel, history in found.items():
            self._points[device_of[channel]] += history.evidence
        self._firm = {device: _firm_results(points) for device, points in self._points.items()}
        self._shared = sorted(set.intersection(*map(set, self._firm.values())), key=version_key)

    @property
    def shown_on(self) -> list[Device]:
        """The devices on which it has ever shown its own failure."""
        return [device for device, points in self._points.items() if any(p.is_reference for p in points)]

    @property
    def counted(self) -> list[AnyDevice]:
        """The devices that each need a proof of a fix: those of its report, and any other that showed it."""
        return list(dict.fromkeys([*self._meta.devices, *self._shown_and_run]))

    @property
    def listed_on(self) -> list[Device]:
        return sorted({*self._meta.expected_on, *self._shown_and_run})

    @property
    def only_on(self) -> Device | None:
        """The one device that has shown it, if the other has passed a version that failed there."""
        if len(self.shown_on) != 1:
            return None
        [device] = self.shown_on
        return device if any(self._firm[device][build] for build in self._shared) else None

    @property
    def disagreement(self) -> Disagreement | None:
        build = self._shared[-1] if self._shared else None
        by_result = {results[build]: device for device, results in self._firm.items() if build}
        if not (build and len(by_result) > 1):
            return None
        return Disagreement(build=build, fails_on=by_result[True], passes_on=by_result[False])

    @property
    def _shown_and_run(self) -> list[Device]:
        return [device for device in self.shown_on if device in self._meta.runs_on]


def _firm_results(points: list[Point]) -> dict[str, bool]:
    """Map each version that plainly fails or passes to whether it fails, in any channel."""
    firm = (point for point in points if point.is_confirmed and point.mark in ("fail", "pass"))
    return {point.build: point.is_reference for point in sorted(firm, key=lambda point: point.is_reference)}
