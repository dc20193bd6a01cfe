"""Reads the bundled history with no database, for commands that must work on a fresh install."""

import gzip
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.outcomes import Environment
from compilewatch_common.resources import BUNDLED_HISTORY
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.answer import Answer, draft_answer, finish_answer
from compilewatch_server.analysis.assessment import assess
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Attempt
from compilewatch_server.operations.history_format import (
    RECORD,
    BuildRecord,
    EnvironmentRecord,
    ExplanationRecord,
    GraphRecord,
    RunRecord,
)


class Channel(NamedTuple):
    device: Device
    order: list[str]


@dataclass
class Recorded:
    """All that the history holds about one revision of a bug."""

    bug: Bug
    channels: dict[str, Channel]
    runs: dict[str, dict[str, list[Attempt]]] = field(default_factory=dict)
    graph: GraphRecord | None = None
    explanation: Explanation | None = None

    @cached_property
    def histories(self) -> dict[str, History]:
        meta = self.bug.meta
        return assess(
            self.runs, meta, [name for name, each in self.channels.items() if each.device not in meta.devices]
        )

    @cached_property
    def answer(self) -> Answer:
        draft = draft_answer(self.bug.id, self.bug.meta, self.histories, self.channels)
        return finish_answer(draft, self.channels)


def load_bundled(bugs: dict[str, Bug], path: Path = BUNDLED_HISTORY) -> dict[str, Recorded]:
    """Look these bugs up in the bundled history. One that has been edited since has no results there."""
    channels: dict[str, Channel] = {}
    environments: dict[str, Environment] = {}
    found = {(bug.id, bug.revision): Recorded(bug, channels) for bug in bugs.values()}
    with gzip.open(path, "rb") as lines:
        for record in map(RECORD.validate_json, islice(lines, 1, None)):
            if isinstance(record, BuildRecord):
                channels.setdefault(record.channel, Channel(record.device, [])).order.append(record.version)
            elif isinstance(record, EnvironmentRecord):
                environments[record.id] = record.facts
            elif isinstance(record, RunRecord | GraphRecord | ExplanationRecord) and (
                its := found.get((record.bug, record.revision))
            ):
                if isinstance(record, RunRecord):
                    attempts = its.runs.setdefault(record.channel, {}).setdefault(record.build, [])
                    attempts.append(_attempt(record, environments[record.environment_id]))
                elif isinstance(record, GraphRecord):
                    its.graph = record
                elif record.explanation.verdict == "fail":
                    its.explanation = record.explanation
    for channel in channels.values():
        channel.order.sort(key=version_key)
    return {each.bug.id: each for each in found.values()}


def _attempt(record: RunRecord, environment: Environment) -> Attempt:
    own = record.model_dump(include=set(Attempt._fields))
    return Attempt(**own, imported=True, platform=environment.platform, hardware=environment.hardware)
