"""A suite and its tests, as the API gives them."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from compilewatch_server.web.schemas import Schema

TestState = Literal["failing", "flaky", "unknown", "passing", "skipped"]
STATES: tuple[TestState, ...] = ("failing", "flaky", "unknown", "passing", "skipped")
"""Worst first."""


class SuiteTest(Schema):
    bug: str = Field(description="Its id, under which it has a page and a history as any bug does.")
    test: str = Field(description="pytest's node id.")
    state: TestState = Field(description="The worst of `channels`.")
    channels: dict[str, TestState]


class Suite(Schema):
    name: str
    commit: str | None = Field(description="That of the project, if it comes from git.")
    changed_at: datetime | None = Field(description="When the project last changed. Histories start there.")
    is_changing: bool = Field(
        description="The project has changed, and its new tests are still to be listed."
    )
    public: bool = Field(description="Its tests' source, logs and failures can be read without a token.")
    withheld: bool = Field(description="It is private, and no token was given.")
    problems: list[str]
    counts: dict[TestState, int]
    tests: list[SuiteTest]
