"""One bug in one channel, build by build, in columns: two years of nightlies stay quick to make."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from compilewatch_common.vocabulary import Mark
from compilewatch_server.analysis.assessment import History

TIMINGS = ("compile", "eager", "eager_spread", "compiled", "compiled_spread")


class Timeline(BaseModel):
    """Columns with one entry per build, which is null where the bug was not run."""

    builds: list[str] = Field(description="From the first build that ran it to the channel's newest.")
    marks: list[Mark | None]
    confirmed: list[bool | None]
    runs: list[str | None]
    details: list[str | None] = Field(description="The signature, or why there is no verdict.")
    hardware: list[str | None] = Field(description="Timings are comparable only where this is equal.")
    timings: dict[str, list[float | None]] = Field(description="Seconds, named as in a run.")


def timeline(history: History, known: Sequence[str]) -> Timeline:
    builds = list(known[known.index(history.points[0].build) :])
    by_build = {point.build: point for point in history.points}
    points = [by_build.get(build) for build in builds]
    timed = [point.timed if point else None for point in points]
    return Timeline(
        builds=builds,
        marks=[point.mark if point else None for point in points],
        confirmed=[point.is_confirmed if point else None for point in points],
        runs=[point.shown.id if point else None for point in points],
        details=[
            (point.shown.signature or point.shown.reason) if point and point.verdict != "pass" else None
            for point in points
        ],
        hardware=[attempt.hardware if attempt else None for attempt in timed],
        timings={name: [a.timings.get(name) if a else None for a in timed] for name in TIMINGS},
    )
