"""The `[bisection]` table."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ByteSize, Field

from compilewatch_common.settings.sizes import Size


class BisectionSettings(BaseModel, extra="forbid"):
    automatic: bool = True
    clone: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None
    """A git clone of PyTorch. Only the process that plans reads it, so it need not exist on workers."""
    archive_budget: Size = Field(default=ByteSize(0), ge=0)
    """For the wheels that a worker keeps. Zero keeps none."""
