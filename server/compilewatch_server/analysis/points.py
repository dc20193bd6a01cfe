"""What the attempts at one bug on one build add up to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple

from compilewatch_common.outcomes import combined_verdict
from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.vocabulary import Kind, Layer, Mark, Trouble, Verdict

INFRA_ATTEMPTS = 4
"""After so many in a row, nothing waits for a build any longer."""
_SKIPS_TO_GIVE_UP = 2


class Attempt(NamedTuple):
    """The part of a run that deciding needs."""

    id: str
    verdict: Verdict
    kind: Kind | None
    signature: str | None
    reason: str
    layer: Layer | None
    graphs: int | None
    graph_breaks: int | None
    fresh: bool
    probe: bool
    imported: bool
    platform: str
    hardware: str
    timings: dict[str, Any]
    finished_at: datetime
    harness_version: int
    trouble: Trouble | None
    build_error: str | None
    python: str | None = None

    @property
    def failure(self) -> Failure | None:
        return Failure(self.kind, self.signature or "") if self.verdict == "fail" and self.kind else None

    @property
    def is_the_builds(self) -> bool:
        """Whether it fails as even a healthy program does on this build."""
        failure = self.failure
        return bool(
            failure and self.build_error and same_failure(failure, Failure("error", self.build_error))
        )

    def agrees_with(self, other: "Attempt") -> bool:
        """Say whether both have the same verdict and, if they fail, the same failure."""
        mine, theirs = self.failure, other.failure
        return same_failure(mine, theirs) if mine and theirs else self.verdict == other.verdict


def current_platform(attempts: Iterable[Attempt]) -> str | None:
    """Return the platform of the latest attempt that ran, preferring our own to imported ones."""
    ran = (attempt for attempt in attempts if attempt.verdict != "infra")
    latest = max(ran, key=lambda a: (not a.imported, a.finished_at, a.id), default=None)
    return latest.platform if latest else None


@dataclass(slots=True)
class Point:
    build: str
    attempts: Sequence[Attempt]
    """Every attempt on this build, oldest first."""
    counted: Sequence[Attempt]
    """Those that the verdict rests on, the newest harness's first. They share a platform."""
    replaced: Attempt | None = None
    """An older harness's attempt that a newer one has contradicted."""
    is_outdated: bool = False
    """Whether the channel has been run under a newer harness than this build has."""
    is_reference: bool = False
    """Whether it shows the bug's own failure, and not another."""
    fallback: bool = False
    layer: Layer | None = None
    required: int = 1
    """How many attempts it takes before this point counts; more than one includes a fresh one."""
    shown: Attempt = field(init=False)
    """The attempt that stands for the point."""
    failures: int = field(init=False)
    verdict: Verdict = field(init=False)
    has_evidence: bool = field(init=False)

    def __post_init__(self) -> None:
        failed = [attempt for attempt in self.counted if attempt.verdict == "fail"]
        self.shown, self.failures = (failed or self.counted)[0], len(failed)
        self.verdict = combined_verdict(a.verdict for a in self.counted) or self.shown.verdict
        self.has_evidence = self.verdict not in ("skip", "infra")

    @classmethod
    def of(cls, build: str, attempts: Sequence[Attempt], platform: str | None) -> "Point":
        """Combine the attempts of the newest harness that ran here, and an older one's where they agree."""
        if len(attempts) == 1:
            return cls(build, attempts, attempts)
        versions = sorted({a.harness_version for a in attempts if a.verdict != "infra"}, reverse=True)
        if len(versions) < 2:
            return cls(build, attempts, _counted(attempts, platform))
        counted, *older = (
            _counted([a for a in attempts if a.harness_version == v], platform) for v in versions
        )
        for group in older:
            contrary = next((old for old in group if not any(map(old.agrees_with, counted))), None)
            if contrary:
                return cls(build, attempts, counted, contrary)
            counted += [old for old in group if old.platform == counted[0].platform]
        return cls(build, attempts, counted)

    @property
    def harness_version(self) -> int:
        return self.counted[0].harness_version

    def is_comparable(self, other: "Point") -> bool:
        """Say whether both were seen on one platform and under one harness version."""
        versions = {attempt.harness_version for attempt in self.counted}
        return self.platform == other.platform and any(a.harness_version in versions for a in other.counted)

    @property
    def is_other(self) -> bool:
        """Whether it fails, but not as the bug does, and so cannot say whether the bug is there."""
        return self.failures > 0 and not self.is_reference

    @property
    def mark(self) -> Mark:
        return "other" if self.is_other else "fallback" if self.fallback else self.verdict

    @property
    def timed(self) -> Attempt:
        """The attempt whose timings stand for the point."""
        return next((attempt for attempt in self.counted if attempt.timings.get("compile_work")), self.shown)

    @property
    def is_broken(self) -> bool:
        """Whether its quick retries have all been `infra`, or the latest has a cause they cannot mend."""
        if self.attempts[-1].trouble:
            return True
        return len(list(takewhile(lambda a: a.verdict == "infra", reversed(self.attempts)))) >= INFRA_ATTEMPTS

    @property
    def platform(self) -> str:
        return self.shown.platform

    @property
    def is_confirmed(self) -> bool:
        return self.required == 1 or (
            len(self.counted) >= self.required and any(attempt.fresh for attempt in self.counted)
        )

    def repeated_under(self, total: int) -> set[tuple[str, int]]:
        """List each platform and harness version that gave only this result, `total` times, once afresh."""
        groups = defaultdict(list)
        for attempt in (each for each in self.attempts if each.verdict in ("pass", "fail")):
            groups[attempt.platform, attempt.harness_version].append(attempt)
        return {
            conditions
            for conditions, group in groups.items()
            if len(group) >= total and any(a.fresh for a in group) and all(map(self.shown.agrees_with, group))
        }

    def missing_attempts(self, platform: str | None, total: int) -> list[bool]:
        """List what it takes to have `total` attempts on `platform`: for each, whether it must be fresh."""
        # A repeat that keeps being skipped will never confirm anything.
        skips = [
            a for a in self.attempts if a.verdict == "skip" and a.harness_version >= self.harness_version
        ]
        if sum(skip.platform == platform for skip in skips) >= _SKIPS_TO_GIVE_UP:
            return []
        counted = self.counted if self.platform == platform else []
        fresh = [] if any(attempt.fresh for attempt in counted) else [True]
        return fresh + [False] * (total - len(counted) - len(fresh)) or [False] * self.is_outdated

    def is_like(self, other: "Point") -> bool:
        return self.verdict == other.verdict and self.fails_like(other)

    def fails_like(self, other: "Point") -> bool:
        """Say whether both show the same failure, however often, or neither shows any."""
        if self.is_reference or other.is_reference or not (self.failures and other.failures):
            return (self.is_reference, self.failures > 0) == (other.is_reference, other.failures > 0)
        mine, theirs = self.shown.failure, other.shown.failure
        return bool(mine and theirs and same_failure(mine, theirs))


def _counted(attempts: Sequence[Attempt], platform: str | None) -> list[Attempt]:
    """Choose one platform's evidence, since platforms may disagree without anything being flaky."""
    evidence = [attempt for attempt in attempts if attempt.verdict in ("pass", "fail")]
    if not evidence:
        return [([attempt for attempt in attempts if attempt.verdict == "skip"] or attempts)[-1]]
    if all(attempt.platform != platform for attempt in evidence):
        platform = evidence[-1].platform
    return [attempt for attempt in evidence if attempt.platform == platform]
