"""`compilewatch explain`: reduce a failure, and name the part of the compiler that is to blame."""

import json
from pathlib import Path

import typer

from compilewatch.arguments.judging import CANNOT_TELL, ExplainArguments
from compilewatch.judging import Judging, best_report
from compilewatch.progress import displayed
from compilewatch.terminal import exiting_on_error, inert, say
from compilewatch_common import handouts
from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.explanations import Explanation
from compilewatch_common.jobs import Progress
from compilewatch_common.settings import Settings
from compilewatch_common.similarity import Likeness, Traits, likely_duplicates
from compilewatch_common.tasks import Explain
from compilewatch_server.operations.bundled import load_bundled
from compilewatch_worker.explaining.trials import Follower


def explain(given: ExplainArguments) -> None:
    judging, bug, out = Judging(given), given.bug, given.out
    with exiting_on_error(CANNOT_TELL):
        setup = judging.find_setup()
        if out:
            _prepare_folder(out, Path(given.script))
        task = Explain(bug=bug, seconds=given.budget or given.settings.explanations.budget)
        found: list[Explanation] = []
        with judging.worker(setup) as worker, displayed() as display:
            follower = Follower(lambda text: display.show(Progress("running", text)), found.append)
            explanation = best_report(
                lambda: worker.study(setup, task, display.show, follower), Explain.read, found
            )
            version = (worker.environment and worker.environment.torch) or "unknown"
        similar = _similar(given.settings, bug, explanation)
        typer.echo(
            _as_json(explanation, similar, version) if given.as_json else _as_text(explanation, similar)
        )
        if out and explanation.verdict == "fail":
            _write(out, explanation, version)
    raise typer.Exit(0 if explanation.verdict == "fail" else CANNOT_TELL)


def _prepare_folder(folder: Path, script: Path) -> None:
    """Make the folder now, so that a bad path is refused before minutes of work."""
    if script.resolve() in ((folder / name).resolve() for name in handouts.TEXT_FILES):
        raise CompilewatchError(f"--out: writing to {folder} would replace {script}; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)


def _similar(settings: Settings, bug: Bug, explanation: Explanation) -> list[Likeness]:
    if explanation.verdict != "fail":
        return []
    others = {name: each for name, each in load_catalog(settings.catalog_folders).bugs.items() if each != bug}
    known = {name: Traits.of(each.bug, each.explanation) for name, each in load_bundled(others).items()}
    return likely_duplicates(Traits.of(bug, explanation), known)


def _as_json(explanation: Explanation, similar: list[Likeness], torch: str) -> str:
    fields = explanation.model_dump(mode="json")
    return json.dumps(fields | {"similar": [each.bug for each in similar], "torch": torch})


def _as_text(explanation: Explanation, similar: list[Likeness]) -> str:
    if explanation.verdict != "fail":
        return inert(f"Nothing to explain: {explanation.verdict}: {explanation.reason}")
    rows = handouts.facts(explanation)
    rows += [("Element", f"{e.index}: eager {e.eager}, compiled {e.compiled}") for e in explanation.elements]
    rows += [("Similar", f"{each.bug} {each.reason}") for each in similar]
    rows += [("Note", note) for note in explanation.notes]
    if explanation.files:
        rows.append(("Note", f"The repro needs {', '.join(explanation.files)}, which --out writes."))
    return inert("\n".join([explanation.repro, *(f"{label + ':':<12}{text}" for label, text in rows)]))


def _write(folder: Path, explanation: Explanation, torch: str) -> None:
    for name in handouts.TEXT_FILES:
        (folder / name).unlink(missing_ok=True)  # An earlier run's evidence is not this one's.
    for name, content in handouts.all_files(explanation, torch).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    say(f"Wrote {', '.join(handouts.names(explanation))} to {folder}")
