"""Bugs, filtered and sorted in SQL."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, ColumnExpressionArgument, and_, case, exists, func, literal, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import SYMPTOM_KINDS, Metadata
from compilewatch_common.errors import NotFound
from compilewatch_common.operators import operator_name
from compilewatch_common.references import parse_issue
from compilewatch_common.vocabulary import STATUS_ORDER, AnyDevice, Device, Kind, Layer, Status
from compilewatch_server.dashboard.queries.failing import failing_on
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    GraphContentRow,
    RevisionRow,
    StandingRow,
    SummaryRow,
    UpstreamRow,
)
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.store.references import find_bugs, get_bug
from compilewatch_server.web.paging import AnyRow, AnySelect, Key, Paging, ordered
from compilewatch_server.web.schemas import ChannelName, Page, Schema

UPSTREAM_STATE = func.coalesce(UpstreamRow.state, SummaryRow.upstream_state)
SAME_ISSUE = UpstreamRow.reference == SummaryRow.upstream

_MAX_WORDS = 50
_IN_A_CURSOR = 200
"""So many characters of a text decide its place, which keeps cursors short."""
_NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_SORTED_SIGNATURE = case((BugRow.suite.is_(None), SummaryRow.signature))
"""A cursor spells out what it sorts by, and a test's signature may be private."""
_BY_ID = Key(BugRow.id, str)
_BY_DATE = Key(func.coalesce(SummaryRow.changed_at, _NEVER), datetime, descending=True)

BugSort = Literal["id", "title", "status", "changed", "signature"]
BUG_ORDERS: dict[BugSort, tuple[Key, ...]] = {
    "id": (_BY_ID,),
    "title": (Key(func.lower(func.substr(BugRow.title, 1, _IN_A_CURSOR)), str), _BY_ID),
    "status": (Key(func.coalesce(SummaryRow.rank, len(STATUS_ORDER) - 1)), _BY_DATE, _BY_ID),
    "changed": (_BY_DATE, _BY_ID),
    "signature": (
        Key(1 - func.coalesce(func.length(func.substr(_SORTED_SIGNATURE, 1, 1)), 0)),
        Key(func.substr(func.coalesce(_SORTED_SIGNATURE, ""), 1, _IN_A_CURSOR), str),
        _BY_ID,
    ),
}


class NamedBug(BaseModel):
    bug: str
    title: str


class Standing(Schema):
    status: Status = "unknown"
    since: str | None = Field(None, description="The build from which the status holds.")
    as_of: str | None = Field(None, description="The newest build that it rests on.")
    fallback: bool = Field(False, description="It passes only by falling back to eager.")
    layer: Layer | None = None


class BugSummary(Schema):
    id: str
    title: str
    status: dict[ChannelName, Status]
    standing: dict[ChannelName, Standing]
    upstream: str | None
    upstream_state: str | None
    labels: list[str]
    devices: list[AnyDevice] = Field(description="Where it was reported.")
    runs_on: list[Device] = Field(description="Every device, unless it is tied to one.")
    counted_on: list[AnyDevice] = Field(
        description="The devices that each need a proof of a fix: `devices`, and any other that has shown it."
    )
    only_on: Device | None = Field(
        description="The one device that has shown it, if the other has passed a version that failed there."
    )
    devices_disagree: bool = Field(description="The newest version that ran on both fails on only one.")
    reported_kind: Kind | None
    kind: Kind | None = Field(None, description="Of the reference failure, or else of the report.")
    signature: str | None = Field(None, description="The reference failure, as last worded.")
    cause: str | None = Field(
        None,
        description="What it is grouped by: the signature or, for a wrong result, operators and culprit.",
    )
    changed_at: datetime | None = Field(None, description="Of the build that last changed its verdict.")
    unverified: bool = Field(description="Written without the hardware, and not yet seen to fail.")
    in_catalog: bool
    suite: str | None = Field(None, description="The suite of which it is a test.")


class BugDetail(BugSummary):
    revision: str
    revisions: list[str] = Field(description="Every revision, oldest first.")
    reported_version: str | None
    reported_error: str | None
    workaround: str | None
    notes: list[str] = Field(description="What the importer repaired or guessed.")
    withheld: bool = Field(
        description="It is a test of a private suite, and no token came. Its script and failure are empty."
    )
    script: str
    operators: list[str] = Field(description="Those that its compiled graphs have had.")
    dtypes: list[str]
    max_graphs: int | None = Field(description="A run fails if it compiles more graphs.")
    max_graph_breaks: int | None = Field(description="A run fails if it has more graph breaks.")
    reported_warning: str | None = Field(description="A run fails if only compiling logs this text.")
    expects_refusal: str | None = Field(description="A run fails unless the compiler raises this.")
    max_compile_ratio: float | None = Field(description="The most compile time, over the build's sample's.")
    max_slowdown: float | None = Field(description="The most time for the compiled call, over eager's.")
    models: list[str] = Field(description="The Hugging Face repositories that the script loads.")
    files: list[str] = Field(description="Its helper modules and data, as paths in its folder.")


