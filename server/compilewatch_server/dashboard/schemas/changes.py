"""The feed of what happened to changes."""

from datetime import datetime

from pydantic import Field

from compilewatch_common.vocabulary import ChangeState, EventType
from compilewatch_server.bisection.schemas import Change
from compilewatch_server.web.schemas import Page, Schema


class Event(Schema):
    id: int
    type: EventType
    bug: str
    channel: str
    state: ChangeState = Field(description="The change's at that moment, like `before` and `after`.")
    before: str
    after: str
    created_at: datetime
    change: Change = Field(description="As it now stands.")


class Feed(Page[Event]):
    next: str | None = Field(description="Pass it as `cursor`. Null only when `items` is empty.")
    resume: str = Field(description="The `cursor` for the next poll. Never null.")
