"""What was found out about a failure."""

from datetime import datetime

from pydantic import Field

from compilewatch_common.explanations import Explanation
from compilewatch_server.web.schemas import Schema


class Cause(Explanation, frozen=True, json_schema_serialization_defaults_required=True):
    bug: str
    revision: str
    channel: str
    build: str = Field(description="The build on which it was explained.")
    explained_at: datetime
    downloads: list[str] = Field(description="Each is at `/bugs/{bug}/{revision}/cause/{name}` on the site.")


class SimilarBug(Schema):
    bug: str
    title: str
    reason: str = Field(description="What the two have in common.")
