"""What was observed: bugs, builds and runs."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from sqlalchemy import ForeignKey, Index, LargeBinary, UniqueConstraint, false
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from compilewatch_common.bugs import Bug, Metadata, parse_stored_bug
from compilewatch_common.vocabulary import AnyDevice, Device, Kind, Layer, Trouble, Verdict, Way
from compilewatch_server.db.models.base import Base, now

STILL_BLIND = datetime(9000, 1, 1, tzinfo=UTC)
"""The `blind_until` of a build on which most bugs still do not compile."""


class SuiteFileRow(Base):
    """A file of a suite's tests, stored once however many tests it defines."""

    __tablename__ = "suite_files"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The SHA-256 of `code`."""
    code: Mapped[str]


class Scripted(Base):
    """The columns that hold a bug's content."""

    __abstract__ = True

    script: Mapped[str]
    files: Mapped[dict[str, Any]] = mapped_column(default=dict, server_default="{}")
    """As `Bug.files`."""
    suite_file_id: Mapped[str | None] = mapped_column(ForeignKey("suite_files.id"))

    @declared_attr
    def suite_file(cls) -> Mapped[SuiteFileRow | None]:
        return relationship(lazy="selectin")

    @property
    def test_file(self) -> str:
        return self.suite_file.code if self.suite_file else ""


class BugRow(Scripted):
    __tablename__ = "bugs"

    id: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str]
    revision: Mapped[str]
    meta: Mapped[dict[str, Any]]
    folder: Mapped[str | None]
    """Where its file was last read: `bundled`, `own`, or a position in the `catalog` setting."""
    suite: Mapped[str | None] = mapped_column(index=True)
    """The suite of which it is a test."""
    is_tracked: Mapped[bool]
    """False once it has left the catalog, or its suite. Its history stays, and nothing more is planned."""
    input_version: Mapped[int] = mapped_column("news", server_default="1")
    """Raised by whatever may alter the bug's assessment."""
    assessed_version: Mapped[int] = mapped_column("assessed", server_default="0")
    """The `input_version` that its derived rows reflect."""
    problem: Mapped[str | None]
    """Why its latest assessment failed. Nothing is planned for it meanwhile."""

    @hybrid_property
    def in_catalog(self) -> bool:
        """Whether it is one of the catalog's bugs. A suite's test never is, so lists and counts lack them."""
        return self.is_tracked & (self.suite == None)  # noqa: E711

    @cached_property
    def bug(self) -> Bug:
        meta = Metadata.model_validate(self.meta)
        return Bug(id=self.id, script=self.script, test_file=self.test_file, meta=meta, files=self.files)


class RevisionRow(Scripted):
    __tablename__ = "revisions"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    revision: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[datetime] = mapped_column(default=now)

    @cached_property
    def bug(self) -> Bug:
        return parse_stored_bug(self.bug_id, self.script, self.bug_id, self.files, self.test_file)


class ChannelRow(Base):
    __tablename__ = "channels"

    name: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[Device]
    polled_at: Mapped[datetime | None]
    reached_at: Mapped[datetime | None]
    problem: Mapped[str | None]
    """Why the last poll failed."""
    variant: Mapped[str | None]
    """The CUDA variant of its newest wheels, such as `cu132`."""


class BuildRow(Base):
    __tablename__ = "builds"
    __table_args__ = (UniqueConstraint("channel", "version"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    channel: Mapped[str] = mapped_column(ForeignKey("channels.name"))
    version: Mapped[str]
    index: Mapped[str] = mapped_column(default="")
    wheels: Mapped[list[Any]] = mapped_column(default=list)
    """Empty for a build known only from imported history."""
    listed: Mapped[bool] = mapped_column(default=False)
    commit: Mapped[str | None]
    """`torch.version.git_version`. For a nightly this is a commit on the nightly branch."""
    main_commit: Mapped[str | None]
    """The commit on main that it was built from, once a bisection has looked that up."""
    tally: Mapped[dict[str, Any]] = mapped_column(default=dict, server_default="{}")
    """How many bugs have each mark here. Derived, like the points that it counts."""
    tests_run: Mapped[int] = mapped_column(server_default="0")
    """How many of the suites' tests have a result here."""
    published_at: Mapped[datetime | None]
    absent_at: Mapped[datetime | None]
    """The last poll that did not list it. None for a channel's first listing and for imported builds."""
    first_seen_at: Mapped[datetime] = mapped_column(default=now)
    retry_from: Mapped[datetime | None] = mapped_column("wheels_added_at")
    """What was `infra` before this is tried again at once: its wheels changed, or a bisection wants it."""
    trouble: Mapped[Trouble | None]
    """Why the latest run here could not be judged, if the cause lay with the whole build."""
    trouble_reason: Mapped[str | None]
    build_error: Mapped[str | None]
    """What torch raises here even for a healthy program."""
    troubled_at: Mapped[datetime | None]
    """When `trouble` or `build_error` was last seen."""
    blind_until: Mapped[datetime | None]
    """Runs that ended before this count as `infra`. See `results.blindness`."""


class ModelCommitRow(Base):
    """The commit of a Hugging Face model that every run loads: the first that any run did."""

    __tablename__ = "model_commits"

    name: Mapped[str] = mapped_column(primary_key=True)
    commit: Mapped[str]


class DigestAliasRow(Base):
    """The digest under which the first release stored a platform or hardware, so that its series goes on."""

    __tablename__ = "digest_aliases"

    digest: Mapped[str] = mapped_column(primary_key=True)
    stored_as: Mapped[str]


class EnvironmentRow(Base):
    """The software and hardware of a run, stored once however many runs share it."""

    __tablename__ = "environments"

    id: Mapped[str] = mapped_column(primary_key=True)
    facts: Mapped[dict[str, Any]]


class LogRow(Base):
    """A run's log, compressed and stored once however many runs share it."""

    __tablename__ = "logs"

    id: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes] = mapped_column(LargeBinary)
    used_at: Mapped[datetime] = mapped_column(index=True)
    """When the latest run with this log was stored."""


class Attempted(Base):
    """The columns of one attempt. It is never changed once stored."""

    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True)
    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"))
    revision: Mapped[str]
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    harness_version: Mapped[int]
    verdict: Mapped[Verdict]
    kind: Mapped[Kind | None]
    signature: Mapped[str | None]
    reason: Mapped[str]
    layer: Mapped[Layer | None]
    way: Mapped[Way | None]
    trouble: Mapped[Trouble | None]
    build_error: Mapped[str | None]
    graphs: Mapped[int | None]
    graph_breaks: Mapped[int | None]
    fresh: Mapped[bool]
    moved_from: Mapped[AnyDevice | None]
    probe: Mapped[bool] = mapped_column(server_default=false())
    imported: Mapped[bool]
    platform: Mapped[str]
    hardware: Mapped[str]
    environment_id: Mapped[str] = mapped_column(ForeignKey("environments.id"))
    timings: Mapped[dict[str, Any]]
    finished_at: Mapped[datetime]
    log_id: Mapped[str]
    """The log itself may have expired."""


class RunRow(Attempted):
    __tablename__ = "runs"
    __table_args__ = (Index(None, "bug_id", "revision", "build_id"), Index(None, "build_id"))

    build: Mapped[BuildRow] = relationship()
    environment: Mapped[EnvironmentRow] = relationship()


class CommitRunRow(Attempted):
    """An attempt with a commit's files laid over the build. It is no evidence about the build itself."""

    __tablename__ = "commit_runs"
    __table_args__ = (Index(None, "bug_id", "revision", "build_id"),)

    commit: Mapped[str]
