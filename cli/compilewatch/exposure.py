"""`compilewatch exposure`: list the known bugs that a model may meet."""

import json
from typing import Any

import typer

from compilewatch.arguments.judging import CANNOT_TELL, ExposureArguments
from compilewatch.check import in_order
from compilewatch.judging import Judging
from compilewatch.progress import displayed
from compilewatch.terminal import exiting_on_error, inert
from compilewatch_common.catalog import load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.exposure import Features, Match, likely_bugs
from compilewatch_common.operators import operators_in
from compilewatch_common.tasks import Judge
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
        catalog = load_catalog(given.settings.catalog_folders).bugs
        known = load_bundled(
            {name: bug for name, bug in catalog.items() if setup.device in bug.meta.expected_on}
        )
    # Where nothing was captured, as when Dynamo itself raises, the script's text is all there is.
    features = Features.of(outcome.operators or operators_in(model.code), outcome.dtypes, model.code)
    matches = likely_bugs(features, {name: cause_of(each) for name, each in known.items()})
    rows = [_row(match, known[match.bug], setup.device) for match in matches]
    found: dict[str, Any] = {
        "verdict": outcome.verdict,
        "reason": outcome.reason,
        "torch": outcome.environment.torch,
    }
    found |= {name: sorted(names) for name, names in features._asdict().items()}
    typer.echo(
        json.dumps(found | {"bugs": rows}) if given.as_json else inert(_as_text(found, rows, len(known)))
    )


def cause_of(known: Recorded) -> Features:
    """Describe a bug by its smallest repro, or else by its compiled graphs, or else by its script's text."""
    found, code = known.explanation, known.bug.code
    if found and found.operators and (repro := found.as_bug()):
        return Features.of(found.operators, found.dtypes, repro.code)
    if known.graph:
        return Features.of(known.graph.operators, known.graph.dtypes, code)
    return Features.of(operators_in(code), (), code)


def _row(match: Match, known: Recorded, device: Device) -> dict[str, Any]:
    answer, meta = known.answer, known.bug.meta
    channel = next((each for each in answer.channels if each.device == device), None)
    affected = answer.affected.get(device)
    return {
        "bug": match.bug,
        "title": known.bug.title,
        "upstream": meta.upstream,
        **{name: sorted(names) for name, names in match.shared._asdict().items()},
        "lacking": match.lacking,
        "score": match.score,
        "status": channel.status if channel else "unknown",
        "affected": affected and affected.specifier,
        "sentence": channel.sentence if channel else "The bundled history has no result for it.",
        "workaround": meta.workaround or (known.explanation and known.explanation.workaround),
    }


def _as_text(found: dict[str, Any], rows: list[dict[str, Any]], known: int) -> str:
    lines = [f"On torch {found['torch']}, the script's own verdict is {found['verdict']}: {found['reason']}"]
    if not rows:
        lines.append(f"None of the {known} known bugs shares anything uncommon with it.")
    for row in rows:
        facts = {
            "Shares": ", ".join([*row["operators"], *row["dtypes"], *row["options"]]),
            "Lacks": ", ".join(row["lacking"]),
            "Affected": row["affected"] and f"torch{row['affected']}",
            "History": row["sentence"],
            "Workaround": row["workaround"],
        }
        lines += ["", f"{row['bug']}  {row['title']}"]
        lines += [f"  {label + ':':<12}{text}" for label, text in facts.items() if text]
    return "\n".join(lines)
