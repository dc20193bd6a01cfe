"""Writes one bug's analysis as the points, standings, summary and needs that lists and plans read."""

from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from compilewatch_common.compile_work import WORK_FIELDS
from compilewatch_common.operators import family
from compilewatch_common.signatures import Failure
from compilewatch_common.similarity import EVERYDAY, Traits
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import HARNESS_VERSION, STATUS_ORDER
from compilewatch_server.analysis.bug_analysis import BugAnalysis, Channel, Need
from compilewatch_server.analysis.devices import ByDevice
from compilewatch_server.analysis.point_work import point_work
from compilewatch_server.analysis.points import Point
from compilewatch_server.db.models import (
    BuildRow,
    GraphContentRow,
    NeedRow,
    PointRow,
    StandingRow,
    SummaryRow,
)
from compilewatch_server.store.explanations import TRAITS, explanation_of

_REASONS = 40
_SEEN_ON = 20
_OPERATORS_IN_A_CAUSE = 8
_COUNTS = ("compile_work", *WORK_FIELDS.values())
_NO_WORK = (None,) * (1 + len(_COUNTS))

Tallies = dict[int, Counter[str]]
"""By build, how the count of each mark has changed."""


def store_points(
    session: Session, analysis: BugAnalysis, channels: dict[str, Channel], tallies: Tallies
) -> None:
    """Write the points that differ, which after a night's runs is one or two."""
    mine = PointRow.bug_id == analysis.bug.id
    names = "build_id", "mark", "confirmed", "run_id", "harness_version", "work_basis", *_COUNTS
    connection = session.connection()
    columns = [getattr(PointRow, name) for name in names]
    old = set(map(tuple, connection.execute(select(*columns).where(mine)).all()))
    new: set[tuple[Any, ...]] = {
        (channels[name].builds[p.build].id, p.mark, p.is_confirmed, p.shown.id, p.harness_version)
        + (_NO_WORK if analysis.bug.meta.suite else _work(p))
        for name, history in analysis.histories.items()
        for p in history.points
    }
    if gone := old - new:
        connection.execute(delete(PointRow).where(mine, PointRow.build_id.in_([row[0] for row in gone])))
    if added := new - old:
        values = [dict(zip(names, row, strict=True), bug_id=analysis.bug.id) for row in added]
        connection.execute(insert(PointRow), values)
    for rows, sign in ((gone, -1), (added, 1)):
        for build_id, mark, *_ in rows:
            if not analysis.bug.meta.suite:
                tallies[build_id][mark] += sign
            elif mark != "infra":
                connection.execute(
                    update(BuildRow).filter_by(id=build_id).values(tests_run=BuildRow.tests_run + sign)
                )


def _work(point: Point) -> tuple[int | None, ...]:
    work = point_work(point)
    return (work.basis, *map(work.timings.get, _COUNTS)) if work else _NO_WORK


def add_tallies(session: Session, tallies: Tallies) -> None:
    rows = session.execute(select(BuildRow.id, BuildRow.tally).where(BuildRow.id.in_(tallies))).all()
    for build_id, tally in rows:
        tallies[build_id].update(tally)
    if rows:
        session.execute(update(BuildRow), [{"id": key, "tally": dict(+tallies[key])} for key in tallies])


def store_standings(
    session: Session, analysis: BugAnalysis, channels: dict[str, Channel], devices: ByDevice
) -> None:
    session.execute(delete(StandingRow).filter_by(bug_id=analysis.bug.id))
    counted = devices.counted
    for name, history in analysis.histories.items():
        latest = next((point for point in reversed(history.points) if point.verdict != "infra"), None)
        place = {"bug_id": analysis.bug.id, "channel": name, "harness_version": HARNESS_VERSION}
        last = {"latest": latest.build, "latest_mark": latest.mark} if latest else {}
        session.add(
            StandingRow(
                **history.standing._asdict(), **place, **last, counts=channels[name].device in counted
            )
        )