@dataclass
class BugFilter:
    """The filters on a list of bugs. An empty text is no filter."""

    q: Annotated[
        str | None,
        Query(description="Words in the id, title, signature or operators; or an issue's number or URL."),
    ] = None
    status: Annotated[
        Status | None,
        Query(description="In `channel`, or else in any channel of `device`, or of a device that counts."),
    ] = None
    channel: str | None = None
    label: str | None = None
    kind: Kind | None = None
    layer: Layer | None = None
    include_removed: Annotated[bool, Query(description="Also bugs that have left the catalog.")] = False
    device: Annotated[
        Device | None,
        Query(description="Bugs that run on it. One from another accelerator must also have shown there."),
    ] = None
    upstream: Annotated[str | None, Query(description="An issue, as `owner/repo#123`.")] = None
    upstream_state: Literal["open", "closed"] | None = None
    signature: Annotated[str | None, Query(description="Exactly this one.")] = None
    sort: BugSort = "id"
    torch: Annotated[
        str | None, Query(max_length=100, description="Bugs that fail on this version, measured or inferred.")
    ] = None
    op: Annotated[
        str | None,
        Query(max_length=100, description="Bugs with this operator, such as `aten.amin` or `amin`."),
    ] = None
    cause: Annotated[str | None, Query(description="Exactly this one.")] = None
    suite: Annotated[str | None, Query(description="The tests of this suite, in place of the bugs.")] = None
    devices_disagree: Annotated[
        bool, Query(description="Bugs that fail on only one device, in the newest version that ran on both.")
    ] = False

    def conditions(self) -> list[ColumnElement[bool]]:
        """List the conditions for all but `q` and `torch`, which `search_bugs` looks up first."""
        issue = self.upstream and str(parse_issue(self.upstream) or self.upstream)
        equal = [
            (SummaryRow.kind, self.kind),
            (SummaryRow.signature, self.signature),
            (SummaryRow.cause, self.cause),
            (func.lower(SummaryRow.upstream), issue),
            (UPSTREAM_STATE, self.upstream_state),
        ]
        found = [column == value for column, value in equal if value]
        # A suite's label is how subscriptions and feeds name its tests.
        if self.suite or not (self.label or self.include_removed):
            found.append(BugRow.suite == (self.suite or None))
        if not self.include_removed:
            found.append(BugRow.is_tracked.is_(True))
        if self.label:
            # Not LIKE, which ignores case in SQLite alone.
            found.append(func.replace(SummaryRow.labels, f"\n{self.label}\n", "") != SummaryRow.labels)
        if self.op:
            found.append(SummaryRow.operators.contains(f" {operator_name(self.op)} ", autoescape=True))
        if self.device:
            found.append(SummaryRow.listed_on.contains(self.device))
        if self.devices_disagree:
            found.append(SummaryRow.devices_disagree.is_(True))
        if self.layer:
            found.append(self.stands(StandingRow.layer == self.layer))
        if self.status == "unknown":
            found.append(self.stands(StandingRow.status == "unknown") | self._is_awaited())
        elif self.status:
            found.append(self.stands(StandingRow.status == self.status))
        elif self.channel:
            found.append(self.stands() | self._is_awaited())
        return found

    def stands(self, *how: ColumnElement[bool]) -> ColumnElement[bool]:
        return exists().where(StandingRow.bug_id == BugRow.id, self.is_meant, *how).correlate(BugRow)

    @property
    def is_meant(self) -> ColumnElement[bool]:
        """Selects the standings that a status is looked for in."""
        if self.channel:
            return StandingRow.channel == self.channel
        if self.device:
            return StandingRow.channel.in_(select(ChannelRow.name).filter_by(device=self.device))
        return StandingRow.counts.is_(True)

    def is_due_on(self, device: ColumnExpressionArgument[Any] | str) -> ColumnElement[bool]:
        """Select the bugs for which a status in a channel of this device is looked for."""
        if self.channel:
            return SummaryRow.runs_on.contains(device)
        return literal(self.device).contains(device) if self.device else SummaryRow.devices.contains(device)

    def _is_awaited(self) -> ColumnElement[bool]:
        """Match bugs with no run yet in a channel for their devices. An empty one counts only if named."""
        has_run = exists().where(StandingRow.bug_id == BugRow.id, StandingRow.channel == ChannelRow.name)
        is_due = and_(self.is_due_on(ChannelRow.device), ~has_run.correlate(BugRow, ChannelRow))
        due = exists().where(is_due).correlate(BugRow, SummaryRow)
        if self.channel:
            return due.where(ChannelRow.name == self.channel)
        has_builds = exists().where(BuildRow.channel == ChannelRow.name).correlate(ChannelRow)
        return or_(due.where(has_builds), ~self.stands())


