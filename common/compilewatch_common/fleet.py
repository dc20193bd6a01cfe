"""What a server and its remote workers say to each other, apart from results."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from compilewatch_common.messages import Id, Message
from compilewatch_common.vocabulary import HARNESS_VERSION, Device

HEARTBEAT_PATH = "/api/v1/fleet/heartbeat"
RESULTS_PATH = "/api/v1/fleet/results"
MAX_RESULTS = 500
"""In one request."""


def _line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text[:300])


Line = Annotated[str, AfterValidator(_line)]


class Heartbeat(Message):
    worker: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")
    devices: list[Device] = Field(max_length=2)
    machine: str | None = Field(pattern=r"^\w{1,30}$")
    """Its architecture. None if it is given only builds that were listed for its own."""
    slots: int = Field(ge=1, le=100_000)
    """How many tasks it runs side by side."""
    harness_version: int = HARNESS_VERSION
    activity: Line = ""
    is_preparing: bool = False
    """It is installing or warming up its job's build."""
    problem: Line | None = None
    """Why it takes no jobs."""
    job: Id | None = None
    """The job that it is running or is about to start. Any other that it had has ended."""
    declined: Id | None = None
    """A job that it hands back, through no fault of the job's."""
    is_leaving: bool = False
    until_idle: bool = False
    """It will leave on hearing that there is nothing for it."""


class HeartbeatReply(Message):
    may_run: bool
    """Whether the heartbeat's job is this worker's."""
    refusal: str | None
    """Why the server gives this worker no jobs."""
    interval: float
    """Seconds until the next heartbeat."""
    is_spare: bool = False
    """The planner has nothing for this worker, and no result that it has yet to assess."""
    is_closing: bool = False
    """The sweep is ending. It has taken back every job, and will hand out no other."""


class Delivery(Message):
    results: list[Any] = Field(max_length=MAX_RESULTS)
    """Each is checked by itself, so that a bad one holds up no other."""


class Receipt(Message):
    stored: int
    ignored: int
    """Stored before, or no longer asked for."""
    refused: dict[int, str]
    """By position in the delivery, what is wrong with it."""
