"""The `[kernels]` table."""

from pydantic import BaseModel, ByteSize, Field

from compilewatch_common.settings.sizes import Size


class KernelSettings(BaseModel, extra="forbid"):
    budget: Size = ByteSize(10**9)
    """The room for compiled kernels. With none, every run compiles its own."""
    timed_every: int = Field(default=1, ge=1)
    """A bug's compile time is taken on one nightly in so many. On the others it may reuse kernels."""
