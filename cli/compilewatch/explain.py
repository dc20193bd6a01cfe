"""`compilewatch explain`: reduce a failure, and name the part of the compiler that is to blame."""

import contextlib
import json
from pathlib import Path

import typer

from compilewatch.arguments.judging import CANNOT_TELL, ExplainArguments
from compilewatch.check import in_order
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
from compilewatch_common.tasks import Explain, Judge
from compilewatch_server.operations.bundled import load_bundled
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Setup


def explain(given: ExplainArguments) -> None:
    judging, bug, out = Judging(given), given.bug, given.out
    with exiting_on_error(CANNOT_TELL):
        setup = judging.find_setup()
        if out:
            _prepare_folder(out, Path(given.script))
        task = Explain(bug=bug, seconds=given.budget or given.settings.explanations.budget)
        fixed = judging.find_setup(given.fixed_build) if given.fixed_build else judging.newest_installed()
        explanation, version = _explained(judging, setup, task)
        if fixed and explanation.verdict == "fail":
            with contextlib.suppress(KeyboardInterrupt):
                explanation = _held_to_fix(judging, setup, task, explanation, fixed)
        similar = _similar(given.settings, bug, explanation)
        typer.echo(
            _as_json(explanation, similar, version) if given.as_json else _as_text(explanation, similar)
        )
        if out and explanation.verdict == "fail":
            _write(out, explanation, version)
    raise typer.Exit(0 if explanation.verdict == "fail" else CANNOT_TELL)


def _explained(judging: Judging, setup: Setup, task: Explain) -> tuple[Explanation, str]:
    """Return the explanation, and the version of torch that it is for."""
    found: list[Explanation] = []
    with judging.worker(setup) as worker, displayed() as display:
        follower = Follower(lambda text: display.show(Progress("running", text)), found.append)
        explanation = best_report(
            lambda: worker.study(setup, task, display.show, follower), Explain.read, found
        )
        return explanation, (worker.environment and worker.environment.torch) or "unknown"


def _held_to_fix(
    judging: Judging, setup: Setup, task: Explain, found: Explanation, fixed: Setup
) -> Explanation:
    """See that the repro passes on a build on which the original does. If not, hand over the whole script."""
    if not (repro := found.as_bug()):
        return found
    with judging.worker(fixed) as worker, displayed() as display:
        original, reduced = in_order(worker, fixed, [Judge(bug=task.bug), Judge(bug=repro)], display.show)
    build = f"torch {original.environment.torch}" if original.environment.torch else "the other build"
    if original.verdict != "pass":
        note = f"The repro was not held to {build}, where the script gives {original.brief}"
    elif reduced.verdict == "pass":
        note = f"The repro passes on {build}, as the script does."
    elif found.reduced:
        whole = _explained(judging, setup, task.model_copy(update={"reduces": False}))[0]
        why = (
            f"The script was left whole: a smaller one does not pass on {build}, so it shows something else."
        )
        return _held_to_fix(judging, setup, task, whole.with_note(why), fixed)
    else:
        note = f"The script passes on {build}, but not with the check that was added to it: {reduced.brief}"
    return found.with_note(note)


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
