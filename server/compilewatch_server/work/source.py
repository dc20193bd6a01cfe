"""What a feature implements to have work done, and the plain data in which it asks for that work."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from sqlalchemy import and_
from sqlalchemy.orm import Session

from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_common.targets import BuildSpec, Overlay
from compilewatch_common.tasks import Result, Task, is_mishap
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, BuildRow
from compilewatch_server.work.retries import pause_after


class Order(Protocol):
    """One task that a source wants, in brief. It is a named tuple of plain values.

    A plan may hold many thousands, so the task itself is made only when it is handed out. The ledger keeps
    the order meanwhile, and gives it back with the result.
    """

    @property
    def subject(self) -> str:
        """A name for the work, such as "the explanation of pt1". One worker at a time has it on a target."""

    @property
    def bug_id(self) -> str | None:
        """The bug that it is for. If that has had a new run or an edit since the plan, the order lapses."""

    def _asdict(self) -> dict[str, Any]: ...


# A bug that awaits assessment is left for the next plan: its points and needs lack its latest runs.
PLANNABLE = and_(BugRow.is_tracked, BugRow.input_version == BugRow.assessed_version, BugRow.problem.is_(None))

O = TypeVar("O", bound=Order)  # noqa: E741


def build_spec(row: BuildRow, channel: ChannelSettings) -> BuildSpec:
    return BuildSpec(
        channel=channel.name, device=channel.device, version=row.version, index=row.index, wheels=row.wheels
    )


@dataclass(frozen=True)
class Scope:
    channels: Sequence[ChannelSettings]
    started_at: datetime
    """What failed before this is tried once more at once: whoever restarted us may have mended it."""
    versions: Sequence[str] = ()
    """If any, the bugs are run on these in place of each channel's own selection, and no more is done."""
    backfills: bool = True
    """Without it, bugs are run only where a confirmation or a bisection needs them."""
    device: Device | None = None
    """If set, the other device's channels are another process's to look after, configured here or not."""

    def spec(self, row: BuildRow) -> BuildSpec:
        return build_spec(row, next(channel for channel in self.channels if channel.name == row.channel))

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]


@dataclass
class Batch(Generic[O]):
    """Orders of one source that are equally urgent and share a target."""

    source: "Source[O]"
    build: BuildSpec
    urgency: Urgency
    orders: list[O]
    """Those to start with come first, and those with one subject lie together."""
    rank: int = 0
    """Of two batches that are equally urgent, the lower goes first."""
    commit: str = ""
    """The commit to lay over the build, if there is one."""
    asked_at: datetime | None = None
    """When someone who is now waiting for it asked. Backfill that began earlier gives way to it."""
    turn: int = 0
    """In a sweep with a time limit, a lower turn goes first whatever its urgency. See `turns.py`."""


@dataclass
class Plan:
    batches: list[Batch[Any]] = field(default_factory=list)
    retries: list[datetime] = field(default_factory=list)
    """When each run that is waiting out an `infra` falls due."""
    is_whole: bool = True
    """False while a source is still working out what more it wants."""


class Done(NamedTuple, Generic[O]):
    """An order with its result."""

    id: str
    order: O
    revision: str
    """That of the script which was handed out."""
    build: BuildRow
    commit: str
    result: Result
    finished_at: datetime


@dataclass(eq=False)
class Source(ABC, Generic[O]):
    """Says which tasks a feature wants, makes them, and stores their results."""

    name: ClassVar[str]
    """The ledger stores it."""
    order_type: ClassVar[type]
    result_type: ClassVar[type]
    takes_minutes: ClassVar[bool] = False
    """If so, a job gets only as many of its tasks as run side by side."""
    is_awaited: ClassVar[bool] = False
    """People wait for its work. So that is looked for even during a job, and is never left set aside."""

    database: Database
    settings: Settings
    wake: threading.Event
    stopping: threading.Event

    @abstractmethod
    def wanted(self, session: Session, scope: Scope, moment: datetime) -> Plan:
        """Compare what should be known with what is stored, and ask for the difference."""

    @abstractmethod
    def tasks(self, session: Session, build: BuildSpec, orders: Sequence[O]) -> list[Task]:
        """Make a task of each order, or raise `NotFound` if they are no longer wanted."""

    @abstractmethod
    def store(self, session: Session, done: Sequence[Done[O]]) -> None:
        """Store results. Each is of `result_type`, or else an `Outcome` that says why there is none."""

    def pause(self, session: Session, done: Done[O], tries: int) -> timedelta | None:
        """Say how long to wait before asking for an order again, once its `tries`th result is stored."""
        return pause_after(tries, done.result.trouble) if is_mishap(done.result) else None

    def overlay(self, batch: Batch[O]) -> Overlay | None:
        """Make what is laid over a batch's build, or raise `NotFound` if that cannot be had just now."""
        return None

    def poll(self) -> None:
        """Look at whatever lies outside the database. This is called as often as the indexes are read."""

    def catch_up(self, scope: Scope) -> None:
        """Bring up to date what `wanted` reads. This is called before each plan, and must not take long."""

    def begin(self, session: Session, order: O) -> None:
        """Note that a worker has begun a job whose first order is this."""
