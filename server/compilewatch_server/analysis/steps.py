"""Where a history's verdicts differ, and which known change each difference is."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.analysis.points import Point


class Step(NamedTuple):
    """Two builds that differ, with none between them that could say on which side it lies."""

    type: ChangeType
    before: Point
    after: Point
    metric: str | None = None
    ratio: float | None = None
    reach: tuple[str, str] | None = None
    """The builds within which more timings may yet move it."""
    witness: Point | None = None
    """A build in another channel that shows the failure, in place of an end that can no longer be run."""
    last_failure: Point | None = None
    """For a fix whose `before` only fell back to eager: the last build that showed the bug."""

    @property
    def is_confirmed(self) -> bool:
        if self.last_failure:  # The step to the fallback has proved the failure already.
            return self.after.is_confirmed
        ends = (self.before, self.after)
        one, other = (self.witness if self.witness and end is self.telling else end for end in ends)
        return self.metric is not None or (
            one.is_confirmed and other.is_confirmed and one.is_comparable(other)
        )

    @property
    def is_the_harness(self) -> bool:
        """Whether only a newer harness makes the difference: under the older, both builds were alike."""
        old = self.after.replaced
        return bool(
            old and old.harness_version == self.before.harness_version and old.agrees_with(self.before.shown)
        )

    def overlaps(self, other: "Step") -> bool:
        """Say whether both are the same sort of difference, and may lie at the same build."""
        return (self.type, self.metric) == (other.type, other.metric) and self.reaches(
            other.before.build, other.after.build
        )

    def reaches(self, low: str, high: str) -> bool:
        """Say whether it may lie between these two builds."""
        start, end = self.reach or (self.before.build, self.after.build)
        return version_key(start) < version_key(high) and version_key(low) < version_key(end)

    @property
    def telling(self) -> Point:
        """The build that shows the failure."""
        if self.last_failure:
            return self.last_failure
        return self.before if self.metric is None and not self.after.failures else self.after


def verdict_steps(evidence: Sequence[Point]) -> list[Step]:
    """List where verdicts differ. `fixed` and `regressed` reach across builds with another failure."""
    speaking = [point for point in evidence if not point.is_other]
    steps = {
        after.build: Step("fixed" if before.is_reference else "regressed", before, after)
        for before, after in pairwise(speaking)
        if before.is_reference != after.is_reference
    }
    for before, after in pairwise(evidence):
        if not before.fails_like(after):
            steps.setdefault(after.build, Step("changed", before, after))
    return [steps[point.build] for point in evidence if point.build in steps]


class Known(Protocol):
    """A change as it was stored."""

    type: ChangeType
    metric: str | None
    fallback: bool
    before: str
    after: str
    first_before: str
    first_after: str


K = TypeVar("K", bound=Known)


def identify(steps: Sequence[Step], known: Sequence[K]) -> list[K | None]:
    """Match each step to the stored change that it is. A change's present range outranks its first."""
    found: list[K | None] = [None] * len(steps)
    for is_first_range in (False, True):
        for change in known:
            low, high = (
                (change.first_before, change.first_after) if is_first_range else (change.before, change.after)
            )
            # A fix that turns out to have had a fallback before it stays the fix.
            for index, step in sorted(enumerate(steps), key=lambda s: s[1].after.fallback != change.fallback):
                is_free = found[index] is None and change not in found
                if (
                    is_free
                    and (step.type, step.metric) == (change.type, change.metric)
                    and step.reaches(low, high)
                ):
                    found[index] = change
    return found
