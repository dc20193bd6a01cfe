"""What a patch does to a bug, from attempts without it and with it, and which attempts are still needed."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from compilewatch_common.compile_work import is_whole_compile
from compilewatch_common.outcomes import Outcome, Timings, has_new_break, is_fallback
from compilewatch_common.signatures import Failure, same_failure

Effect = Literal["fixed", "falls_back", "broken", "changed", "unchanged", "not_run"]
CONFIRMING = 3
"""A difference counts once each side has had this many attempts, all made now."""
_MISHAPS = 2


class Sides(NamedTuple):
    before: Sequence[Outcome] = ()
    after: Sequence[Outcome] = ()
    stored: Outcome | None = None
    """An earlier run without the patch, on a like machine. It can show only that nothing has changed."""

    @property
    def seen(self) -> tuple[list[Outcome], list[Outcome]]:
        """The attempts that gave a verdict, without the patch and with it."""
        return _judged(self.before) or ([self.stored] if self.stored else []), _judged(self.after)

    @property
    def needed(self) -> tuple[int, int]:
        """How many more attempts each side needs. The patched one goes first, and shows the machine."""
        before, after = self.seen
        if is_given_up(self.before) or is_given_up(self.after):
            return 0, 0
        if not (before and after):
            return (1, 0) if after else (0, 1)
        if all(_is_alike(before[0], each) for each in (*before, *after)):
            return 0, 0
        return max(0, CONFIRMING - len(_judged(self.before))), max(0, CONFIRMING - len(after))

    @property
    def effect(self) -> Effect | None:
        """None while attempts are still needed."""
        before, after = self.seen
        if any(self.needed):
            return None
        if is_given_up(self.before) or is_given_up(self.after):
            return "not_run"
        if not all(_is_alike(side[0], each) for side in (before, after) for each in side):
            return "changed"
        old, new = before[0], after[0]
        if _is_alike(old, new):
            return "not_run" if old.verdict == "skip" else "unchanged"
        if new.verdict == "pass" and old.verdict != "skip":
            avoids_it = old.verdict == "fail" and has_new_break(new.graph_breaks, old.graph_breaks)
            if avoids_it or is_fallback(new.verdict, new.graphs):
                return "falls_back"
        effects: dict[tuple[str, str], Effect] = {("fail", "pass"): "fixed", ("pass", "fail"): "broken"}
        return effects.get((old.verdict, new.as_written().verdict), "changed")

    @property
    def work(self) -> tuple[Timings, Timings] | None:
        """The timings without the patch and with it, if both have counted the same whole compile."""
        old, new = (next((each for each in side if each.timings.compile_work), None) for side in self.seen)
        if not (old and new and self.effect == "unchanged" and old.fresh == new.fresh):
            return None
        return (old.timings, new.timings) if is_whole_compile(new.verdict, new.kind, new.graphs) else None

    @property
    def detail(self) -> str:
        """Say what each side showed."""
        before, after = self.seen
        sides = (("without the patch", before, self.before), ("with it", after, self.after))
        parts = [f"{name}, {_brief(seen or tried)}" for name, seen, tried in sides if seen or tried]
        if source := next((each.moved_from for each in after if each.as_written() is not each), None):
            parts.append(f"the script was moved from {source.upper()}, of which its pass says nothing")
        return "; ".join(parts)


class Effects(BaseModel):
    """What a patch does to the bugs that it was tried on."""

    fixed: list[str] = Field(description="They failed, and now pass compiled.")
    falls_back: list[str] = Field(description="They now pass only by falling back to eager.")
    broken: list[str] = Field(description="They passed, and now fail.")
    changed: list[str] = Field(description="They differ in any other way.")
    unchanged: int
    not_run: int = Field(description="They were skipped on both sides, or could not be run on one.")

    @classmethod
    def of(cls, effects: Mapping[str, Effect | None]) -> "Effects":
        by_effect = {
            name: sorted(bug for bug in effects if effects[bug] == name) for name in cls.model_fields
        }
        return cls(**by_effect | {name: len(by_effect[name]) for name in ("unchanged", "not_run")})

    @property
    def sentence(self) -> str:
        """As in "fixes 2, breaks 0, 95 unchanged"."""
        parts = [
            f"fixes {len(self.fixed)}, breaks {len(self.broken)}",
            self.falls_back and f"{len(self.falls_back)} only by falling back",
            self.changed and f"{len(self.changed)} otherwise changed",
            f"{self.unchanged} unchanged",
            self.not_run and f"{self.not_run} not run",
        ]
        return ", ".join(str(part) for part in parts if part)


HEADINGS: dict[Effect, str] = {
    "broken": "Broken",
    "fixed": "Fixed",
    "falls_back": "Passes only by falling back to eager",
    "changed": "Otherwise changed",
    "not_run": "Not run",
    "unchanged": "Unchanged",
}


def is_given_up(attempts: Sequence[Outcome]) -> bool:
    return sum(each.verdict == "infra" for each in attempts) >= _MISHAPS


def is_hopeless(outcome: Outcome) -> bool:
    """Say whether an attempt shows that nothing can be run on its build, as when the patch does not apply."""
    return outcome.trouble not in (None, "package", "sandbox")


def wants_fresh(made: Sequence[Outcome], number: int) -> bool:
    """Say whether the `number`th of the attempts now asked for is the one to get a fresh interpreter."""
    return len(_judged(made)) + number == CONFIRMING - 1


def _judged(attempts: Sequence[Outcome]) -> list[Outcome]:
    return [each for each in attempts if each.verdict != "infra"]


def _is_alike(one: Outcome, other: Outcome) -> bool:
    if one.kind and other.kind:
        return same_failure(
            Failure(one.kind, one.signature or ""), Failure(other.kind, other.signature or "")
        )
    falls_back_alike = is_fallback(one.verdict, one.graphs) == is_fallback(other.verdict, other.graphs)
    return one.verdict == other.verdict and falls_back_alike


def _brief(attempts: Sequence[Outcome]) -> str:
    first = attempts[0]
    if not all(_is_alike(first, each) for each in attempts):
        return f"flaky ({', '.join(each.verdict for each in attempts)})"
    if first.verdict != "pass":
        return first.brief
    if is_fallback(first.verdict, first.graphs):
        return "pass with no graph compiled"
    breaks = first.graph_breaks
    return f"pass with {breaks} graph break{'s' * (breaks != 1)}" if breaks else "pass"
