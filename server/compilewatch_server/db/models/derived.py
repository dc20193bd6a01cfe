"""What the runs add up to, kept so that lists and the planner need not read them."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, LargeBinary, false, true
from sqlalchemy.orm import Mapped, mapped_column

from compilewatch_common.vocabulary import Device, Kind, Layer, Mark, Status
from compilewatch_server.db.models.base import Base


class SummaryRow(Base):
    """One bug in the columns that lists filter and sort by."""

    __tablename__ = "summaries"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    text: Mapped[str]
    """Its id, title, upstream issue, signature, operators and culprit, case-folded for searching."""
    labels: Mapped[str]
    """Each between two newlines."""
    devices: Mapped[str]
    """Those of its report, and any other that has shown it. Like the next two, separated by spaces."""
    runs_on: Mapped[str] = mapped_column(server_default="")
    listed_on: Mapped[str] = mapped_column(server_default="")
    """The devices under which lists have it."""
    only_on: Mapped[Device | None]
    devices_disagree: Mapped[bool] = mapped_column(server_default=false())
    upstream: Mapped[str | None]
    upstream_state: Mapped[str | None]
    """As the bug's file has it. `UpstreamRow.state` outranks it."""
    kind: Mapped[Kind | None]
    """Of the reference failure, or else of the report."""
    signature: Mapped[str | None]
    """The reference failure as the newest build that shows it words it."""
    rank: Mapped[int]
    """Its worst status, as an index into `STATUS_ORDER`."""
    changed_at: Mapped[datetime | None]
    """The date of the build that last changed its verdict."""
    failures: Mapped[list[Any]]
    """`[kind, signature, is_reference]` for every distinct failure that it has shown."""
    seen_on: Mapped[dict[str, Any]] = mapped_column(default=dict, server_default="{}")
    """By kind and signature, with a space between, the newest versions that failed so, oldest first."""
    reasons: Mapped[list[Any]] = mapped_column(default=list, server_default="[]")
    """The distinct reasons of its latest failing runs, by which a pasted log is known."""
    cause: Mapped[str | None]
    """What bugs are grouped by: the signature or, for a wrong result, the operators and the culprit."""
    operators: Mapped[str] = mapped_column(default="", server_default="")
    """Those of its graphs and its script, and their families, each between two spaces."""
    traits: Mapped[dict[str, Any]] = mapped_column(default=dict, server_default="{}")
    """The `Traits` by which duplicates are found."""


class StandingRow(Base):
    """A bug's status in a channel. There is no row before its first run there."""

    __tablename__ = "standings"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    channel: Mapped[str] = mapped_column(ForeignKey("channels.name"), primary_key=True)
    harness_version: Mapped[int]
    """That of the code which made the assessment."""
    counts: Mapped[bool] = mapped_column(server_default=true())
    """Whether the channel's device is among the summary's `devices`."""
    status: Mapped[Status]
    since: Mapped[str | None]
    as_of: Mapped[str | None]
    fallback: Mapped[bool]
    layer: Mapped[Layer | None]
    latest: Mapped[str | None]
    """The newest build that ran it, evidence or not, `infra` aside."""
    latest_mark: Mapped[Mark | None]


class PointRow(Base):
    """What one build says about one bug's present revision."""

    __tablename__ = "points"
    __table_args__ = (
        Index(None, "build_id", "bug_id", "mark", "work_basis", "compile_work"),
        {"sqlite_with_rowid": False},
    )

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"), primary_key=True)
    mark: Mapped[Mark]
    confirmed: Mapped[bool]
    run_id: Mapped[str]
    """The run that stands for it."""
    harness_version: Mapped[int] = mapped_column(server_default="1")
    """That of the run. Under a later one, a wanted build is run again."""
    work_basis: Mapped[int | None] = mapped_column(BigInteger)
    """Compile work is comparable only where this is equal. Both are null for a suite's test."""
    compile_work: Mapped[int | None] = mapped_column(BigInteger)
    dynamo_work: Mapped[int | None] = mapped_column(BigInteger)
    aotautograd_work: Mapped[int | None] = mapped_column(BigInteger)
    inductor_work: Mapped[int | None] = mapped_column(BigInteger)
    export_work: Mapped[int | None] = mapped_column(BigInteger)


class OutlineRow(Base):
    """What the pages say of one bug, worked out when it is assessed. See `store.outlines`."""

    __tablename__ = "outlines"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    key: Mapped[str]
    answer: Mapped[dict[str, Any]]
    histories: Mapped[bytes] = mapped_column(LargeBinary)


class RunCacheRow(Base):
    """A copy of what deciding needs from a bug's runs, made by each assessment.

    Runs lie on disk in the order they arrived, so one bug's are spread over a page each.
    """

    __tablename__ = "packs"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    input_version: Mapped[int] = mapped_column("news")
    """It is used only while the bug's `input_version` is still this."""
    key: Mapped[str]
    """The revision, the harness version and the fields that it holds."""
    content: Mapped[bytes] = mapped_column(LargeBinary)
    """Compressed JSON."""


class NeedRow(Base):
    """Attempts that a confirmation or a bisection is waiting for."""

    __tablename__ = "needs"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"), primary_key=True)
    commit: Mapped[str] = mapped_column(primary_key=True, default="")
    """The commit to lay over the build, or empty for the build as it is."""
    urgency: Mapped[int]
    fresh: Mapped[list[Any]]
    """One flag per attempt: whether it must be fresh."""
    low: Mapped[str]
    high: Mapped[str]
    """The two builds whose difference is being examined."""
