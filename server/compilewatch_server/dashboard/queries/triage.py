"""The lists that a maintainer works through."""

from collections import defaultdict
from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import case, exists, select
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import HARNESS_VERSION, Mark, Status
from compilewatch_server.dashboard.queries.bugs import SAME_ISSUE, UPSTREAM_STATE, NamedBug
from compilewatch_server.dashboard.queries.changes import ChangeFilter, select_changes
from compilewatch_server.dashboard.queries.triage_rules import RULES, Case, ListName, Place, unknowable
from compilewatch_server.db.models import (
    BugRow,
    ChangeRow,
    PointRow,
    RunRow,
    StandingRow,
    SummaryRow,
    UpstreamRow,
)
from compilewatch_server.store.known_builds import KnownBuilds, known_builds
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.store.variations import VariantCounts, latest_variations
from compilewatch_server.web.paging import PAGE_SIZE, Pager, pager

_PREVIEW = 8
_HAS_FAILED = (StandingRow.bug_id == BugRow.id, StandingRow.status.in_(("failing", "flaky")))
"""A suite's test is listed only while it fails."""
_HEADINGS: dict[ListName, tuple[str, str]] = {
    "blockers": ("Release blockers", "Broken in the nightlies, but not in the last release."),
    "closable": (
        "Can be closed",
        "Open upstream, but fixed on every device that it was reported on, up to the newest build, "
        "and not by falling back to eager.",
    ),
    "closed_failing": (
        "Closed but failing",
        "Closed upstream, but it fails on the newest build that ran it.",
    ),
    "unreleased": ("Fixed, not released", "Fixed in the nightlies, but in no release yet."),
    "stale": ("Stale repros", "The newest build to run the repro skipped it, or failed in another way."),
    "never_reproduced": ("Never reproduced", "No build has shown the failure, so passing proves nothing."),
}


class _Named(NamedTuple):
    id: str
    title: str
    upstream: str | None


class Ground(BaseModel):
    """A standing that puts the bug on the list."""

    channel: str
    newest: str = Field(description="The channel's newest build, measured or not.")
    status: Status
    since: str | None
    as_of: str | None
    fallback: bool
    latest: str | None = Field(description="The newest build that ran it, evidence or not.")
    latest_mark: Mark | None
    run: str | None = Field(None, description="The run on `latest`.")
    reason: str | None = Field(None, description="That run's verdict, explained.")


class TriageItem(NamedBug):
    upstream: str | None
    grounds: list[Ground]
    comment: str | None = Field(description="Markdown to paste on an issue that can be closed.")
    warning: str | None = Field(description="That some variants of a fixed bug still fail.")
    others: list[NamedBug] = Field(description="Further stale repros that fail for the same cause.")


class TriageList(BaseModel):
    name: ListName
    title: str
    meaning: str
    unknowable: str | None = Field(description="Why the list is empty whatever is true, if it is.")
    pager: Pager
    items: list[TriageItem]


class Triage(BaseModel):
    lists: list[TriageList]


def triage(session: Session, site: str, only: ListName | None, page: int) -> Triage:
    everything, lists = known_builds(session), []
    cases, varied = _cases(session, everything), latest_variations(session)
    for name, rule in RULES.items():
        found = [(bug, places) for bug, case in cases.items() if (places := rule(case))]
        if name == "closable":
            # An issue with several repros stays open while any of them is in doubt.
            doubtful = {bug.upstream for bug in cases.keys() - dict(found).keys()} - {None}
            found = [each for each in found if each[0].upstream not in doubtful]
        others = _sharing_a_cause(session, found) if name == "stale" else {}
        told = {other.bug for group in others.values() for other in group}
        found = [each for each in found if each[0].id not in told]
        found.sort(key=lambda each: not all(place.is_current for place in each[1]))
        paging = pager(page if name == only else 1, len(found), PAGE_SIZE if only else _PREVIEW)
        items = [
            TriageItem(
                bug=bug,
                title=title,
                upstream=upstream,
                grounds=[Ground(**place._asdict()) for place in places],
                comment=_comment(f"{site}/bugs/{bug}", places, varied.get(bug))
                if name == "closable"
                else None,
                warning=_warning(places, varied.get(bug)),
                others=others.get(bug, []),
            )
            for (bug, title, upstream), places in (paging.of(found) if only in (None, name) else [])
        ]
        title, meaning = _HEADINGS[name]
        why = None if found else unknowable(name, cases.values())
        lists.append(
            TriageList(name=name, title=title, meaning=meaning, unknowable=why, pager=paging, items=items)
        )
    _add_runs(session, [item for each in lists for item in each.items], everything)
    return Triage(lists=lists)


