"""History as JSON Lines: a header, records of each type below, and an end marker.

Wheel addresses are left out: they may be private, and a stranger's file must not say what to install.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, TypeAdapter

from compilewatch_common.bugs import BROAD_KINDS, ID_PATTERN, SYMPTOM_KINDS, Bug, parse_stored_bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.messages import Id, storable
from compilewatch_common.operators import MOST_NAMES, Name
from compilewatch_common.outcomes import Environment, Timings
from compilewatch_common.settings import CHANNEL_PATTERN
from compilewatch_common.signatures import symptom
from compilewatch_common.variants import VariantReport
from compilewatch_common.versions import parse_version
from compilewatch_common.vocabulary import (
    AnyDevice,
    BisectionStage,
    ChangeState,
    ChangeType,
    Device,
    EventType,
    Kind,
    Layer,
    Trouble,
    Verdict,
    Way,
)
from compilewatch_server.analysis.findings import Finding

FORMAT = "compilewatch-history"
VERSION = 4
"""Earlier versions are still read. Version 1 had no end marker, and before 4 there was no `TrackerRecord`."""
MISNAMING = (1, 2)
"""The versions whose records `upgraded` mends."""
MAX_LINE_CHARACTERS = 8_000_000

_PublicVersion = Annotated[str, AfterValidator(lambda text: str(parse_version(text)))]
_RowId = Annotated[int, Field(ge=1, lt=2**31)]


class SuiteFileRecord(BaseModel):
    type: Literal["suite_file"] = "suite_file"
    id: str
    code: str


class RevisionRecord(BaseModel):
    type: Literal["revision"] = "revision"
    bug: str = Field(pattern=f"^{ID_PATTERN}$")
    revision: str
    script: str
    files: dict[str, str] = {}
    suite_file: str | None = None
    created_at: AwareDatetime

    def parsed(self, suite_files: Mapping[str, str]) -> Bug:
        test_file = suite_files.get(self.suite_file or "", "")
        return parse_stored_bug(self.bug, self.script, f"the script of {self.bug}", self.files, test_file)


class BuildRecord(BaseModel):
    type: Literal["build"] = "build"
    channel: str = Field(pattern=CHANNEL_PATTERN)
    device: Device
    version: _PublicVersion
    published_at: AwareDatetime | None


class EnvironmentRecord(BaseModel):
    type: Literal["environment"] = "environment"
    id: str
    facts: Environment


class RunRecord(BaseModel, allow_inf_nan=False):
    type: Literal["run"] = "run"
    id: Id
    bug: str
    revision: str
    channel: str
    build: _PublicVersion
    verdict: Verdict
    kind: Kind | None = None
    signature: str | None = None
    reason: str = ""
    layer: Layer | None = None
    way: Way | None = None
    graphs: int | None = None
    graph_breaks: int | None = None
    fresh: bool = False
    moved_from: AnyDevice | None = None
    probe: bool = False
    timings: Timings = Timings()
    log: str = ""
    trouble: Trouble | None = None
    build_error: str | None = None
    harness_version: int = Field(ge=0, lt=2**31)
    finished_at: AwareDatetime
    environment_id: str


class GraphRecord(BaseModel):
    type: Literal["graph"] = "graph"
    bug: str
    revision: str
    operators: list[Name] = Field(max_length=MOST_NAMES)
    dtypes: list[Name] = Field(max_length=MOST_NAMES)


class StudyRecord(BaseModel):
    id: Id
    bug: str
    revision: str
    channel: str
    build: _PublicVersion
    finished_at: AwareDatetime


class ExplanationRecord(StudyRecord):
    type: Literal["explanation"] = "explanation"
    explains: Annotated[str, AfterValidator(storable)]
    """The signature of the failure that it explains."""
    explanation: Annotated[Explanation, AfterValidator(Explanation.bounded)]


class VariationRecord(StudyRecord):
    type: Literal["variation"] = "variation"
    variants: VariantReport


class SiteRecord(BaseModel):
    """The tracker whose export this is. Only a tracker at the same address uses the records that follow."""

    type: Literal["site"] = "site"
    url: str


class ImportedRunsRecord(BaseModel):
    """Runs that the tracker had itself imported. It made all the others."""

    type: Literal["imported_runs"] = "imported_runs"
    ids: list[Id] = Field(max_length=10_000)


class PollRecord(BaseModel):
    type: Literal["poll"] = "poll"
    name: str
    polled_at: AwareDatetime | None
    reached_at: AwareDatetime | None


class SightingRecord(BaseModel):
    """When a build was first seen, and what was wrong with it."""

    type: Literal["sighting"] = "sighting"
    channel: str
    version: _PublicVersion
    absent_at: AwareDatetime | None
    first_seen_at: AwareDatetime
    trouble: Trouble | None
    trouble_reason: str | None
    build_error: str | None
    troubled_at: AwareDatetime | None


class BisectionPart(BaseModel):
    id: _RowId
    low: _PublicVersion
    high: _PublicVersion
    stage: BisectionStage
    finding: Finding
    started_at: AwareDatetime
    ended_at: AwareDatetime | None
    retry_at: AwareDatetime | None


class EventPart(BaseModel):
    id: _RowId
    type: EventType
    state: ChangeState
    before: _PublicVersion
    after: _PublicVersion
    created_at: AwareDatetime


class ChangeRecord(BaseModel, allow_inf_nan=False):
    type: Literal["change"] = "change"
    id: _RowId
    bug_id: str
    revision: str
    channel: str
    change_type: ChangeType
    state: ChangeState
    before: _PublicVersion
    after: _PublicVersion
    first_before: _PublicVersion
    first_after: _PublicVersion
    kind: Kind | None
    signature: str | None
    layer: Layer | None
    run_id: str
    fallback: bool
    metric: str | None
    ratio: float | None
    imported: bool
    cause: str | None
    found_at: AwareDatetime
    updated_at: AwareDatetime
    bisection: BisectionPart
    events: list[EventPart]


class ReceiverRecord(BaseModel):
    """A configured subscriber, known by a digest of its transport and of what it covers."""

    type: Literal["receiver"] = "receiver"
    key: str
    since: AwareDatetime


class NoticeRecord(BaseModel):
    type: Literal["notice"] = "notice"
    receiver: str
    change_id: _RowId
    waiting_since: AwareDatetime | None
    told: str | None
    told_build: _PublicVersion | None


class SilenceRecord(BaseModel):
    type: Literal["silence"] = "silence"
    receiver: str
    channel: str
    mark: str


class CommentRecord(BaseModel):
    type: Literal["comment"] = "comment"
    issue: str
    marker: str = Field(pattern=r"^[\w-]{16,}$")
    comment_id: str | None = Field(pattern=r"^\d+$")


class EndRecord(BaseModel):
    type: Literal["end"] = "end"
    records: int
    """How many lie between the header and this."""


TrackerRecord = (
    SiteRecord
    | ImportedRunsRecord
    | PollRecord
    | SightingRecord
    | ChangeRecord
    | ReceiverRecord
    | NoticeRecord
    | SilenceRecord
    | CommentRecord
)
"""What `resuming` writes and reads."""
Record = (
    SuiteFileRecord
    | RevisionRecord
    | BuildRecord
    | EnvironmentRecord
    | RunRecord
    | GraphRecord
    | ExplanationRecord
    | VariationRecord
    | TrackerRecord
    | EndRecord
)
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="type")])


def upgraded(line: str) -> str:
    """Rewrite a sound record of version 1 or 2, which had no kinds for budgets and no layer `export`."""

    def mend(found: dict[str, Any]) -> dict[str, Any]:
        signature, holder = str(found.get("signature")), found.get("culprit", found)
        for kind, broken in map(symptom, SYMPTOM_KINDS):
            if signature.partition(" [")[0] == broken and found.get("kind") == BROAD_KINDS.get(kind, kind):
                found["kind"] = kind
        if signature.endswith(" [export]") and isinstance(holder, dict) and holder.get("layer"):
            holder["layer"] = "export"
        return found

    return json.dumps(json.loads(line, object_hook=mend), ensure_ascii=False, separators=(",", ":"))
