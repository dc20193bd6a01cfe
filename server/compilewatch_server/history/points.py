"""What the attempts at one bug on one build add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.vocabulary import Kind, Layer, Verdict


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
    imported: bool
    platform: str
    hardware: str
    timings: dict[str, Any]
    finished_at: datetime

    @property
    def failure(self) -> Failure | None:
        return Failure(self.kind, self.signature or "") if self.verdict == "fail" and self.kind else None


@dataclass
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

    def __post_init__(self) -> None:
        self.shown = next((a for a in self.counted if a.failure), self.counted[0])

    @classmethod
    def of(cls, build: str, attempts: Sequence[Attempt], platform: str | None) -> "Point":
        """Attempts on other platforms are not mixed in: they may disagree without anything being flaky."""
        evidence = [attempt for attempt in attempts if attempt.verdict in ("pass", "fail")]
        if not evidence:
            skips = [attempt for attempt in attempts if attempt.verdict == "skip"]
            return cls(build, attempts, (skips or attempts)[-1:])
        if all(attempt.platform != platform for attempt in evidence):
            platform = evidence[-1].platform
        return cls(build, attempts, [attempt for attempt in evidence if attempt.platform == platform])

    @property
    def failures(self) -> int:
        return sum(attempt.verdict == "fail" for attempt in self.counted)

    @property
    def verdict(self) -> Verdict:
        return "flaky" if 0 < self.failures < len(self.counted) else self.shown.verdict

    @property
    def has_evidence(self) -> bool:
        return self.verdict not in ("skip", "infra")

    @property
    def platform(self) -> str:
        return self.shown.platform

    @property
    def is_confirmed(self) -> bool:
        repeated = len(self.counted) >= self.required and any(attempt.fresh for attempt in self.counted)
        return self.required == 1 or repeated

    def is_like(self, other: "Point") -> bool:
        mine, theirs = self.shown.failure, other.shown.failure
        if self.verdict != other.verdict or self.is_reference != other.is_reference:
            return False
        return self.is_reference or not (mine and theirs) or same_failure(mine, theirs)
