"""One bug in one channel, build by build, in columns: two years of nightlies stay quick to make."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel, Field

from compilewatch_common.bugs import Metadata
from compilewatch_common.compile_work import WORK_FIELDS
from compilewatch_common.vocabulary import Mark
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.point_work import point_work
from compilewatch_server.analysis.points import Attempt

TIMINGS = (
    *("compile_work", *WORK_FIELDS.values(), "kernels", "code_bytes"),
    *("compile", "eager", "eager_spread", "compiled", "compiled_spread", "call_ratio", "call_ratio_spread"),
)
_BUDGETED: dict[str, Callable[[Attempt], float | None]] = {
    "max_graphs": lambda attempt: attempt.graphs,
    "max_graph_breaks": lambda attempt: attempt.graph_breaks,
    "max_compile_ratio": lambda attempt: attempt.timings.get("compile_ratio"),
    "max_slowdown": lambda attempt: attempt.timings.get("slowdown"),
}


class Timeline(BaseModel):
    """Columns with one entry per build, which is null where the bug was not run."""

    builds: list[str] = Field(description="From the first build that ran it to the channel's newest.")
    marks: list[Mark | None]
    confirmed: list[bool | None]
    runs: list[str | None]
    details: list[str | None] = Field(description="The signature, or why there is no verdict.")
    basis: list[int | None] = Field(
        description="Timings are comparable only where this is equal, and with none where it is null."
    )
    hardware: list[str | None] = Field(description="To compare times, this must be equal too.")
    timings: dict[str, list[float | None]] = Field(description="Named as in a run.")
    budgets: dict[str, float] = Field(description="The bug's keys such as `max_graphs`, with their values.")
    budgeted: dict[str, list[float | None]] = Field(description="What was measured against each of them.")

    def work_on(self, build: str) -> float | None:
        """Return a build's compile work, if it can be compared with any."""
        place = self.builds.index(build)
        return None if self.basis[place] is None else self.timings["compile_work"][place]

    def without_details(self) -> "Timeline":
        blank = [None] * len(self.builds)
        timings = dict.fromkeys(self.timings, blank)
        return self.model_copy(update={"details": blank, "basis": blank, "timings": timings})

    def extended(self, builds: Sequence[str]) -> "Timeline":
        """Add newer builds, on which the bug was not run."""
        gap = [None] * len(builds)
        columns = "marks", "confirmed", "runs", "details", "basis", "hardware"
        plain = {name: getattr(self, name) + gap for name in columns}
        named = {
            name: {key: values + gap for key, values in getattr(self, name).items()}
            for name in ("timings", "budgeted")
        }
        return self.model_copy(update={"builds": [*self.builds, *builds], **plain, **named})


def timeline(history: History, known: Sequence[str], meta: Metadata) -> Timeline:
    """Lay out a history over the `known` builds from its first to its last."""
    builds = list(known[known.index(history.points[0].build) : known.index(history.points[-1].build) + 1])
    budgets = meta.model_dump(include=set(_BUDGETED), exclude_none=True)
    by_build = {point.build: point for point in history.points}
    points = [by_build.get(build) for build in builds]
    counts = [point_work(point) if point else None for point in points]
    timed = [count or (point.timed if point else None) for point, count in zip(points, counts, strict=True)]
    return Timeline(
        builds=builds,
        marks=[point.mark if point else None for point in points],
        confirmed=[point.is_confirmed if point else None for point in points],
        runs=[point.shown.id if point else None for point in points],
        details=[
            (point.shown.signature or point.shown.reason) if point and point.verdict != "pass" else None
            for point in points
        ],
        basis=[count.basis if count else None for count in counts],
        hardware=[attempt.hardware if attempt else None for attempt in timed],
        timings={name: [a.timings.get(name) if a else None for a in timed] for name in TIMINGS},
        budgets=budgets,
        budgeted={
            key: [_BUDGETED[key](p.shown) if p and p.has_evidence else None for p in points]
            for key in budgets
        },
    )
