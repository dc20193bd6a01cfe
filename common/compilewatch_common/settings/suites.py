"""The `[[suite]]` tables."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from compilewatch_common.bugs import SUITE_PATTERN, Metadata
from compilewatch_common.vocabulary import Device

_List = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class SuiteSettings(BaseModel, extra="forbid"):
    name: str = Field(pattern=f"^{SUITE_PATTERN}$")
    project: str = Field(min_length=1)
    """A folder, a wheel or a git URL."""
    ref: str | None = Field(default=None, pattern=r"^\w[\w./+-]*$")
    tests: _List = Field(default=["tests"], min_length=1)
    data: _List = []
    models: _List = []
    dependencies: _List = []
    env: dict[str, str] = {}
    """Variables for its tests, each with its value. A worker's own are never passed on."""
    devices: list[Device] = Field(default=["cpu"], min_length=1)
    backfill: int = Field(default=3, ge=1)
    public: bool = False
    """Whether its tests' source, logs and failures can be read without a token."""

    @model_validator(mode="after")
    def _check(self) -> "SuiteSettings":
        if self.ref and not is_git_url(self.project):
            raise ValueError("ref goes only with a git URL")
        Metadata(
            models=self.models, dependencies=self.dependencies, env=self.env
        )  # It raises for a bad name.
        return self

    @property
    def meta(self) -> Metadata:
        """What all of the suite's tests have in common."""
        return Metadata(
            labels=[f"suite: {self.name}"],
            **self.model_dump(include={"models", "dependencies", "env", "devices"}),
        )


def is_git_url(text: str) -> bool:
    return bool(re.match(r"[\w+]+://|[\w.-]+@[\w.-]+:", text))


def anchored_suite(table: Any, folder: Path) -> Any:
    """Anchor at `folder` the project's path, and the tests and data that are not in the project."""
    if not (isinstance(table, dict) and isinstance(table.get("project"), str)) or is_git_url(
        table["project"]
    ):
        return table
    project = folder / Path(table["project"]).expanduser()

    def place(path: Any) -> Any:
        is_beside = isinstance(path, str) and not (project / path).exists() and (folder / path).exists()
        return str(folder / path) if is_beside else path

    given = {"tests": table.get("tests", ["tests"]), "data": table.get("data", [])}
    placed = {
        key: list(map(place, value)) if isinstance(value, list) else place(value)
        for key, value in given.items()
    }
    return table | placed | {"project": str(project)}
