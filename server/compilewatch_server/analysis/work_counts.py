"""The counts of compile work on one build or commit: which may be compared, and what to repeat."""

from collections import defaultdict
from typing import NamedTuple

from compilewatch_common.compile_work import is_whole_compile
from compilewatch_server.analysis.points import Attempt, Point

COUNTS_AT_AN_END = 2
_REPEATS_IN_VAIN = 3


class Conditions(NamedTuple):
    """Two counts may be compared only if these are equal."""

    harness_version: int
    platform: str
    python: tuple[str, ...]
    """The major and the minor version."""
    fresh: bool
    """A fresh interpreter also counts much of what a warm process has done already."""

    @classmethod
    def of(cls, attempt: Attempt) -> "Conditions":
        python = tuple((attempt.python or "").split(".")[:2])
        return cls(attempt.harness_version, attempt.platform, python, attempt.fresh)


def work(attempt: Attempt) -> int:
    return int(attempt.timings.get("compile_work") or 0)


def counts_on(point: Point) -> dict[Conditions, list[Attempt]]:
    """Find the attempts that counted a whole compile, oldest first."""
    found = defaultdict(list)
    for attempt in point.attempts if point.verdict in ("pass", "fail") else ():
        is_whole = is_whole_compile(attempt.verdict, attempt.kind, attempt.graphs)
        if work(attempt) and is_whole and attempt.agrees_with(point.shown):
            found[Conditions.of(attempt)].append(attempt)
    return found


def missing_counts(point: Point, counts: list[Attempt], total: int) -> list[bool]:
    """List the attempts that it takes to have `total` counts, unless that is hopeless."""
    later = (attempt for attempt in point.attempts if attempt.finished_at > counts[0].finished_at)
    # Where other attempts are forks, a fresh one has confirmed a verdict, and was not meant to count.
    alike = (each for each in later if counts[0].fresh or not each.fresh)
    in_vain = sum(not (each.verdict == "infra" or each in counts) for each in alike)
    if point.is_broken or in_vain >= _REPEATS_IN_VAIN:
        return []
    # If the first repeat disagrees, the others are not needed.
    return [False] * ((total if len(counts) > 1 else COUNTS_AT_AN_END) - len(counts))
