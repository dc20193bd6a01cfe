"""Finds the smallest script that shows a failure under plain Python."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from compilewatch_common.bugs import BROAD_KINDS, MAX_FILES_BYTES, SYMPTOM_KINDS, Bug, Metadata, render_bug
from compilewatch_common.signatures import Failure
from compilewatch_common.vocabulary import Layer
from compilewatch_worker.explaining import framing
from compilewatch_worker.explaining.checks import with_checks
from compilewatch_worker.explaining.program import Program
from compilewatch_worker.explaining.source_reduction import SourceReduction
from compilewatch_worker.explaining.tape_reduction import TapeReduction
from compilewatch_worker.explaining.trials import Lab, Trial, Trials

CARRIED_KEYS = ("devices", "tied_to", "env", "compare_strides", "rtol", "atol", "timeout", "reported_warning")
_NEEDED_BY_SOURCE = ("title", "dependencies", "models", "files", *SYMPTOM_KINDS)
_TITLES = {
    "wrong": "Wrong {} from",
    "missing_error": "No {} from",
    "warning": "A warning from",
    "timeout": "Too much time spent on",
}
_ABOUT_SIZES = re.compile(r"^(UserError|ConstraintViolationError|GuardOnDataDependentSymNode)|: Guard failed")
"""What the script declares of its sizes. With lines gone, that can rightly be broken."""
_BEYOND_A_TAPE = ("state", "lifetime", "structure")
"""These lie in Python's objects and torch's settings, and a tape has only tensors."""
_TOO_SLOW_TO_REDUCE = ("timeout", "slow_compile", "slow_call")


@dataclass(frozen=True)
class Repro:
    bug: Bug
    is_reduced: bool = False
    program: Program | None = None
    """What it was written from, if it comes from a tape."""


class ReproSearch:
    """Tells `on_smaller` of each smaller script that it finds."""

    def __init__(self, lab: Lab, first: Trial, trials: Trials, on_smaller: Callable[[Repro], None]) -> None:
        assert first.judgement.failure
        self._lab, self._first, self._trials, self._on_smaller = lab, first, trials, on_smaller
        self._failure, self._original = first.judgement.failure, lab.original
        self._program: Program | None = None
        self._source: Bug | None = None

    def reduce(self, layer: Layer | None) -> str | None:
        """Reduce the tape, or else the source. Return why not, if neither can be."""
        if self._failure.kind in _TOO_SLOW_TO_REDUCE:
            return "The script was not reduced: it fails by being slow, so each step would be slow too."
        if not self._is_claim and self._reduce_tape(layer):
            return None
        if self._original.meta.test:
            return "The test was not reduced: its torch calls alone do not fail."
        whole = next(filter(self._trials.checks_itself, self._whole()), self._original)
        if not self._trials.passes_uncompiled(whole):
            return "The script was not reduced: it fails even if nothing is compiled."
        meta = self._meta(*_NEEDED_BY_SOURCE)
        whole = Bug(id="repro", script=render_bug(meta, whole.code), meta=meta, files=whole.files)
        SourceReduction(whole, self._is_claim, self._trials, self._keep_source).run()
        return None

    def candidates(self) -> Iterator[Repro]:
        """Yield the scripts that might be handed over, the smallest first."""
        if self._source:
            yield Repro(self._source, True)
        yield from self._checked_programs()
        yield from map(Repro, self._whole())

    @property
    def _is_claim(self) -> bool:
        """Whether only the script says that this is wrong, as with a budget, and no comparison with eager."""
        is_unseen = not self._first.judgement.call and self._failure.kind not in ("error", "crash")
        return bool(
            is_unseen or self._original.meta.expects_refusal or _ABOUT_SIZES.search(self._failure.signature)
        )

    def _whole(self) -> list[Bug]:
        return with_checks(self._original, self._first)

    def _reduce_tape(self, layer: Layer | None) -> bool:
        call, way = self._first.judgement.call, self._first.judgement.way
        is_of_tensors = self._failure.signature.split()[0] not in _BEYOND_A_TAPE
        tape = self._lab.tape(call) if call and way in framing.WAYS and is_of_tensors else None
        if not (tape and tape.steps and way):
            return False
        frame = framing.Frame.of(self._original.code, way, self._failure, layer, tape.is_dynamic)
        whole = Program(tape, frame, tape.steps, keeps_gradient_strides=self._original.meta.compare_strides)
        TapeReduction(whole, self._meta(), self._trials, self._keep_program).run()
        return any(self._trials.checks_itself(each.bug) for each in self._checked_programs())

    def _checked_programs(self) -> Iterator[Repro]:
        if program := self._program:
            meta = self._meta().model_copy(update={"title": title_for(self._failure, program.operators)})
            yield from (Repro(bug, True, program) for bug in program.checked(meta))

    def _keep_program(self, program: Program) -> None:
        if sum(map(len, program.bug(self._meta()).files.values())) * 3 // 4 <= MAX_FILES_BYTES:
            self._program = program
            self._on_smaller(next(self._checked_programs()))

    def _keep_source(self, bug: Bug) -> None:
        self._source = bug
        self._on_smaller(Repro(bug, True))

    def _meta(self, *also: str) -> Metadata:
        """Return the metadata of a reduced script, which says how it fails."""
        carried = self._original.meta.model_dump(include={*CARRIED_KEYS, *also})
        return reporting(Metadata(**carried), self._failure)


def reporting(meta: Metadata, failure: Failure) -> Metadata:
    """Add to a script's metadata how it fails."""
    kind, signature = failure
    reported = signature.split()[0] if kind == "wrong" else None if kind in BROAD_KINDS else signature
    return meta.model_copy(update={"reported_kind": kind, "reported_error": reported})


def title_for(failure: Failure, operators: list[str]) -> str:
    what = failure.signature.split()[0].rstrip(":")
    return f"{_TITLES.get(failure.kind, '{} in').format(what)} compiled {', '.join(operators[:6])}"
