"""A repro's neighbours, and how they fared: what says whether a fix is complete."""

import hashlib
import re
from typing import Annotated

from pydantic import BaseModel, Field

from compilewatch_common.bugs import ID_PATTERN, parse_bug, render_bug
from compilewatch_common.explanations import Line, at_most
from compilewatch_common.vocabulary import MOST_VARIANTS, Kind, Verdict

MAX_VARIANT_CHARACTERS = 20_000


class Variant(BaseModel, frozen=True):
    change: Line = Field(description="How it differs from the repro.")
    verdict: Verdict = Field(description="`fail` only if it failed alike three times, and else `flaky`.")
    kind: Kind | None = None
    signature: Line | None = None
    reason: Line
    cause: Line | None = Field(default=None, description="Equal for the failures that look like one.")
    script: Annotated[str, at_most(MAX_VARIANT_CHARACTERS)] = Field(description="A bug file.")

    def script_under(self, parent: str) -> str:
        """Return its bug file, linked to the bug that it was derived from."""
        bug = parse_bug("variant", self.script, "the variant")
        is_an_id = re.fullmatch(ID_PATTERN, parent)
        return render_bug(bug.meta.model_copy(update={"parent": parent if is_an_id else None}), bug.code)

    def id_under(self, parent: str) -> str:
        """Name it as a bug. The name follows from the cause, so that one cause is proposed only once."""
        return f"{parent[:90]}-v{hashlib.sha256((self.cause or self.change).encode()).hexdigest()[:6]}"


class VariantReport(BaseModel, frozen=True):
    verdict: Verdict = Field(description="That of the repro itself.")
    reason: Line
    variants: list[Variant] = Field(default=[], max_length=MOST_VARIANTS)
    dropped: int = Field(default=0, ge=0, lt=2**31, description="How many more eager rejected.")
    notes: list[Line] = Field(default=[], max_length=10, description="What was not done, and why.")

    @property
    def failing(self) -> list[Variant]:
        return [each for each in self.variants if each.verdict in ("fail", "flaky")]

    @property
    def judged(self) -> int:
        return sum(each.verdict not in ("skip", "infra") for each in self.variants)

    @property
    def by_cause(self) -> list[list[Variant]]:
        """The failing variants in groups, in the order in which they were found."""
        causes = dict.fromkeys(each.cause for each in self.failing)
        return [[each for each in self.failing if each.cause == cause] for cause in causes]

    @property
    def sentence(self) -> str:
        return variants_sentence(len(self.failing), self.judged, is_fixed=self.verdict == "pass")


def variants_sentence(failing: int, judged: int, is_fixed: bool = True) -> str:
    """Say how many variants fail, as in "1 of 24 variants still fails"."""
    if not judged:
        return "no variant could be judged"
    variants = f"{judged} variant{'s' * (judged > 1)}"
    if not failing:
        return f"all {variants} pass" if judged > 1 else "its one variant passes"
    return f"{failing} of {variants} {'still ' * is_fixed}fail{'s' * (failing == 1)}"