def select_bugs(wanted: BugFilter) -> AnySelect:
    """Select bugs in the order asked for, with SummaryRow and UpstreamRow joined for further conditions."""
    own = (BugRow.id, BugRow.title, BugRow.meta, BugRow.is_tracked.label("in_catalog"), BugRow.suite)
    derived = (SummaryRow.kind, SummaryRow.signature, SummaryRow.cause, SummaryRow.changed_at)
    by_device = SummaryRow.devices.label("counted_on"), SummaryRow.only_on, SummaryRow.devices_disagree
    query = (
        select(*own, *derived, *by_device, UpstreamRow.state.label("synced_state"))
        .outerjoin_from(BugRow, SummaryRow)
        .outerjoin(UpstreamRow, SAME_ISSUE)
    )
    return ordered(query.where(*wanted.conditions()), BUG_ORDERS[wanted.sort])


def searched_text(session: Session) -> ColumnElement[str]:
    """Select the text in which a search looks for its words: of a private test, only its name."""
    names = func.lower(BugRow.id + " " + BugRow.title)
    return case((viewer_of(session).readable, SummaryRow.text), else_=names)


def search_bugs(session: Session, wanted: BugFilter) -> AnySelect:
    """Select bugs as `select_bugs` does, and by the words, reference and version that someone typed."""
    query, readable = select_bugs(wanted), viewer_of(session).readable
    if wanted.signature or wanted.cause or wanted.op:
        query = query.where(readable)  # A match would give away what is withheld.
    if words := (wanted.q or "").casefold().split()[:_MAX_WORDS]:
        has_words = and_(*(searched_text(session).contains(word, autoescape=True) for word in words))
        query = query.where(has_words | BugRow.id.in_(find_bugs(session, wanted.q or "")))
    if wanted.torch:
        query = query.where(BugRow.id.in_(failing_on(session, wanted.torch, wanted.channel, wanted.device)))
    return query


def summaries(session: Session, rows: Sequence[AnyRow]) -> list[BugSummary]:
    """Summarise rows from `select_bugs`, in two more queries however many there are."""
    devices = session.execute(select(ChannelRow.name, ChannelRow.device).order_by(ChannelRow.name)).all()
    names = ("bug_id", "channel", *Standing.model_fields)
    query = select(*(getattr(StandingRow, name) for name in names)).order_by(StandingRow.channel)
    stored: dict[str, dict[str, Standing]] = defaultdict(dict)
    for each in session.execute(query.where(StandingRow.bug_id.in_([row.id for row in rows]))):
        stored[each.bug_id][each.channel] = Standing.model_validate(each)
    found = []
    for row in rows:
        meta = Metadata.model_validate(row.meta)
        standing = {name: Standing() for name, device in devices if device in meta.runs_on}
        standing |= stored[row.id]
        may_read = viewer_of(session).may_read(row.suite)
        has_failed = any(each.status in ("failing", "fixed", "flaky") for each in standing.values())
        found.append(
            BugSummary(
                **{n: getattr(row, n) for n in ("id", "title", "in_catalog", "suite", "changed_at", "kind")},
                **{
                    n: getattr(meta, n) for n in ("upstream", "labels", "devices", "runs_on", "reported_kind")
                },
                counted_on=row.counted_on.split() if row.counted_on else meta.devices,
                only_on=row.only_on,
                devices_disagree=bool(row.devices_disagree),
                signature=row.signature if may_read else None,
                cause=row.cause if may_read else None,
                status={name: each.status for name, each in standing.items()},
                standing=standing,
                upstream_state=row.synced_state or meta.upstream_state,
                unverified=meta.unverified and not has_failed,
            )
        )
    return found


def bug_list(session: Session, wanted: BugFilter, paging: Paging) -> Page[BugSummary]:
    rows, cursor = paging.rows(session, search_bugs(session, wanted), *BUG_ORDERS[wanted.sort])
    return Page(items=summaries(session, rows), next=cursor)


def load_bug(session: Session, bug_id: str, revision: str | None = None) -> BugDetail:
    row = get_bug(session, bug_id)
    listed = session.execute(select_bugs(BugFilter(include_removed=True)).where(BugRow.id == row.id)).all()
    revisions = select(RevisionRow.revision).filter_by(bug_id=row.id).order_by(RevisionRow.created_at)
    meta, script = at_revision(session, row, revision)
    in_graphs = session.get(GraphContentRow, (row.id, revision or row.revision))
    if withheld := not viewer_of(session).may_read(row.suite):
        meta, script, in_graphs = Metadata(), "", None
    return BugDetail(
        withheld=withheld,
        operators=in_graphs.operators if in_graphs else [],
        dtypes=in_graphs.dtypes if in_graphs else [],
        **dict(summaries(session, listed)[0]),
        **row.bug.meta.model_dump(include={"reported_version", "reported_error", "workaround", "notes"}),
        revision=row.revision,
        revisions=list(session.scalars(revisions)),
        script=script,
        **meta.model_dump(include={*SYMPTOM_KINDS, "models", "files"}),
    )


def at_revision(session: Session, row: BugRow, revision: str | None) -> tuple[Metadata, str]:
    """Return a bug's metadata and script at a revision, by default the present one."""
    if not revision or revision == row.revision:
        return row.bug.meta, row.bug.text
    earlier = session.get(RevisionRow, (row.id, revision))
    if earlier is None:
        raise NotFound(f"{row.id} has no revision {revision}")
    return earlier.bug.meta, earlier.bug.text
