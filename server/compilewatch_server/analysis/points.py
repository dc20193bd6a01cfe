"""What the attempts at one bug on one build add up to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple

from compilewatch_common.jobs import combined_verdict
from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.vocabulary import Kind, Layer, Mark, Verdict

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

    @property
    def failure(self) -> Failure | None:
        return Failure(self.kind, self.signature or "") if self.verdict == "fail" and self.kind else None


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
    """Those that the verdict rests on. They share a platform."""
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
        """Combine one platform's attempts. Platforms may disagree without anything being flaky."""
        if len(attempts) == 1:
            return cls(build, attempts, attempts)
        evidence = [attempt for attempt in attempts if attempt.verdict in ("pass", "fail")]
        if not evidence:
            skips = [attempt for attempt in attempts if attempt.verdict == "skip"]
            return cls(build, attempts, (skips or attempts)[-1:])
        if all(attempt.platform != platform for attempt in evidence):
            platform = evidence[-1].platform
        return cls(build, attempts, [attempt for attempt in evidence if attempt.platform == platform])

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
        return next((attempt for attempt in self.counted if attempt.timings.get("compiled")), self.shown)

    @property
    def is_broken(self) -> bool:
        """Whether its quick retries have all been `infra`."""
        return len(list(takewhile(lambda a: a.verdict == "infra", reversed(self.attempts)))) >= INFRA_ATTEMPTS

    @property
    def platform(self) -> str:
        return self.shown.platform

    @property
    def is_confirmed(self) -> bool:
        return self.required == 1 or (
            len(self.counted) >= self.required and any(attempt.fresh for attempt in self.counted)
        )

    def missing_attempts(self, platform: str | None, total: int) -> list[bool]:
        """List what it takes to have `total` attempts on `platform`: for each, whether it must be fresh."""
        # A repeat that keeps being skipped will never confirm anything.
        if sum(a.verdict == "skip" and a.platform == platform for a in self.attempts) >= _SKIPS_TO_GIVE_UP:
            return []
        counted = self.counted if self.platform == platform else []
        fresh = [] if any(attempt.fresh for attempt in counted) else [True]
        return fresh + [False] * (total - len(counted) - len(fresh))

    def is_like(self, other: "Point") -> bool:
        return self.verdict == other.verdict and self.fails_like(other)

    def fails_like(self, other: "Point") -> bool:
        """Say whether both show the same failure, however often, or neither shows any."""
        if self.is_reference or other.is_reference or not (self.failures and other.failures):
            return (self.is_reference, self.failures > 0) == (other.is_reference, other.failures > 0)
        mine, theirs = self.shown.failure, other.shown.failure
        return bool(mine and theirs and same_failure(mine, theirs))
