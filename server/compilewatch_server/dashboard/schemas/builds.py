"""Channels and their builds."""

from datetime import datetime

from pydantic import Field

from compilewatch_common.vocabulary import Device, Mark
from compilewatch_server.web.schemas import Schema


class Build(Schema):
    channel: str
    version: str
    published_at: datetime | None
    commit: str | None
    listed: bool = Field(description="The index still offers it.")
    wheels: list[str]
    main_commit: str | None = Field(None, description="On main, once a bisection has looked it up.")
    tally: dict[Mark, int] = Field({}, description="How many bugs have each mark here.")


class Channel(Schema):
    name: str
    device: Device
    polled_at: datetime | None
    reached_at: datetime | None
    problem: str | None
    builds: int
    newest: str | None


class Overview(Schema):
    activity: str
    remaining: int = Field(description="Runs that are planned and due.")
    channels: list[Channel]
    catalog_problems: list[str]
