"""Looks for a failure's culprit, layer by layer, and keeps the least costly workaround that it meets."""

import contextlib
import re
from collections.abc import Iterable
from itertools import chain

from compilewatch_worker.explaining import blame
from compilewatch_worker.explaining.constructs import Construct, Constructs
from compilewatch_worker.explaining.editing import Script
from compilewatch_worker.explaining.findings import Findings
from compilewatch_worker.explaining.trials import OutOfTime, Trial, Trials
from compilewatch_worker.explaining.workarounds import SETTINGS, Workaround, Workarounds
from compilewatch_worker.oracle.case import Judgement, PassOptions
from compilewatch_worker.oracle.layers import failing_layer

NOTHING_COMPILED = "With the workaround, none of this script's operators is compiled."


class CulpritSearch:
    def __init__(self, findings: Findings, trials: Trials) -> None:
        self._findings, self._trials = findings, trials
        self._first, self._failure = findings.first, findings.failure
        self._script = Script(findings.original)
        self._changes = Workarounds(self._script)

    def find_layer(self) -> None:
        """Find the layer, and what the failure itself says: the step of exporting, and where torch raised."""

        def judged_with(backend: str) -> Judgement:
            return self._trials.run(self._findings.original, PassOptions(backend)).judgement

        layer, step = failing_layer(self._first.judgement, judged_with), blame.export_step(self._first)
        if self._first.judgement.way == "aoti" and (bug := self._changes.unpackaged().bug):
            unpackaged = self._trials.run(bug)
            if blame.is_alike(unpackaged, self._failure):
                layer, step = "export", blame.export_step(unpackaged)
        self._findings.blame(
            layer=layer, stage=step, **blame.raiser(self._failure, self._first.judgement.detail)
        )

    def run(self, inspected: Trial) -> None:
        """Go below the layer. `inspected` is a trial of the repro."""
        layer, way, changes = self._findings.best.culprit.layer, self._first.judgement.way, self._changes
        constructs = Constructs(
            self._script, self._trials, self._findings.repro.bug.code, self._findings.line
        )
        if layer == "export":
            self._try(chain(changes.export_options(), map(changes.setting, SETTINGS[layer].values())))
            return
        if layer == "dynamo":
            self._in_dynamo(constructs, inspected)
        reset = self._find_missing_guard(constructs)
        if layer != "dynamo":
            self._in_a_stage(inspected)
        if way != "compile":
            self._try([changes.unpackaged()])
            return
        # Inductor's trials are slow, and the backend below it keeps most of what the user had.
        self._try(changes.backends(layer) if layer == "inductor" else ())
        self._try(chain(changes.compile_options(), reset))
        if not self._findings.best.workaround:
            self._try(filter(None, [constructs.mending[1]]))
        self._try(chain(changes.backends(layer), constructs.workarounds()))

    def fall_back(self) -> None:
        """Take a workaround from the trials that found the layer. This needs no more time."""
        layer, changes = self._findings.best.culprit.layer, self._changes
        for each in (
            changes.backends(layer) if self._first.judgement.way == "compile" else [changes.unpackaged()]
        ):
            with contextlib.suppress(OutOfTime):
                self._try([each])

    def _in_a_stage(self, inspected: Trial) -> None:
        findings = self._findings
        culprit = findings.best.culprit
        if culprit.layer == "inductor" and not inspected.stages:
            findings.note("No bisector of torch's could be used, so no lowering or pass can be named.")
        if self._failure.kind == "timeout":
            return
        # A probe has no guards, so it says nothing about a stale result.
        is_probed = (
            culprit.layer == "aotautograd" and inspected.judgement.way == "compile" and not culprit.guard
        )
        if is_probed and (stage := blame.find_probe(findings.repro.bug, inspected, self._trials)):
            findings.blame(stage=stage)
        elif suspect := blame.find_suspect(findings.repro.bug, inspected, culprit.layer, self._trials):
            findings.update(culprit=suspect.culprit(culprit))
            findings.update(source=findings.guilty_step() or findings.best.source)
            others = SETTINGS[culprit.layer].values() if culprit.layer else ()
            self._try(map(self._changes.setting, dict.fromkeys([*suspect.settings(), *others])))

    def _in_dynamo(self, constructs: Constructs, inspected: Trial) -> None:
        match self._failure.kind:
            case "recompile":
                guard, construct = constructs.failed_guard()
                self._findings.blame(guard=guard)
            case "graph_break":
                construct = constructs.breaking()
            case kind:
                construct = (kind == "error" and constructs.raising()) or constructs.mending[0]
                construct = construct or constructs.only_unusual(inspected)
        self._name(construct)
        self._try(map(self._changes.setting, SETTINGS["dynamo"].values()))
        stages = {setting: name for name, setting in SETTINGS["dynamo"].items()}
        self._findings.blame(stage=stages.get(self._findings.best.workaround or ""))

    def _find_missing_guard(self, constructs: Constructs) -> list[Workaround]:
        """See whether a wrong result is a stale one, from code that was compiled for an earlier call."""
        call = self._first.call
        is_later = self._failure.kind == "wrong" and re.search(r"call (?!1\b)\d+", self._failure.signature)
        statement = self._script.statement_at(call.lines[-1]) if is_later and call and call.lines else None
        if not (statement and (found := constructs.missing_guard(statement))):
            return []
        unguarded, reset = found
        source = self._findings.best.source
        what = unguarded or (self._findings.best.culprit.function and source and source.code)
        stale = "code that was compiled for an earlier call is used again"
        self._findings.blame(guard=f"missing on {what}, so {stale}" if what else f"missing, so {stale}")
        return [reset]

    def _name(self, construct: Construct | None) -> None:
        if construct:
            self._findings.update(source=self._findings.place(construct.line, construct.code))
            if construct.reading and construct.reading.file:
                self._findings.blame(file=construct.reading.file, function=construct.reading.function)

    def _try(self, workarounds: Iterable[Workaround]) -> None:
        """Keep the first workaround with which the original passes, unless there is one already."""

        def works(each: Workaround) -> bool:
            # A setting is tried on the reduced script first, which is cheaper.
            repro = self._findings.repro.bug
            is_ruled_out = each.options.setup and not self._trials.run(repro, each.options).passes
            return not is_ruled_out and each.works(self._trials)

        if not self._findings.best.workaround and (found := self._trials.first(works, workarounds)):
            is_hollow = found.bug and not self._trials.run(found.bug, found.options).operators
            self._findings.update(workaround=found.text)
            if is_hollow:
                self._findings.note(NOTHING_COMPILED)
