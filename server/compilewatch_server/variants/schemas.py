"""How a bug's variants fared, as the API gives it."""

from datetime import datetime

from pydantic import Field

from compilewatch_common.variants import VariantReport


class Variants(VariantReport, frozen=True, json_schema_serialization_defaults_required=True):
    bug: str
    revision: str
    channel: str
    build: str = Field(description="The build on which they were judged.")
    varied_at: datetime
    summary: str = Field(examples=["1 of 24 variants still fails"])
