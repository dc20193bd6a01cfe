"""What is found out about a failure: its smallest repro, its culprit, a workaround and the evidence."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from compilewatch_common.bugs import MAX_SCRIPT_BYTES, Bug, parse_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.messages import storable
from compilewatch_common.operators import MOST_NAMES, Name
from compilewatch_common.vocabulary import Kind, Layer, Verdict

METHOD = 2
"""A server explains a failure again if its explanation has a lower number. Before 2, no repro was run under
plain Python."""
MOST_ELEMENTS = 5
MAX_EVIDENCE = 60_000
"""Characters of the graph, and of the generated code."""
MAX_KEPT_REPRO = 200_000
_CUT = "\n[the rest is left out]\n"


def at_most(characters: int) -> AfterValidator:
    def cut(text: str) -> str:
        text = storable(text)
        return text if len(text) <= characters else text[: characters - len(_CUT)] + _CUT

    return AfterValidator(cut)


Line = Annotated[str, at_most(1000)]
Evidence = Annotated[str, at_most(MAX_EVIDENCE)]
_Path = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.+/-]+$")]
_Base64 = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9+/=]*$")]


class CallSite(BaseModel, frozen=True):
    """Where in the original script the guilty operator or construct stands."""

    file: Line
    line: int = Field(ge=1, lt=2**31)
    module: Line | None = Field(default=None, description="Its path in the model, such as `blocks.1.mlp`.")
    code: Line | None = Field(default=None, description="The expression that is to blame, or else the line.")

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" + (f", in {self.module}" if self.module else "")


class Culprit(BaseModel, frozen=True):
    """The part of the compiler that is to blame, as far as it was found."""

    layer: Layer | None = None
    stage: Line | None = Field(default=None, description="A stage of the layer, or a step of exporting.")
    name: Line | None = Field(default=None, description="The lowering, decomposition, pattern or pass.")
    file: Line | None = Field(default=None, description="Its path in PyTorch's repository.")
    function: Line | None = Field(
        default=None, description="The one in `file` that read the code, or raised."
    )
    guard: Line | None = Field(default=None, description="The guard that `failed`, or that is `missing`.")

    @property
    def is_found(self) -> bool:
        """Whether more is known than the layer."""
        return bool(self.stage or self.name or self.file or self.guard)

    def __str__(self) -> str:
        if not self.is_found:
            return f"not found; it fails in {self.layer}" if self.layer else "not found"
        parts = " > ".join(filter(None, (self.layer, self.stage, self.name)))
        place = ", ".join(filter(None, (self.file, self.function)))
        return f"{parts} ({place})".strip() if place else parts


class Element(BaseModel, frozen=True):
    """One element of a wrong result."""

    index: int = Field(description="Its place in the flattened tensor.")
    eager: Line
    compiled: Line


class Explanation(BaseModel, frozen=True):
    verdict: Verdict = Field(description="That of the original script.")
    reason: Line
    kind: Kind | None = None
    signature: Line | None = Field(default=None, description="That of the original script.")
    repro: Annotated[str, at_most(MAX_SCRIPT_BYTES)] = Field(
        default="", description="The smallest script found with the same failure, as a bug file."
    )
    files: dict[_Path, _Base64] = Field(default={}, description="The files that `repro` names, in base64.")
    reduced: bool = Field(default=False, description="Whether `repro` is smaller than the original.")
    checks_itself: bool = Field(
        default=False,
        description="Whether `repro` was seen to fail under plain Python, and to pass uncompiled.",
    )
    operators: list[Name] = Field(default=[], max_length=MOST_NAMES, description="Those in `repro`.")
    dtypes: list[Name] = Field(default=[], max_length=MOST_NAMES)
    source: CallSite | None = None
    culprit: Culprit = Culprit()
    workaround: Line | None = Field(default=None, description="A change with which the original passed.")
    graph: Evidence = Field(default="", description="The graph that was captured from `repro`.")
    code: Evidence = Field(default="", description="What Inductor generated for `repro`.")
    elements: list[Element] = Field(default=[], max_length=MOST_ELEMENTS)
    notes: list[Line] = Field(default=[], max_length=10, description="What was not done, and why.")
    method: int = Field(default=1, ge=1, lt=2**31, description="It rises when `explain` learns to do better.")

    def with_note(self, note: str) -> "Explanation":
        return self.model_copy(update={"notes": [*self.notes, note]})

    def bounded(self) -> "Explanation":
        """Leave out a repro that is too large for a server to keep."""
        if len(self.repro) + sum(map(len, self.files.values())) <= MAX_KEPT_REPRO:
            return self
        note = f"The repro and its files have more than {MAX_KEPT_REPRO:,} characters, and were not kept."
        return self.with_note(note).model_copy(update={"repro": "", "files": {}})

    def as_bug(self) -> Bug | None:
        """Return `repro` as a bug, if it is a valid one."""
        try:
            return parse_bug("repro", self.repro, "the repro", self.files) if self.repro else None
        except BadFile:
            return None
