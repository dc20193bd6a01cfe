"""Which triage lists a bug belongs on. Strict wherever a list would have someone close an issue."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import NEVER_FAILED, Mark, Status

ListName = Literal["blockers", "closable", "closed_failing", "unreleased", "stale", "never_reproduced"]
_BROKEN, _SOUND = ("failing", "flaky"), ("fixed", *NEVER_FAILED)


class Place(NamedTuple):
    """A bug's standing in a channel that has builds. Before its first run there, it is `unknown`."""

    channel: str
    device: str
    nightly: bool
    newest: str
    status: Status = "unknown"
    since: str | None = None
    as_of: str | None = None
    fallback: bool = False
    latest: str | None = None
    latest_mark: Mark | None = None

    @property
    def is_current(self) -> bool:
        return self.as_of == self.newest

    @property
    def passes_now(self) -> bool:
        return self.is_current and self.status in _SOUND


class Case(NamedTuple):
    devices: Sequence[str]
    """Those that it was reported on or has shown on. No other has a place here."""
    upstream_state: str | None
    is_assessed: bool
    """No run or edit is waiting to be taken into account."""
    places: Sequence[Place]

    def by_device(self) -> Iterator[list[Place]]:
        return ([place for place in self.places if place.device == device] for device in self.devices)

    def pairs(self) -> Iterator[tuple[Place, list[Place]]]:
        """Yield each nightly channel, with the release channels of its device."""
        for places in self.by_device():
            releases = [place for place in places if not place.nightly]
            yield from ((place, releases) for place in places if place.nightly)


def closable(case: Case) -> list[Place]:
    if case.upstream_state != "open" or not case.is_assessed:
        return []
    proofs = [_proof_of_fix(places) for places in case.by_device()]
    return [place for proof in proofs for place in proof] if all(proofs) else []


def _proof_of_fix(places: list[Place]) -> list[Place]:
    fixes = [place for place in places if place.status == "fixed" and place.is_current and not place.fallback]
    if not fixes:
        return []
    fixed_by = min(version_key(place.since or place.newest) for place in fixes)
    newest = max(version_key(place.newest) for place in places)
    frontier = [place for place in places if version_key(place.newest) == newest]
    # A release from before the fix may well fail. Anything since must pass.
    since = [p for p in places if p.as_of and version_key(p.as_of) >= fixed_by]
    is_clean = all(place.passes_now and not place.fallback for place in (*frontier, *since))
    return list(dict.fromkeys((*fixes, *frontier))) if is_clean else []


def closed_failing(case: Case) -> list[Place]:
    if case.upstream_state != "closed":
        return []
    furthest = (_furthest(places, lambda place: place.as_of) for places in case.by_device())
    return [place for places in furthest for place in places if place.status in _BROKEN]


def unreleased(case: Case) -> list[Place]:
    for nightly, releases in case.pairs():
        if nightly.status != "fixed":
            continue
        fix = version_key(nightly.since or nightly.newest)
        lacking = (
            release.is_current
            if release.status in _BROKEN and version_key(release.newest) > fix
            else release.status not in _SOUND and version_key(release.newest) < fix
            for release in releases
        )
        if all(lacking):
            return [nightly, *(release for release in releases if release.as_of)]
    return []


def blockers(case: Case) -> list[Place]:
    for nightly, releases in case.pairs():
        if nightly.status in _BROKEN and not any(r.status in _BROKEN and r.is_current for r in releases):
            broken = version_key(nightly.as_of or nightly.newest)
            if passing := [r for r in releases if r.passes_now and version_key(r.newest) < broken]:
                return [nightly, *passing]
    return []


def never_reproduced(case: Case) -> list[Place]:
    if any(place.status in (*_BROKEN, "fixed") for place in case.places):
        return []
    return [place for place in case.places if place.status == "never_reproduced"]


def stale(case: Case) -> list[Place]:
    furthest = (_furthest(places, lambda place: place.latest) for places in case.by_device())
    return [place for places in furthest for place in places if place.latest_mark in ("skip", "other")]


def unknowable(name: ListName, cases: Iterable[Case]) -> str | None:
    """Say what has never been run that a list cannot do without."""
    ran = {place.nightly for case in cases for place in case.places if place.latest}
    if name in ("blockers", "unreleased") and True not in ran:
        return "No nightly has been run yet, so this is not known."
    if name == "blockers" and False not in ran:
        return "No release has been run yet, so this is not known."
    return None if ran else "Nothing has been run yet, so this is not known."


def _furthest(places: list[Place], build: Callable[[Place], str | None]) -> list[Place]:
    versions = {place: version_key(version) for place in places if (version := build(place))}
    return [place for place, version in versions.items() if version == max(versions.values())]


RULES: dict[ListName, Callable[[Case], list[Place]]] = {
    "blockers": blockers,
    "closable": closable,
    "closed_failing": closed_failing,
    "unreleased": unreleased,
    "stale": stale,
    "never_reproduced": never_reproduced,
}
"""Each gives the standings that put the bug on its list, or none."""
