"""Where a history's verdicts differ, and which known change each difference is."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from compilewatch_common.compile_work import WorkChange
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.analysis.points import Attempt, Point


class WorkDifference(NamedTuple):
    """How compile work differs in a step, and how far that is confirmed."""

    change: WorkChange
    shown: Attempt
    """The first that gave the new count."""
    is_confirmed: bool
    repeats: dict[str, list[bool]]
    """The attempts that each end still needs, none of which is fresh."""


class Step(NamedTuple):
    """Two builds that differ, with none between them that could say on which side it lies."""

    type: ChangeType
    before: Point
    after: Point
    work: WorkDifference | None = None
    """For `slower` and `faster`."""
    witness: Point | None = None
    """A build in another channel that shows the failure, in place of an end that can no longer be run."""
    last_failure: Point | None = None
    """For a fix whose `before` only fell back to eager: the last build that showed the bug."""
    confirmed_on: str | None = None
    """The platform on which both ends were repeated, if either now stands on another platform's attempts."""

    @property
    def is_confirmed(self) -> bool:
        if self.work:
            return self.work.is_confirmed
        if self.confirmed_on:
            return True
        if self.last_failure:  # The step to the fallback has proved the failure already.
            return self.after.is_confirmed
        ends = (self.before, self.after)
        one, other = (self.witness if self.witness and end is self.telling else end for end in ends)
        return one.is_confirmed and other.is_confirmed and one.is_comparable(other)

    @property
    def is_the_harness(self) -> bool:
        """Whether only a newer harness makes the difference: under the older, both builds were alike."""
        old = self.after.replaced
        return bool(
            old and old.harness_version == self.before.harness_version and old.agrees_with(self.before.shown)
        )

    def may_be(self, change_type: ChangeType, low: str, high: str) -> bool:
        """Say whether it is this sort of difference, and may lie between these two builds."""
        start, end = version_key(self.before.build), version_key(self.after.build)
        return self.type == change_type and start < version_key(high) and version_key(low) < end

    @property
    def telling(self) -> Point:
        """The build that shows the failure."""
        if self.last_failure:
            return self.last_failure
        return self.after if self.after.failures else self.before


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
