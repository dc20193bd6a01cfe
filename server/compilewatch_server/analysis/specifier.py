"""The releases that have a bug, as a PEP 440 specifier.

People switch workarounds off by it, so doubt counts as affected. It holds every release seen to fail and
none seen to pass, and it has an upper bound only where the fix is confirmed.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from packaging.specifiers import SpecifierSet
from pydantic import BaseModel, Field

from compilewatch_common.versions import version_key
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Point

_MOST_IMPLIED = 30


class Affected(BaseModel):
    specifier: str = Field(examples=[">=2.9.0,<2.12.0"])
    failing: list[str] = Field(description="Releases that show the bug, always or now and then.")
    untested_inside: list[str] = Field(description="In the specifier, with no confirmed evidence either way.")
    untested_outside: list[str] = Field(description="Not in the specifier, and with no evidence either.")
    fallback: list[str] = Field(description="Not in the specifier, but they pass only in eager.")
    oldest: str = Field(description="Nothing is claimed about releases before this one.")


def is_release(version: str) -> bool:
    return not version_key(version).is_prerelease


def with_implied(versions: Iterable[str]) -> list[str]:
    """Sort versions, adding releases that must exist: 2.5.0 if 2.5.1 does, 2.6.0 between 2.5 and 2.7."""
    known = {version_key(version): version for version in versions}
    releases = sorted(version for version in known if not version.is_prerelease)
    implied = [(v.major, v.minor, micro) for v in releases for micro in range(min(v.micro, _MOST_IMPLIED))]
    for low, high in pairwise(releases):
        if low.major == high.major and high.minor - low.minor <= _MOST_IMPLIED:
            implied += [(low.major, minor, 0) for minor in range(low.minor + 1, high.minor)]
    names = (".".join(map(str, parts)) for parts in implied)
    everything = {version_key(name): name for name in names} | known
    return [everything[version] for version in sorted(everything)]


def affected(histories: Sequence[History], known: Iterable[str]) -> Affected | None:
    """Work out the affected releases from one device's channels. None if no release has shown the bug."""
    showing = [h for h in histories if any(p.is_reference and is_release(p.build) for p in h.points)]
    if not showing:
        return None
    failing = {point.build for history in showing for point in history.points if point.is_reference}
    passes = [p for history in histories for p in _trusted_passes(history) if p.build not in failing]
    clear = {point.build for point in passes}
    releases = with_implied(filter(is_release, {*known, *failing, *clear}))
    places = [place for place, version in enumerate(releases) if version in failing]
    start = max((place + 1 for place in range(places[0]) if releases[place] in clear), default=0)
    end = None
    if all(history.standing.status == "fixed" for history in showing):
        end = next((place for place in range(places[-1], len(releases)) if releases[place] in clear), None)
    inside = releases[start:end]
    clauses = [f">={inside[0]}", *(f"!={version}" for version in inside if version in clear)]
    specifier = ",".join(clauses if end is None else [*clauses, f"<{releases[end]}"])
    untested = [version for version in releases if version not in failing and version not in clear]
    assumed = set(SpecifierSet(specifier).filter(untested))
    return Affected(
        specifier=specifier,
        failing=[releases[place] for place in places],
        untested_inside=[version for version in untested if version in assumed],
        untested_outside=[version for version in untested if version not in assumed],
        fallback=[v for v in releases if any(point.fallback and point.build == v for point in passes)],
        oldest=releases[0],
    )


def _trusted_passes(history: History) -> Iterator[Point]:
    """Yield the passes of each stretch whose edges are confirmed, on the machines that confirmed them."""
    edges = [step for step in history.steps if step.type in ("fixed", "regressed")]
    speaking = (point for point in history.evidence if not point.is_other)
    for fails, group in groupby(speaking, lambda point: point.is_reference):
        stretch = list(group)
        own = [step for step in edges if step.after is stretch[0] or step.before is stretch[-1]]
        if not fails and own and all(step.is_confirmed for step in own):
            platforms = {step.confirmed_on or step.after.platform for step in own}
            yield from (point for point in stretch if point.is_confirmed and point.platform in platforms)
