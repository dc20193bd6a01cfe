"""Lists a script's variants in the order in which they are to be tried."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from compilewatch_common.bugs import Bug, Metadata, render_bug
from compilewatch_common.operators import operators_in
from compilewatch_common.signatures import Failure
from compilewatch_worker.explaining.checks import with_checks
from compilewatch_worker.explaining.program import Program
from compilewatch_worker.explaining.repro import CARRIED_KEYS, reporting, title_for
from compilewatch_worker.explaining.trials import Trial
from compilewatch_worker.varying import neighbours, rewrites
from compilewatch_worker.varying.neighbours import Neighbour

_FIRST_SIBLINGS = 4
_SIBLINGS = (neighbours.sibling_operators, neighbours.other_arguments, neighbours.other_forms)
_OTHERS = (
    neighbours.other_dtypes,
    neighbours.other_sizes,
    neighbours.other_strides,
    neighbours.dynamic_shapes,
    neighbours.special_values,
)


@dataclass(frozen=True)
class Draft:
    """A variant that is still to be judged. Its body is a taped program, or else a script's code."""

    change: str
    body: Program | str
    original: Bug

    @property
    def operators(self) -> list[str]:
        return sorted(operators_in(self.body)) if isinstance(self.body, str) else self.body.operators

    def bug(self, failure: Failure | None = None, rejection: Failure | None = None) -> Bug:
        """Write it as a bug file. Given its failure, the file reports that.

        Given eager's `rejection` of it, the file asks for the same exception when compiled.
        """
        keys = {*CARRIED_KEYS, *(("dependencies", "models") if isinstance(self.body, str) else ())}
        carried = self.original.meta.model_dump(include=keys - {"reported_warning"})
        meta = Metadata(**carried, title=f"A variant: {self.change}")
        if failure:
            title = f"{title_for(failure, self.operators)}: {self.change}"
            meta = reporting(meta, failure).model_copy(
                update={"title": title, "labels": self.original.meta.labels}
            )
        elif rejection:
            meta = reporting(meta, rejection)
        if isinstance(self.body, str):
            return Bug(id="variant", script=render_bug(meta, self.body), meta=meta)
        return self.body.bug(meta)

    def checked(self, failure: Failure, trial: Trial) -> list[Bug]:
        """Write it with each check that might show its failure to plain Python."""
        bug = self.bug(failure)
        if isinstance(self.body, str):
            return with_checks(bug, trial)
        return list(replace(self.body, frame=replace(self.body.frame, failure=failure)).checked(bug.meta))


def drafts(original: Bug, programs: list[Program], seed: int) -> Iterator[Draft]:
    """Yield backward and a few siblings first, since they find the most. Then each sort takes its turn."""
    shuffler = random.Random(seed)

    def derived(derive: Callable[[Program], Iterable[Neighbour]]) -> list[Draft]:
        return [Draft(change, new, original) for program in programs for change, new in derive(program)]

    def shuffled(some: list[Draft]) -> list[Draft]:
        return shuffler.sample(some, len(some))

    rewritten = []
    if not (original.files or original.meta.symptom_keys or original.meta.test):
        sources = [
            *rewrites.with_dynamic_shapes(original.code),
            *([] if programs else rewrites.with_siblings(original.code)),
        ]
        rewritten = [Draft(change, code, original) for change, code in sources]
    siblings = _in_turns([shuffled(derived(each)) for each in _SIBLINGS])
    yield from derived(neighbours.backward) + siblings[:_FIRST_SIBLINGS]
    siblings_backward = [
        Draft(f"{each.change}, backward", new, original)
        for each in siblings
        if isinstance(each.body, Program)
        for _, new in neighbours.backward(each.body)
    ]
    others = [shuffled(derived(each)) for each in _OTHERS]
    yield from _in_turns([siblings[_FIRST_SIBLINGS:], *others, rewritten, siblings_backward])


def _in_turns(sorts: list[list[Draft]]) -> list[Draft]:
    return [each for each in chain.from_iterable(zip_longest(*sorts)) if each]