def summary(
    session: Session, analysis: BugAnalysis, channels: dict[str, Channel], devices: ByDevice
) -> SummaryRow:
    bug, meta, found = analysis.bug, analysis.bug.meta, analysis.histories
    failing = [point for history in found.values() for point in history.points if point.failures]
    shown = ((name, p) for name, history in found.items() for p in history.points if p.is_reference)
    _, own = max(
        shown,
        key=lambda each: (channels[each[0]].device in meta.devices, version_key(each[1].build)),
        default=(None, None),
    )
    signature = own.shown.signature if own else None
    dates = [
        channels[n].builds[s.after.build].date for n, h in found.items() for s in h.steps if s.is_confirmed
    ]
    statuses = [h.standing.status for name, h in found.items() if channels[name].device in devices.counted]
    seen_on = defaultdict(set)
    for point in failing:
        seen_on[f"{point.shown.kind} {point.shown.signature or ''}"].add(point.build)
    failed = [run for point in failing for run in point.attempts if run.verdict == "fail"]
    failed.sort(key=lambda run: (run.finished_at, run.reason), reverse=True)
    explanation = explanation_of(session, bug.id, bug.revision)
    traits = Traits.of(bug, explanation, own.shown.failure if own else None)
    in_graphs = session.get(GraphContentRow, (bug.id, bug.revision))
    names = traits.operators.union(in_graphs.operators if in_graphs else ())
    operators = f" {' '.join(sorted(names.union(map(family, names))))} "
    words = (bug.id, bug.title, meta.upstream, signature, operators, traits.culprit)
    return SummaryRow(
        bug_id=bug.id,
        text=" ".join(filter(None, words)).casefold(),
        operators=operators,
        traits=TRAITS.dump_python(traits, mode="json"),
        cause=_cause(own.shown.failure if own else None, traits, names),
        labels="".join(f"\n{label}\n" for label in meta.labels),
        devices=" ".join(devices.counted),
        runs_on=" ".join(meta.runs_on),
        listed_on=" ".join(devices.listed_on),
        only_on=devices.only_on,
        devices_disagree=devices.disagreement is not None,
        upstream=meta.upstream,
        upstream_state=meta.upstream_state,
        kind=own.shown.kind if own else meta.kind,
        signature=signature,
        rank=min(map(STATUS_ORDER.index, statuses), default=len(STATUS_ORDER) - 1),
        changed_at=max(dates, default=None),
        failures=sorted({(p.shown.kind, p.shown.signature or "", p.is_reference) for p in failing}),
        reasons=list(dict.fromkeys(run.reason for run in failed))[:_REASONS],
        seen_on={key: sorted(builds, key=version_key)[-_SEEN_ON:] for key, builds in seen_on.items()},
    )


def _cause(failure: Failure | None, traits: Traits, operators: frozenset[str]) -> str | None:
    """Word what a bug is grouped by. Unrelated wrong results share their signatures, and so do crashes."""
    if failure is None or failure.is_exception:
        return failure.signature if failure else None
    what = f"wrong {failure.signature.partition(' ')[0]}" if failure.kind == "wrong" else failure.signature
    names = sorted(traits.reduced or operators - EVERYDAY or operators)
    where = f" in {', '.join(names[:_OPERATORS_IN_A_CAUSE])}" if names else ""
    return what + where + (f", by {traits.culprit}" if traits.culprit else "")


def store_needs(session: Session, analysis: BugAnalysis, channels: dict[str, Channel]) -> None:
    session.execute(delete(NeedRow).filter_by(bug_id=analysis.bug.id, commit=""))
    chosen: dict[int, Need] = {}
    for need in sorted(analysis.needs, key=lambda need: (need.urgency, -len(need.fresh))):
        if channels[need.channel].device in analysis.bug.meta.runs_on:
            chosen.setdefault(channels[need.channel].builds[need.build].id, need)
    for key, need in chosen.items():
        wanted = {"urgency": int(need.urgency), "fresh": need.fresh, "low": need.low, "high": need.high}
        session.add(NeedRow(bug_id=analysis.bug.id, build_id=key, **wanted))
