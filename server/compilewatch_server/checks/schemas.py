"""A request for a check, and how the check stands."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from compilewatch_common.bugs import MAX_SCRIPT_BYTES
from compilewatch_common.patch_effects import Effect
from compilewatch_common.patch_work import PatchWork
from compilewatch_common.patches import MAX_PATCH_BYTES
from compilewatch_common.versions import VERSION_FORMS
from compilewatch_common.vocabulary import Device, Kind, Layer, Verdict, Way
from compilewatch_server.web.schemas import Schema

_Name = Annotated[str, StringConstraints(max_length=500)]


class CheckRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    script: str | None = Field(None, max_length=MAX_SCRIPT_BYTES, description="A script or a bug file.")
    files: dict[str, str] = Field({}, description="The content of each of the script's `files`, in base64.")
    bugs: list[_Name] | None = Field(
        None,
        max_length=10_000,
        description="Bugs of the catalog. With a patch and neither, it is all of them.",
    )
    torch: str = Field(max_length=100, description=f"As people type it: {VERSION_FORMS}.")
    device: Device = "cpu"
    patch: str | None = Field(None, max_length=MAX_PATCH_BYTES, description="A unified diff of PyTorch.")


class CheckVerdict(Schema):
    """What one script showed. If there is a patch, this is with the patch."""

    bug: str = Field(description="A bug's id, or `script`.")
    title: str
    verdict: Verdict
    kind: Kind | None
    signature: str | None
    reason: str
    layer: Layer | None
    way: Way | None
    fallback: bool = Field(description="It passes with no graph compiled.")
    log: str = Field(description="Empty for a bug of the catalog that passes.")
    withheld: bool = Field(
        description="It is a test of a private suite, and no token came. Its log and failure are empty."
    )
    effect: Effect | None = Field(description="What the patch does to it.")
    detail: str | None = Field(description="What it showed without the patch and with it.")


class WaitingCheck(Schema):
    """An unfinished check, as far as anyone may know of it."""

    title: str = Field(examples=["a check of 3 bugs with a patch"])
    state: Literal["queued", "running"]
    torch: str
    channel: str
    device: Device
    created_at: datetime


class OwnCheck(WaitingCheck):
    id: str
    owner: str = Field(description="The name of the token that asked for it.")


class Check(Schema):
    id: str
    url: str = Field(description="Its page, which anyone who has the address can read.")
    state: Literal["queued", "running", "done"]
    torch: str
    channel: str
    device: Device
    script: str | None
    patch: str | None
    total: int = Field(description="How many scripts it runs.")
    verdicts: list[CheckVerdict] = Field(description="Those that are settled so far.")
    summary: str | None = Field(description="With a patch, as in `fixes 2, breaks 0, 95 unchanged`.")
    fixed: list[str] | None = Field(None, description="This and the five fields after it need a patch.")
    falls_back: list[str] | None = None
    broken: list[str] | None = None
    changed: list[str] | None = None
    unchanged: int | None = None
    not_run: int | None = None
    compile_work: PatchWork | None = Field(
        None, description="With a patch, if any bug compiled on both sides."
    )
    problem: str | None = Field(
        description="Why it is done without its verdicts, such as a patch that does not apply."
    )
    cancelled: bool
    notes: list[str]
    created_at: datetime
    finished_at: datetime | None
    expires_at: datetime
