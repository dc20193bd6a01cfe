"""What a patch does to compile work."""

from collections.abc import Mapping

from pydantic import BaseModel, Field

from compilewatch_common.compile_work import overall_ratio, percent, work_change
from compilewatch_common.patch_effects import Sides
from compilewatch_common.vocabulary import LAYER_NAMES, Layer

_MOST_SHOWN = 10


class MovedWork(BaseModel):
    bug: str
    ratio: float = Field(description="Its compile work with the patch, over that without.")
    layer: Layer = Field(description="The one that moved most.")

    @property
    def words(self) -> str:
        return f"{percent(self.ratio)}, most in {LAYER_NAMES[self.layer]}"


class PatchWork(BaseModel):
    ratio: float = Field(description="The work with the patch over that without, as a geometric mean.")
    bugs: int = Field(description="How many compiled on both sides, with the same verdict.")
    moved: list[MovedWork] = Field(
        description="Those that moved enough to be `slower` or `faster`, most first."
    )

    @classmethod
    def of(cls, sides: Mapping[str, Sides]) -> "PatchWork | None":
        """Compare the bugs that compiled on both sides. Return None if there are none."""
        pairs = {bug: [side.model_dump() for side in work] for bug in sides if (work := sides[bug].work)}
        ratio = overall_ratio((old["compile_work"], new["compile_work"]) for old, new in pairs.values())
        moved = [
            MovedWork(bug=bug, ratio=round(change.ratio, 4), layer=change.layer)
            for bug, pair in pairs.items()
            if (change := work_change(*pair))
        ]
        moved.sort(key=lambda each: (-max(each.ratio, 1 / each.ratio), each.bug))
        return cls(ratio=round(ratio, 4), bugs=len(pairs), moved=moved) if ratio else None

    @property
    def most_moved(self) -> list[MovedWork]:
        return self.moved[:_MOST_SHOWN]

    @property
    def sentence(self) -> str:
        bugs = f"{self.bugs:,} bug{'s' * (self.bugs != 1)}"
        whole = f"Compile work: {percent(self.ratio)}, over {bugs} that compiled on both sides."
        if len(self.moved) > _MOST_SHOWN:
            return f"{whole} {len(self.moved):,} moved clearly, and these most:"
        return f"{whole} {len(self.moved)} moved clearly:" if self.moved else whole
