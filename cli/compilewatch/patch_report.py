"""Words what a patch did: for the terminal, as JSON, and as a comment for its pull request."""

import json
from dataclasses import dataclass, field

from compilewatch.terminal import inert
from compilewatch.vary import described
from compilewatch_common.bugs import Bug
from compilewatch_common.handouts import quoted
from compilewatch_common.patch_effects import HEADINGS, Effects, Sides
from compilewatch_common.patch_work import PatchWork
from compilewatch_common.variants import VariantReport


@dataclass
class PatchReport:
    bugs: list[Bug]
    notes: list[str]
    torch: str = "unknown"
    sides: dict[str, Sides] = field(default_factory=dict)
    variants: dict[str, VariantReport] = field(default_factory=dict)

    @property
    def effects(self) -> Effects:
        return Effects.of({bug.id: self.sides.get(bug.id, Sides()).effect or "not_run" for bug in self.bugs})

    @property
    def work(self) -> PatchWork | None:
        return PatchWork.of(self.sides)

    def line(self, bug: str) -> str:
        sides = self.sides[bug]
        return inert(f"{bug}: {str(sides.effect).replace('_', ' ')}: {sides.detail}")

    def as_text(self) -> str:
        lines = [f"On torch {self.torch}, the patch {self.effects.sentence}."]
        for heading, bugs in self._groups():
            lines += [f"{heading}:", *(f"  {bug.id}  {bug.title}" for bug in bugs)]
        if work := self.work:
            lines += [work.sentence, *(f"  {each.bug}  {each.words}" for each in work.most_moved)]
        lines += [line for name, report in self.variants.items() for line in described(name, report)]
        return inert("\n".join(lines + self.notes))

    def as_json(self) -> str:
        details = {
            name: each.detail for name, each in sorted(self.sides.items()) if each.effect != "unchanged"
        }
        variants = {name: report.model_dump(mode="json") for name, report in self.variants.items()}
        more = {"summary": self.effects.sentence, "torch": self.torch, "notes": self.notes}
        parts = {
            "details": details,
            "variants": variants,
            "compile_work": self.work and self.work.model_dump(),
        }
        return json.dumps(self.effects.model_dump() | more | parts)

    def as_markdown(self) -> str:
        parts = [f"Tried on torch {quoted(self.torch)}, this change **{self.effects.sentence}**."]
        for heading, bugs in self._groups():
            parts += [f"**{heading}**", "\n".join(map(self._item, bugs))]
        if work := self.work:
            moved = "".join(f"\n- {quoted(each.bug)}: {each.words}" for each in work.most_moved)
            parts.append(work.sentence + moved)
        return inert("\n\n".join([*parts, *map(quoted, self.notes)]))

    def _item(self, bug: Bug) -> str:
        name = bug.meta.upstream or quoted(bug.id)
        lines = [f"- {name} {quoted(bug.title)}: {quoted(self.sides[bug.id].detail)}"]
        if report := self.variants.get(bug.id):
            lines.append(f"  - {report.sentence.capitalize()}.")
            lines += [f"  - {quoted(each.change)}: {quoted(each.reason)}" for each in report.failing]
        return "\n".join(lines)

    def _groups(self) -> list[tuple[str, list[Bug]]]:
        settled = sorted((bug for bug in self.bugs if bug.id in self.sides), key=lambda bug: bug.id)
        groups = ((name, [bug for bug in settled if self.sides[bug.id].effect == name]) for name in HEADINGS)
        return [(HEADINGS[name], bugs) for name, bugs in groups if bugs and name != "unchanged"]
