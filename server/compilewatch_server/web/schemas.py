"""What every shape shares."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")

ChannelName = Annotated[str, "channel"]
"""A mapping with these for keys has a CSV column for each channel."""


class Schema(BaseModel):
    # A field with a default is in every answer too, and the OpenAPI document says so.
    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)


class Page(Schema, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Pass it as `cursor` for the following page.")


class Problem(Schema):
    """An error, as in RFC 9457."""

    type: Literal["about:blank"] = "about:blank"
    title: str
    status: int
    detail: str
