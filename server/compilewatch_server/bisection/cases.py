"""Everything stored that bears on one change's commits, read in one go so that git and GitHub come after."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.compile_work import work_change
from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.analysis.findings import Finding, PackageChange
from compilewatch_server.analysis.points import Attempt, Point
from compilewatch_server.analysis.work_counts import counts_on
from compilewatch_server.bisection import paths
from compilewatch_server.bisection.sides import Sides, WorkSides
from compilewatch_server.db.models import BisectionRow, BugRow, ChangeRow, CommitRunRow, RunRow
from compilewatch_server.store import logs
from compilewatch_server.store.explanations import explanation_of
from compilewatch_server.store.known_builds import get_build
from compilewatch_server.store.run_cache import attempt_column, histories

_MAX_PACKAGES = 100


class End(NamedTuple):
    build_id: int
    version: str
    commit: str | None
    """As a worker reported it, so it may be any text."""
    main_commit: str | None
    is_runnable: bool
    commit_runs: dict[str, list[Attempt]]
    """On this build, by commit."""


@dataclass(frozen=True)
class Case:
    finding: Finding
    before: End
    after: End
    sides: Sides | WorkSides | None
    """None for a change whose runs an older harness made."""
    leads: paths.Leads
    packages: list[PackageChange]


def read_case(session: Session, bisection_id: int) -> Case:
    row = session.get_one(BisectionRow, bisection_id)
    change = session.get_one(ChangeRow, row.change_id)
    meta = session.get_one(BugRow, change.bug_id).bug.meta
    history = histories(session, change.bug_id, change.revision, meta).get(change.channel)
    points = {point.build: point for point in history.evidence} if history else {}
    is_measured = change.before in points and change.after in points
    is_current = is_measured and points[change.after].harness_version == HARNESS_VERSION
    run = session.get(RunRow, change.run_id)
    log = logs.read(session, run.log_id) if run else ""
    cause = explanation_of(session, change.bug_id, change.revision)
    is_this_failure = cause and cause.kind == change.kind
    return Case(
        finding=Finding.model_validate(row.finding),
        before=_end(session, change, change.before),
        after=_end(session, change, change.after),
        sides=_sides(change, points) if is_current else None,
        leads=paths.leads(
            change.layer, change.signature, log, cause.culprit.file if cause and is_this_failure else None
        ),
        packages=_packages(session, points[change.before], points[change.after]) if is_measured else [],
    )


def _end(session: Session, change: ChangeRow, version: str) -> End:
    build = get_build(session, change.channel, version)
    columns = (attempt_column(CommitRunRow, name) for name in Attempt._fields)
    query = select(CommitRunRow.commit, *columns).filter_by(
        bug_id=change.bug_id, revision=change.revision, build_id=build.id, harness_version=HARNESS_VERSION
    )
    commit_runs = defaultdict(list)
    for run in session.execute(query.order_by(CommitRunRow.finished_at, CommitRunRow.id)):
        commit_runs[run[0]].append(Attempt._make(run[1:]))
    return End(build.id, version, build.commit, build.main_commit, bool(build.index), commit_runs)


def _sides(change: ChangeRow, points: dict[str, Point]) -> Sides | WorkSides | None:
    before, after = points[change.before], points[change.after]
    if change.metric:
        old, new = counts_on(before), counts_on(after)
        shared = [each for each in new if each in old and each.harness_version == HARNESS_VERSION]
        pairs = [(old[each][0], new[each][0]) for each in reversed(shared)]
        return next((WorkSides(a, b) for a, b in pairs if work_change(a.timings, b.timings)), None)
    if change.type == "fixed" and before.fallback:
        return Sides(None, None, after.platform, 0, 0, after.shown.graph_breaks or 0)
    if change.kind is None or before.shown.failure == after.shown.failure:
        return None
    failure = Failure(change.kind, change.signature or "")
    showing = [p for p in points.values() if p.shown.failure and same_failure(p.shown.failure, failure)]
    failures = sum(point.failures for point in showing)
    passes = sum(len(point.counted) for point in showing) - failures
    return Sides(before.shown.failure, after.shown.failure, after.platform, failures, passes)


def _packages(session: Session, before: Point, after: Point) -> list[PackageChange]:
    runs = (session.get_one(RunRow, point.shown.id) for point in (before, after))
    old, new = (run.environment.facts.get("packages", {}) for run in runs)
    names = sorted(name for name in (old.keys() | new.keys()) - {"torch"} if old.get(name) != new.get(name))
    return [PackageChange(name=n, before=old.get(n), after=new.get(n)) for n in names[:_MAX_PACKAGES]]
