"""Finds the stage of the compiler, and the step in it, without which a script passes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Culprit
from compilewatch_common.signatures import DEVICE_FAULT, Failure, same_failure
from compilewatch_common.vocabulary import Layer
from compilewatch_worker.explaining import shrinking
from compilewatch_worker.explaining.trials import INSPECTED, Switch, Trial, Trials
from compilewatch_worker.explaining.workarounds import SETTINGS
from compilewatch_worker.harness.recording import PATTERNS
from compilewatch_worker.oracle.case import PassOptions

_DECOMPOSING = "aot_eager_decomp_partition"
_PROBES = {"python_decompositions": "composite operators", "functionalization": "functionalization"}
"""The harness's backends that do one part of AOTAutograd's work, each with that part's name."""
_PASSES_ON = re.compile(r"__torch_(dispatch|function)__|__call__|<\w+>|\w*(wrapper|inner)\w*|_fn|run|_assert")
"""The functions that mostly hand a call on, so that an exception from below ends in them."""


@dataclass(frozen=True)
class Suspect:
    """Something that can be turned off: a setting, or all the switches of one group."""

    stage: str
    base: PassOptions
    switches: tuple[Switch, ...] = ()

    @property
    def options(self) -> PassOptions:
        return replace(self.base, off=tuple((each.group, each.name) for each in self.switches))

    def culprit(self, layer_alone: Culprit) -> Culprit:
        if not self.switches:
            return layer_alone.model_copy(update={"stage": self.stage})
        last = self.switches[-1]
        # Where a lowering leads to an exception, the place that raises says more than the table of lowerings.
        keeps_file = not last.file or (layer_alone.file and last.group == "lowerings")
        found = {"stage": last.stage, "name": ", ".join(each.name for each in self.switches)}
        return Culprit(
            **dict(layer_alone) | found | ({} if keeps_file else {"file": last.file, "function": None})
        )

    def settings(self) -> Iterator[str]:
        """Yield statements with which a user might turn it off."""
        names = [each.name for each in self.switches]
        group = self.switches[0].group if self.switches else None
        if group is None:
            yield from filter(None, [self.base.setup])
        elif group == "lowerings":
            yield "; ".join(
                f"torch._inductor.lowering.make_fallback(torch.ops.{n}, warn=False)" for n in names
            )
        elif group == "decomposition":
            yield "; ".join(
                f"torch._inductor.decomposition.select_decomp_table().pop(torch.ops.{n})" for n in names
            )
        else:
            if group != PATTERNS:
                yield f"torch._inductor.config.disabled_passes = {','.join(names)!r}"
            yield "torch._inductor.config.pattern_matcher = False"


def raiser(failure: Failure, traceback: str) -> dict[str, str]:
    """Return the file and the function of torch that raised an exception, where its traceback shows them."""
    match = re.match(r"\w+ at (\S+\.py):([\w<>]+)", failure.signature) if failure.kind == "error" else None
    if match is None or DEVICE_FAULT in failure.signature:
        return {}
    raises = rf'{re.escape(match[1])}", line \d+, in {re.escape(match[2])}\n\s+raise [A-Z]\w+\('
    if _PASSES_ON.fullmatch(match[2]) and (match[1] == "__init__.py" or not re.search(raises, traceback)):
        return {}
    return {"file": f"torch/{match[1]}", "function": match[2]}


def export_step(trial: Trial) -> str | None:
    """Name the first step of exporting that failed, or whose result did on the example inputs."""
    call = trial.call
    if call is None or call.way != "export":
        return None
    if call.step == "loading" and call.made:
        return "saving and loading"  # Either may have changed the program.
    return call.step or "module"


def is_alike(trial: Trial, failure: Failure) -> bool:
    """Say whether a trial has this failure, in whatever way of compiling."""
    return bool(trial.judgement.failure and same_failure(trial.judgement.failure, failure))


def find_probe(bug: Bug, inspected: Trial, trials: Trials) -> str | None:
    """Name the stage of AOTAutograd that goes wrong by itself.

    A probe has faults of its own, so it must go wrong in the very same way, down to the numbers.
    """
    reason = inspected.judgement.reason
    probe = trials.first(lambda name: trials.run(bug, PassOptions(name)).judgement.reason == reason, _PROBES)
    return probe and _PROBES[probe]


def find_suspect(bug: Bug, inspected: Trial, layer: Layer | None, trials: Trials) -> Suspect | None:
    """Go through the stages in the order of torch's bisector, and narrow the first that is to blame."""

    def passes(suspect: Suspect) -> bool:
        return trials.run(bug, suspect.options).passes

    def with_stand_ins(suspect: Suspect) -> Suspect:
        """Add the patterns that match in place of those that are off, as a pattern's twins do."""
        while suspect.stage == PATTERNS and not passes(suspect):
            met = trials.run(bug, suspect.options).switches
            if not (new := [each for each in met if each.group == PATTERNS and each not in suspect.switches]):
                break
            suspect = replace(suspect, switches=(*suspect.switches, *new))
        return suspect

    suspects = chain(
        _suspects(bug, inspected, trials) if layer == "inductor" else (),
        (Suspect(name, PassOptions(setup=text)) for name, text in (SETTINGS[layer] if layer else {}).items()),
        [Suspect("partitioning", PassOptions("aot_eager_default_partitioner"))] * (layer == "aotautograd"),
    )
    found = trials.first(lambda suspect: passes(with_stand_ins(suspect)), suspects)
    if found is None or not found.switches:
        return found
    found = with_stand_ins(found)

    def first(choices: Iterable[list[Switch]]) -> list[Switch] | None:
        return trials.first(lambda off: passes(replace(found, switches=tuple(off))), choices)

    # A later step comes first, as it does in torch's bisector, which turns off all steps after some point.
    switches = shrinking.thin_out(shrinking.halve(list(reversed(found.switches)), first), first)
    return replace(found, switches=tuple(reversed(switches)))


def _suspects(bug: Bug, inspected: Trial, trials: Trials) -> Iterator[Suspect]:
    base, backend = INSPECTED, "inductor"
    if inspected.judgement.way == "compile" and any(
        stage.backend == _DECOMPOSING for stage in inspected.stages
    ):
        decomposing = replace(INSPECTED, backend=_DECOMPOSING)
        if trials.is_same(trial := trials.run(bug, decomposing)):
            base, backend, inspected = decomposing, _DECOMPOSING, trial
    stages = [stage for stage in inspected.stages if stage.backend == backend]
    groups = [(PATTERNS, None), *((stage.name, stage.setting) for stage in stages)]
    # A decomposition may give code that only Inductor gets wrong.
    for group, setting in dict.fromkeys([*groups, ("decomposition", None)]):
        if setting:
            yield Suspect(group, replace(base, setup=setting))
        elif switches := tuple(each for each in inspected.switches if each.group == group):
            yield Suspect(group, base, switches)
