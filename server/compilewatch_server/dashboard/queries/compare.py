"""Any two builds side by side, of one channel or of two."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.outcomes import Environment
from compilewatch_common.versions import pick_version, resolve_version
from compilewatch_common.vocabulary import Device, Mark
from compilewatch_server.analysis.findings import PackageChange
from compilewatch_server.dashboard.queries.bugs import NamedBug
from compilewatch_server.dashboard.queries.build_view import Showing, environment, showings, titles
from compilewatch_server.dashboard.queries.builds import by_interest, channel_named, nearest_measured
from compilewatch_server.dashboard.queries.compile_work import WorkComparison, compared, work_pairs
from compilewatch_server.db.models import BugRow, PointRow
from compilewatch_server.store.freshness import ChannelBuild, Series
from compilewatch_server.web.dependencies import Name
from compilewatch_server.web.paging import PageNumber, Pager, pager

Difference = Literal["worse", "better", "different", "same", "one_sided"]
Group = Literal["worse", "worse_otherwise", "better", "better_otherwise", "neither", "same", "one_sided"]
ByWork = Literal["work", "work_moved"]
_DIFFERING = get_args(Group)[:5]
_BADNESS = {"pass": 0, "fallback": 1, "flaky": 2, "fail": 3, "other": 3}
_FAILS, _PASSES = {"fail", "flaky"}, {"pass", "fallback"}


@dataclass
class Pair:
    base: Annotated[str, Query(max_length=100, examples=["2.8"])]
    head: Annotated[str, Query(max_length=100, examples=["v2.9.1"])]
    base_channel: Name = ""
    head_channel: Name = ""
    device: Annotated[Device, Query(description="For a side that names no channel or device.")] = "cpu"
    base_device: Device | None = None
    head_device: Device | None = None
    show: Annotated[
        Literal[Difference, Group, ByWork] | None,
        Query(description="By default, all that differ. The last two list the bugs behind `compile_work`."),
    ] = None
    page: PageNumber = 1


class Side(BaseModel):
    channel: str
    device: Device
    version: str
    tally: dict[str, int]
    measured: bool = Field(description="Some bug has a result on it, `infra` aside.")
    nearest: str | None = Field(description="If it is not measured, the channel's nearest build that is.")


class ComparedBug(NamedBug):
    difference: Difference = Field(
        description="`worse` shows the bug on head and passes on base, and `better` the reverse. "
        "`one_sided` has evidence from one build at most."
    )
    group: Group = Field(
        description="The same, but with `different` split. `worse_otherwise` has begun to fall back, to fail "
        "in another way or to fail always, and `better_otherwise` now passes compiled."
    )
    base: Showing | None
    head: Showing | None
    work_ratio: float | None = Field(description="Compile work on head over that on base, if comparable.")


class Comparison(BaseModel):
    base: Side
    head: Side
    counts: dict[str, int] = Field(description="By difference.")
    groups: dict[str, int] = Field(description="By group.")
    compile_work: WorkComparison | None = Field(description="Null if no bug's is comparable.")
    environment: list[PackageChange] = Field(description="What else differs, going by one run on each.")
    pager: Pager
    items: list[ComparedBug]


def comparison(session: Session, pair: Pair, everything: dict[str, Series]) -> Comparison:
    base, old = _find(everything, pair.base, pair.base_channel, pair.base_device or pair.device)
    head, new = _find(everything, pair.head, pair.head_channel, pair.head_device or pair.device)
    before, after = _marks(session, old), _marks(session, new)
    differences = {bug: difference(before.get(bug), after.get(bug)) for bug in sorted(before | after)}
    groups = {bug: group(before.get(bug), after.get(bug)) for bug in differences}
    work = work_pairs(session, old, new)
    if pair.show in get_args(ByWork):
        listed = work.by_movement(only_moved=pair.show == "work_moved")
    else:
        wanted = [pair.show] if pair.show else _DIFFERING
        listed = [bug for each in wanted for bug in differences if each in (differences[bug], groups[bug])]
    paging = pager(pair.page, len(listed))
    bugs = paging.of(listed)
    found, names = showings(session, bugs, [old.id, new.id]), titles(session, bugs)
    counts, sizes = Counter(differences.values()), Counter(groups.values())
    return Comparison(
        base=base,
        head=head,
        counts={each: counts[each] for each in get_args(Difference)},
        groups={each: sizes[each] for each in get_args(Group)},
        compile_work=compared(session, work),
        environment=_unlike(environment(session, old.id), environment(session, new.id)),
        pager=paging,
        items=[
            ComparedBug(
                bug=bug,
                title=names[bug],
                difference=differences[bug],
                group=groups[bug],
                base=found.get((bug, old.id)),
                head=found.get((bug, new.id)),
                work_ratio=work.ratio(bug),
            )
            for bug in bugs
        ],
    )


def newest_pair(everything: dict[str, Series]) -> dict[str, Any]:
    """Return the fields of a `Pair` that name the main channel's two newest builds, if it has two."""
    for series in by_interest(everything):
        if len(series.measured) > 1:
            base, head = series.measured[-2:]
            return {"base": base.version, "head": head.version, "device": series.row.device}
    return {}


def difference(base: Mark | None, head: Mark | None) -> Difference:
    if {base, head} & {None, "skip", "infra"}:
        return "one_sided"
    if base in _PASSES and head in _FAILS:
        return "worse"
    if base in _FAILS and head == "pass":
        return "better"
    return "same" if base == head else "different"


def group(base: Mark | None, head: Mark | None) -> Group:
    """Say how a bug differs, keeping those that got worse apart from those that now pass."""
    if (found := difference(base, head)) != "different":
        return found
    if head == "pass":
        return "better_otherwise"
    return "worse_otherwise" if _BADNESS[str(head)] > _BADNESS[str(base)] else "neither"


def _find(
    everything: dict[str, Series], typed: str, channel: str, device: Device
) -> tuple[Side, ChannelBuild]:
    places = [channel_named(everything, channel)] if channel else everything.values()
    builds = [(s, build) for s in places if channel or s.row.device == device for build in s.builds]
    version = pick_version(typed, (build.version for _, build in builds))
    if version is None:
        nearest = nearest_measured(resolve_version(typed, []), [build for _, build in builds])
        advice = f"; the nearest that was run is {nearest}" if nearest else ""
        raise NotFound(f"there is no build {typed} in {channel or f'a {device.upper()} channel'}{advice}")
    series, build = max(
        (each for each in builds if each[1].version == version), key=lambda each: sum(each[1].tally.values())
    )
    side = Side(
        channel=series.row.name,
        device=series.row.device,
        version=version,
        tally=build.tally,
        measured=build.is_measured,
        nearest=None if build.is_measured else nearest_measured(version, series.builds),
    )
    return side, build


def _marks(session: Session, build: ChannelBuild) -> dict[str, Mark]:
    marks = select(PointRow.bug_id, PointRow.mark).filter_by(build_id=build.id)
    return dict(session.execute(marks.join(BugRow).where(BugRow.suite.is_(None))).all())


def surroundings(found: Environment) -> dict[str, Any]:
    """Return what may differ between two builds beside torch: their packages and their machines."""
    facts = found.model_dump(include={"python", "compiler", "cpu", "vector_isa", "gpu", "driver"})
    return {name: value for name, value in (found.packages | facts).items() if name != "torch"}


def _unlike(base: Environment | None, head: Environment | None) -> list[PackageChange]:
    if base is None or head is None:
        return []
    before, after = surroundings(base), surroundings(head)
    return [
        PackageChange(name=name, before=before.get(name), after=after.get(name))
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    ]
