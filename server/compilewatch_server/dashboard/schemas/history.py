"""What runs showed."""

from datetime import datetime

from pydantic import Field

from compilewatch_common.outcomes import Environment, Timings
from compilewatch_common.vocabulary import Device, Kind, Layer, Trouble, Verdict, Way
from compilewatch_server.analysis.inference import Basis
from compilewatch_server.web.schemas import Schema


class VersionStatus(Schema):
    bug: str
    torch: str
    device: Device
    basis: Basis
    verdict: Verdict | None = None
    kind: Kind | None = None
    signature: str | None = None
    is_reference: bool = False
    fallback: bool = False
    confirmed: bool = False
    pending: bool = Field(False, description="A run on this version is planned, so it is worth asking again.")


class Run(Schema):
    id: str
    bug: str
    revision: str
    channel: str
    build: str
    harness_version: int
    verdict: Verdict
    kind: Kind | None
    signature: str | None
    reason: str
    layer: Layer | None
    graphs: int | None
    graph_breaks: int | None
    fresh: bool
    imported: bool
    timings: Timings
    environment: Environment
    finished_at: datetime
    log: str
    withheld: bool = Field(
        description="It ran a test of a private suite, and no token was given. Its log and failure are empty."
    )
    way: Way | None = Field(description="For a failure, the way of compiling in which it showed.")
    trouble: Trouble | None = Field(description="For `infra`, a cause that is more than a passing mishap.")
    build_error: str | None = Field(description="What torch raises on this build even for a healthy program.")
    discounted: bool = Field(description="Its build was found blind afterwards, so it counts as `infra`.")
