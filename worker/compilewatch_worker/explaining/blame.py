"""Finds the stage of the compiler, and the step in it, without which a script passes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Culprit
from compilewatch_worker.explaining import shrinking
from compilewatch_worker.explaining.trials import INSPECTED, Switch, Trial, Trials
from compilewatch_worker.harness.recording import PATTERNS
from compilewatch_worker.oracle.case import PassOptions

_DECOMPOSING = "aot_eager_decomp_partition"
_GENERAL_SETTINGS = ("cpp.simdlen = 1", "max_fusion_size = 1", "inplace_buffers = False")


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
        files = (layer_alone.file, last.file) if last.group == "lowerings" else (last.file, layer_alone.file)
        name = ", ".join(each.name for each in self.switches)
        return Culprit(
            layer=layer_alone.layer, stage=last.stage, name=name, file=next(filter(None, files), None)
        )

    def settings(self) -> Iterator[str]:
        """Yield statements with which a user might turn it off."""
        names = [each.name for each in self.switches]
        group = self.switches[0].group if self.switches else None
        if group is None:
            yield self.base.setup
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


def file_in(signature: str) -> str | None:
    """Return the file of torch in which an exception with this signature was raised."""
    match = re.match(r"\w+ at (\S+\.py):", signature)
    return f"torch/{match[1]}" if match else None


def find_suspect(bug: Bug, inspected: Trial, trials: Trials) -> Suspect | None:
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

    found = trials.first(lambda suspect: passes(with_stand_ins(suspect)), _suspects(bug, inspected, trials))
    if found is None or not found.switches:
        return found
    found = with_stand_ins(found)

    def first(choices: Iterable[list[Switch]]) -> list[Switch] | None:
        return trials.first(lambda off: passes(replace(found, switches=tuple(off))), choices)

    # A later step comes first, as it does in torch's bisector, which turns off all steps after some point.
    switches = shrinking.thin_out(shrinking.halve(list(reversed(found.switches)), first), first)
    return replace(found, switches=tuple(reversed(switches)))


def find_workaround(original: Bug, reduced: Bug, suspect: Suspect | None, trials: Trials) -> str | None:
    """Find a setting with which the original passes. The reduced script, which is cheaper, is tried first."""
    general = (f"torch._inductor.config.{each}" for each in _GENERAL_SETTINGS)

    def works(setting: str) -> bool:
        return all(trials.run(bug, PassOptions(setup=setting)).passes for bug in (reduced, original))

    own = suspect.settings() if suspect else ()
    return next(filter(works, own), None) or trials.first(works, general)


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
