"""The whole catalog's compile work on one build, against that on another."""

from typing import NamedTuple

from pydantic import BaseModel, Field
from pydantic_core import from_json
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.compile_work import WORK_FIELDS, overall_ratio, work_change
from compilewatch_common.vocabulary import Layer
from compilewatch_server.dashboard.queries.bugs import NamedBug
from compilewatch_server.db.bulk import read_json
from compilewatch_server.db.models import BugRow, PointRow
from compilewatch_server.store.freshness import ChannelBuild, Series

MOVED = 0.01
"""Repeats of one run agree more closely than this."""
BUGS_NAMED = 5
_BUILDS_TRIED = 4

_Figures = dict[str, tuple[int, int]]
"""By bug, its basis and its compile work."""


class MovedBug(NamedBug):
    before: int = Field(description="Its compile work on the base.")
    after: int
    ratio: float
    layer: Layer | None = Field(description="The one that moved furthest, if the move is a change's size.")


class WorkComparison(BaseModel):
    """Compile work over the bugs that compiled on both builds, with one verdict and comparable counts."""

    base: str = Field(description="The build that this one is held against.")
    bugs: int
    ratio: float = Field(description="The geometric mean of each bug's work here over its work on the base.")
    moved: int = Field(description=f"How many of the bugs differ by {MOVED:.0%} or more.")
    most_moved: list[MovedBug] = Field(description=f"The {BUGS_NAMED} of those that differ most.")


class WorkPairs(NamedTuple):
    """The compile work on two builds of each bug that can be compared, by bug."""

    base: ChannelBuild
    head: ChannelBuild
    work: dict[str, tuple[int, int]]

    def ratio(self, bug: str) -> float | None:
        return self.work[bug][1] / self.work[bug][0] if bug in self.work else None

    def by_movement(self, only_moved: bool = False) -> list[str]:
        """List the bugs, with the one that moved furthest either way first."""
        least = MOVED if only_moved else 0
        moves = ((abs(new - old) / old, bug) for bug, (old, new) in self.work.items())
        return [bug for _, bug in sorted((-move, bug) for move, bug in moves if move >= least)]


def work_pairs(session: Session, base: ChannelBuild, head: ChannelBuild) -> WorkPairs:
    """Pair two builds' figures where their basis is equal, which leaves out a bug whose verdict changed."""
    return WorkPairs(base, head, _paired(_figures(session, base), _figures(session, head)))


def _figures(session: Session, build: ChannelBuild) -> _Figures:
    # One stretch of an index. SQLite would make a join read a page of the table for each bug.
    query = select(PointRow.bug_id, PointRow.work_basis, PointRow.compile_work).filter_by(build_id=build.id)
    rows = from_json(read_json(session, query.where(PointRow.work_basis.is_not(None))))
    return {bug: (basis, work) for bug, basis, work in rows}


def _paired(before: _Figures, after: _Figures) -> dict[str, tuple[int, int]]:
    shared = ((bug, before[bug], new) for bug, new in after.items() if bug in before)
    return {bug: (old[1], new[1]) for bug, old, new in shared if old[0] == new[0]}


def against_previous(session: Session, series: Series, build: ChannelBuild) -> WorkComparison | None:
    """Compare a build with the nearest older one that has figures for at least half of its bugs.

    That passes over a build on which only a bisection ran, or nothing compiled. If none of the nearest has
    so many, the one with most is taken.
    """
    figures = _figures(session, build)
    older = [each for each in series.builds[: series.builds.index(build)] if each.tally] if figures else []
    likely_first = sorted(older, key=lambda each: 2 * _may_have_compiled(each) >= len(figures))[::-1]
    tried = []
    for base in likely_first[:_BUILDS_TRIED]:
        tried.append(WorkPairs(base, build, _paired(_figures(session, base), figures)))
        if 2 * len(tried[-1].work) >= len(figures):
            break
    return compared(session, max(tried, key=lambda pairs: len(pairs.work))) if tried else None


def _may_have_compiled(build: ChannelBuild) -> int:
    return build.tally.get("pass", 0) + build.tally.get("fail", 0)


def compared(session: Session, pairs: WorkPairs) -> WorkComparison | None:
    """Sum up two builds' figures. Return None if no bug has one on both."""
    if (ratio := overall_ratio(pairs.work.values())) is None:
        return None
    moved = pairs.by_movement(only_moved=True)
    named = _moved_bugs(session, pairs, moved[:BUGS_NAMED]) if moved else []
    return WorkComparison(
        base=pairs.base.version, bugs=len(pairs.work), ratio=ratio, moved=len(moved), most_moved=named
    )


def _moved_bugs(session: Session, pairs: WorkPairs, bugs: list[str]) -> list[MovedBug]:
    counts = (getattr(PointRow, name) for name in ("compile_work", *WORK_FIELDS.values()))
    query = select(PointRow.bug_id, PointRow.build_id, BugRow.title, *counts).join(BugRow)
    query = query.where(PointRow.bug_id.in_(bugs), PointRow.build_id.in_([pairs.base.id, pairs.head.id]))
    rows = {(row.bug_id, row.build_id): row._asdict() for row in session.execute(query)}
    found = []
    for bug in bugs:
        old, new = rows[bug, pairs.base.id], rows[bug, pairs.head.id]
        (before, after), change = pairs.work[bug], work_change(old, new)
        figures = {"before": before, "after": after, "ratio": after / before}
        found.append(MovedBug(bug=bug, title=new["title"], layer=change.layer if change else None, **figures))
    return found
