"""The tables. Change them together with a migration; a test holds the two equal."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.vocabulary import Device, Kind, Layer, Status, Verdict


def now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite forgets time zones, so every time is stored and returned in UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        **dict.fromkeys((str, Device, Kind, Layer, Status, Verdict), Text),
        datetime: UtcDateTime,
        dict[str, Any]: JSON,
        list[Any]: JSON,
    }


class BugRow(Base):
    __tablename__ = "bugs"

    id: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str]
    revision: Mapped[str]
    script: Mapped[str]
    meta: Mapped[dict[str, Any]]
    in_catalog: Mapped[bool]
    """False once its file is gone. Its history stays, and nothing more is planned."""

    standings: Mapped[list["StandingRow"]] = relationship(cascade="all, delete-orphan")

    @cached_property
    def bug(self) -> Bug:
        return Bug(id=self.id, script=self.script, meta=Metadata.model_validate(self.meta))


class RevisionRow(Base):
    __tablename__ = "revisions"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    revision: Mapped[str] = mapped_column(primary_key=True)
    script: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class ChannelRow(Base):
    __tablename__ = "channels"

    name: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[Device]
    polled_at: Mapped[datetime | None]
    reached_at: Mapped[datetime | None]
    problem: Mapped[str | None]
    """Why the last poll failed."""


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
    published_at: Mapped[datetime | None]
    first_seen_at: Mapped[datetime] = mapped_column(default=now)


class EnvironmentRow(Base):
    """Stored once, however many runs share it."""

    __tablename__ = "environments"

    id: Mapped[str] = mapped_column(primary_key=True)
    facts: Mapped[dict[str, Any]]


class RunRow(Base):
    """Never changed once stored."""

    __tablename__ = "runs"
    __table_args__ = (Index(None, "bug_id", "revision", "build_id"), Index(None, "build_id"))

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
    graphs: Mapped[int | None]
    graph_breaks: Mapped[int | None]
    fresh: Mapped[bool]
    imported: Mapped[bool]
    platform: Mapped[str]
    hardware: Mapped[str]
    environment_id: Mapped[str] = mapped_column(ForeignKey("environments.id"))
    timings: Mapped[dict[str, Any]]
    finished_at: Mapped[datetime]
    log: Mapped[str] = mapped_column(deferred=True)

    build: Mapped[BuildRow] = relationship()
    environment: Mapped[EnvironmentRow] = relationship()


class StandingRow(Base):
    """A bug's status in a channel. Derived from the runs, so that lists need not read them."""

    __tablename__ = "standings"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    channel: Mapped[str] = mapped_column(ForeignKey("channels.name"), primary_key=True)
    harness_version: Mapped[int]
    status: Mapped[Status]
    since: Mapped[str | None]
    as_of: Mapped[str | None]
    fallback: Mapped[bool]
    layer: Mapped[Layer | None]


class TokenRow(Base):
    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)


class UpstreamRow(Base):
    """What GitHub last said of a bug's issue. It outranks the state in the bug's file."""

    __tablename__ = "upstream_issues"

    reference: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str | None]
    etag: Mapped[str | None]
    checked_at: Mapped[datetime]


class CandidateRow(Base):
    """An issue that the followed search found. Nothing of it runs until someone approves it."""

    __tablename__ = "candidates"

    id: Mapped[int] = mapped_column(primary_key=True)
    upstream: Mapped[str] = mapped_column(unique=True)
    title: Mapped[str]
    state: Mapped[str]
    """`pending`, `approved`, `rejected`, or `unusable` while it has no repro."""
    bug_id: Mapped[str | None]
    script: Mapped[str | None]
    notes: Mapped[list[Any]]
    issue_updated_at: Mapped[datetime | None]