def _cases(session: Session, everything: dict[str, KnownBuilds]) -> dict[_Named, Case]:
    unrun = {
        name: Place(name, each.device, version_key(each.order[-1]).is_devrelease, each.order[-1])
        for name, each in everything.items()
        if each.order
    }
    columns = (getattr(StandingRow, name) for name in Place._fields[4:])
    standings = select(StandingRow.bug_id, StandingRow.channel, *columns)
    places: dict[str, dict[str, Place]] = defaultdict(unrun.copy)
    for bug, name, *standing in session.execute(standings.filter_by(harness_version=HARNESS_VERSION)):
        places[bug][name] = Place._make((*unrun[name][:4], *standing))
    is_current = BugRow.input_version == BugRow.assessed_version
    facts = SummaryRow.upstream, SummaryRow.devices, UPSTREAM_STATE, is_current
    query = select(BugRow.id, BugRow.title, *facts).join_from(BugRow, SummaryRow).where(BugRow.is_tracked)
    query = query.outerjoin(UpstreamRow, SAME_ISSUE).where(BugRow.in_catalog | exists().where(*_HAS_FAILED))
    rows = session.execute(query.order_by(SummaryRow.changed_at.desc().nulls_last(), BugRow.id))
    return {
        _Named(bug, title, upstream): Case(
            devices.split(),
            state,
            is_assessed,
            [each for each in places[bug].values() if each.device in devices],
        )
        for bug, title, upstream, devices, state, is_assessed in rows
    }


def _sharing_a_cause(session: Session, stale: list[tuple[_Named, list[Place]]]) -> dict[str, list[NamedBug]]:
    """Group the repros that fail in another way for one cause, under the first of each group."""
    hidden = {(bug.id, p.channel) for bug, places in stale for p in places if p.latest_mark == "other"}
    query = select_changes(session, ChangeFilter(type="changed")).where(
        ChangeRow.bug_id.in_({b for b, _ in hidden})
    )
    columns = ChangeRow.bug_id, ChangeRow.channel, ChangeRow.after, ChangeRow.cause_id
    rows = session.execute(query.with_only_columns(*columns, maintain_column_froms=True))
    oldest_first = sorted(rows, key=lambda row: version_key(row.after))
    causes = {bug: cause for bug, channel, _, cause in oldest_first if (bug, channel) in hidden}
    groups: dict[int, list[NamedBug]] = defaultdict(list)
    for bug, _ in stale:
        if cause := causes.get(bug.id):
            groups[cause].append(NamedBug(bug=bug.id, title=bug.title))
    return {first.bug: others for first, *others in groups.values()}


def _add_runs(session: Session, items: list[TriageItem], everything: dict[str, KnownBuilds]) -> None:
    grounds = [
        ((item.bug, everything[g.channel].ids[g.latest]), g)
        for item in items
        for g in item.grounds
        if g.latest
    ]
    shown = case((viewer_of(session).readable, RunRow.reason))
    query = select(PointRow.bug_id, PointRow.build_id, RunRow.id, shown).join_from(PointRow, BugRow)
    query = query.join(RunRow, RunRow.id == PointRow.run_id).where(
        PointRow.bug_id.in_({item.bug for item in items}),
        PointRow.build_id.in_({build for (_, build), _ in grounds}),
    )
    runs = {(bug, build): (run, reason) for bug, build, run, reason in session.execute(query)}
    for key, ground in grounds:
        ground.run, ground.reason = runs.get(key, (None, None))


def _warning(places: list[Place], varied: VariantCounts | None) -> str | None:
    fixes = (place.since for place in places if place.status == "fixed")
    if varied and varied.failing and any(since and varied.speaks_for(since) for since in fixes):
        return f"Fixed as reported; {varied.sentence} on {varied.build}."
    return None


def _comment(link: str, places: list[Place], varied: VariantCounts | None) -> str:
    lines = ["This no longer reproduces: the compiled repro matches eager, without falling back to it.", ""]
    for place in places:
        text = f"passes on the newest build, `{place.as_of}`"
        if place.status == "fixed":
            since = "" if place.since == place.as_of else f", has passed since `{place.since}`,"
            text = f"failed on earlier builds{since} and {text}"
        lines.append(f"- {place.device.upper()} ({place.channel}): {text}.")
    if warning := _warning(places, varied):
        lines += ["", f"**The fix is not complete.** {warning} See {link}#variants"]
    return "\n".join([*lines, "", f"The repro and every run: {link}"])
