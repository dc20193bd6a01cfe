"""Searches the bundled history for the bugs that a model may meet on one version and device."""

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from compilewatch_common.exposure import Features, Match, likely_bugs
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.history import point_for
from compilewatch_server.operations.bundled import Recorded


@dataclass
class Search:
    """The bugs that were found, and what became of the others."""

    as_of: str | None
    """The build whose results were used: the version itself, or else the last one before it."""
    matches: list[Match]
    ruled_out: list[str]
    """They affect the version, but the model lacks something that their reduced script has."""
    no_operator: list[str]
    """They affect the version, but no operator is known to set them off."""
    no_result: list[str]
    """The history does not say whether they affect the version."""


def search(model: Features, known: Mapping[str, Recorded], version: Version, device: Device) -> Search:
    """Find the bugs that affect this version on this device, and whose cause the model has in full."""
    channels = next((each.channels.values() for each in known.values()), ())
    builds = (build for channel in channels if channel.device == device for build in channel.order)
    as_of = max((build for build in builds if version_key(build) <= version), key=version_key, default=None)
    affects = {
        name: _affects(each, version, as_of, device) if as_of else None for name, each in known.items()
    }
    causes = {name: cause_of(known[name]) for name in known if affects[name]}
    matches = likely_bugs(model, causes)
    others = sorted(causes.keys() - {match.bug for match in matches})
    # The model may lack only the bystanders of a script that was not reduced, which rules nothing out.
    ruled_out = [name for name in others if causes[name].is_telling and _is_reduced(known[name])]
    return Search(
        as_of,
        matches,
        ruled_out,
        no_operator=[name for name in others if name not in ruled_out],
        no_result=[n for n in known if affects[n] is None and device in known[n].bug.meta.expected_on],
    )


def cause_of(known: Recorded) -> Features:
    """Describe a bug by its smallest repro, or else by its compiled graphs, or else by its script's text."""
    found, graph = known.explanation, known.graph
    if found and (repro := found.as_bug()):
        return Features.of(found.operators, found.dtypes, repro.code)
    return Features.of(graph.operators if graph else (), graph.dtypes if graph else (), known.bug.code)


def _is_reduced(known: Recorded) -> bool:
    return bool(known.explanation and known.explanation.reduced and known.explanation.repro)


def _affects(known: Recorded, version: Version, as_of: str, device: Device) -> bool | None:
    """Say whether the version has the bug, going by the build `as_of`. None if that is not known."""
    histories = (each for name, each in known.histories.items() if known.channels[name].device == device)
    _, point = point_for(version_key(as_of), histories)
    if point is None or not point.has_evidence or point.is_other:
        return None
    affected = known.answer.affected.get(device)
    if point.is_reference and affected and not SpecifierSet(affected.specifier).contains(version, True):
        return None  # A build between the last release that fails and the first that passes.
    return point.is_reference
