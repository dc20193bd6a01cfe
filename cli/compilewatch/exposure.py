"""`compilewatch exposure`: list the known bugs that a model may meet."""

import json
from typing import Any

import typer

from compilewatch.arguments.judging import CANNOT_TELL, ExposureArguments
from compilewatch.check import in_order
from compilewatch.judging import Judging
from compilewatch.leads import Search, search
from compilewatch.progress import displayed
from compilewatch.terminal import exiting_on_error, inert
from compilewatch_common.catalog import load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.exposure import Features, Match
from compilewatch_common.tasks import Judge
from compilewatch_common.versions import parse_version, version_key
from compilewatch_common.vocabulary import Device
from compilewatch_server.operations.bundled import Recorded, load_bundled


def exposure(given: ExposureArguments) -> None:
    judging, model = Judging(given), given.bug
    with exiting_on_error(CANNOT_TELL):
        setup = judging.find_setup()
        with judging.worker(setup) as worker, displayed() as display:
            [outcome] = in_order(worker, setup, [Judge(bug=model, reuses_kernels=True)], display.show)
        if outcome.verdict in ("skip", "infra"):
            raise CompilewatchError(f"{given.script} could not be run: {outcome.reason}")
        torch = outcome.environment.torch or ""
        version = parse_version(torch)
        known = load_bundled(load_catalog(given.settings.catalog_folders).bugs)
    features = Features.of(outcome.operators, outcome.dtypes, model.code)
    found = search(features, known, version, setup.device)
    rows = [_row(match, known[match.bug], setup.device) for match in found.matches]
    if given.as_json:
        own = {"verdict": outcome.verdict, "reason": outcome.reason, "torch": torch, **_parts(features)}
        rest = {name: getattr(found, name) for name in ("as_of", "ruled_out", "no_operator", "no_result")}
        typer.echo(json.dumps(own | {"bugs": rows} | rest))
        return
    lines = [f"On torch {torch}, the script's own verdict is {outcome.verdict}: {outcome.reason}"]
    if not outcome.operators:
        lines.append(
            "No graph was captured, so only the operators that the script's own text calls were seen."
        )
    lines += [*summary(found, str(version), setup.device), *map(_as_text, rows)]
    typer.echo(inert("\n".join(lines)))


def summary(found: Search, version: str, device: Device) -> list[str]:
    """Say how many bugs were looked for and found, and how many could not be looked for."""
    place = device.upper()
    if found.as_of is None:
        return [f"No bug could be looked for: the history has no {place} build as old as {version}."]
    lines = []
    if version_key(found.as_of) != version_key(version):
        lines.append(f"The history has no {place} results for {version}, so this goes by {found.as_of}.")
    looked_for = _bugs(len(found.matches) + len(found.ruled_out))
    if found.matches:
        lines.append(f"The model may meet {len(found.matches)} of the {looked_for} looked for.")
    elif found.ruled_out:
        lines.append(f"None found among the {looked_for} looked for.")
    elif found.no_operator or found.no_result:
        lines.append("No bug could be looked for.")
    else:
        lines.append(f"None found: no known bug affects {found.as_of} on {place}.")
    reasons = {
        "that no particular operator is known to set off": found.no_operator,
        f"with no result for {found.as_of} on {place}": found.no_result,
    }
    if missed := [f"{_bugs(len(bugs))} {reason}" for reason, bugs in reasons.items() if bugs]:
        lines.append(f"Not looked for: {', and '.join(missed)}.")
    return lines


def _bugs(count: int) -> str:
    return f"{count} known bug{'s' * (count != 1)}"


def _parts(features: Features) -> dict[str, list[str]]:
    return {name: sorted(getattr(features, name)) for name in ("operators", "dtypes", "options")}


def _row(match: Match, known: Recorded, device: Device) -> dict[str, Any]:
    answer, meta = known.answer, known.bug.meta
    channel = next(each for each in answer.channels if each.device == device)
    affected = answer.affected.get(device)
    return {
        "bug": match.bug,
        "title": known.bug.title,
        "upstream": meta.upstream,
        **_parts(match.shared),
        "lacking": match.unseen,
        "score": match.score,
        "status": channel.status,
        "affected": affected and affected.specifier,
        "sentence": channel.sentence,
        "workaround": meta.workaround or (known.explanation and known.explanation.workaround),
    }


def _as_text(row: dict[str, Any]) -> str:
    facts = {
        "Shares": ", ".join([*row["operators"], *row["dtypes"], *row["options"]]),
        "Only if": row["lacking"] and f"the call has {', '.join(row['lacking'])}, which cannot be seen",
        "Affected": row["affected"] and f"torch{row['affected']}",
        "History": row["sentence"],
        "Workaround": row["workaround"],
    }
    lines = [f"  {label + ':':<12}{text}" for label, text in facts.items() if text]
    return "\n".join(["", f"{row['bug']}  {row['title']}", *lines])
