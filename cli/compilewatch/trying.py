"""`compilewatch try`: find out what a patch fixes and breaks, before it lands."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from compilewatch import patch_sources
from compilewatch.judging import (
    CANNOT_TELL,
    DeviceOption,
    JobsOption,
    OneJsonOption,
    PythonOption,
    TorchOption,
    cannot_tell_on_error,
    find_bug,
    find_target,
    worker_for,
)
from compilewatch.options import ConfigOption, DataOption, say
from compilewatch.patch_report import PatchReport
from compilewatch.patch_trial import Baseline, PatchTrial, Side
from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import is_bundled, load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import BuildSpec, Environment, Outcome, Overlay, Task
from compilewatch_common.patches import read_patch
from compilewatch_common.settings import Settings, load_settings
from compilewatch_common.variants import VariantBudget, VariantReport
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.patch_order import likeliest_first
from compilewatch_server.db.engine import Database
from compilewatch_server.store.baselines import stored_outcome
from compilewatch_server.store.explanations import known_traits
from compilewatch_worker.builds.existing import import_variables, packages_folder
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Target

app = typer.Typer(add_completion=False)


@app.command("try")
def try_patch(
    file: Annotated[
        Path | None, typer.Argument(metavar="[PATCH]", help="A unified diff, or - for standard input.")
    ] = None,
    tree: Annotated[
        Path | None, typer.Option(help="A PyTorch working tree whose edits are the patch.")
    ] = None,
    base: Annotated[str, typer.Option(help="The commit that the tree's edits are counted from.")] = "HEAD",
    pr: Annotated[str | None, typer.Option(help="A pull request's number or URL.")] = None,
    bug: Annotated[
        list[str] | None, typer.Option(help="Try only this bug or script. May be repeated.")
    ] = None,
    vary: Annotated[
        bool, typer.Option("--vary", help="Also judge variants of each bug that it fixes.")
    ] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a comment for the pull request.")
    ] = False,
    torch: TorchOption = None,
    python: PythonOption = None,
    device: DeviceOption = "cpu",
    jobs: JobsOption = None,
    as_json: OneJsonOption = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Run the catalog with a patch and without. Exits 1 if it breaks a bug, and 125 if it cannot be tried."""
    with cannot_tell_on_error(), contextlib.ExitStack() as stack:
        if [file, tree, pr].count(None) != 2 or (as_json and markdown):
            raise CompilewatchError(
                "give one of a patch file, --tree and --pr, and not both --json and --markdown"
            )
        settings = load_settings(config, data, jobs=jobs)
        if tree:
            patch = read_patch(patch_sources.from_tree(tree, base))
        else:
            patch = read_patch(
                patch_sources.from_file(file) if file else patch_sources.from_pull_request(settings, pr or "")
            )
        target = find_target(settings, device, torch, python)
        overlays: tuple[Overlay | None, Overlay] = None, Overlay.of_patch(patch.text)
        if tree and _is_imported_from(tree, target):
            # The edits are in the build already, so it is the baseline that has to be made.
            overlays = (
                Overlay.of_patch(patch_sources.from_tree(tree, base, undoing=True)),
                Overlay.of_patch(""),
            )
        before, after = (
            Side(stack.enter_context(worker_for(settings, target)), overlay, name)
            for overlay, name in zip(overlays, ("without the patch", "with the patch"), strict=True)
        )
        database = Database.configured(settings) if Database.exists(settings) else None
        with database.read() if database else contextlib.nullcontext() as session:
            bugs = likeliest_first(
                _bugs(settings, device, bug), patch, known_traits(session) if session else {}
            )

        def needs_sandbox(each: Bug) -> bool:
            """Say whether a stranger's code is run: a pull request, or a bug that was not named."""
            return bool(pr) or not (bug or is_bundled(each))

        report = PatchReport(bugs, list(patch.notes))
        trial = PatchTrial(
            target,
            device,
            before,
            after,
            _baseline(database, target),
            say,
            needs_sandbox,
        )
        _run(trial, report, settings, vary)
        typer.echo(report.as_json() if as_json else report.as_markdown() if markdown else report.as_text())
    is_whole = len(report.sides) == len(bugs) > report.effects.not_run
    raise typer.Exit(1 if report.effects.broken else 0 if is_whole else CANNOT_TELL)


def _run(trial: PatchTrial, report: PatchReport, settings: Settings, with_variants: bool) -> None:
    """Fill the report. What is known by a Ctrl-C stays in it."""
    try:
        for bug, sides in trial.run(report.bugs, settings.jobs):
            report.sides[bug.id] = sides
            report.torch = sides.after[0].environment.torch or report.torch
            say(f"[{len(report.sides)}/{len(report.bugs)}] {report.line(bug)}")
        budget = VariantBudget(count=settings.variants.count, seconds=settings.variants.budget)
        for bug in (bug for bug in report.bugs if with_variants and bug.id in report.effects.fixed):
            say(f"Varying {bug.id}")
            task, side = Task(bug=bug, vary=budget, needs_sandbox=trial.needs_sandbox(bug)), trial.after
            outcome = side.worker.study(trial.target, trial.device, task, Follower(say), side.overlay)
            report.variants[bug.id] = outcome.variants or VariantReport(
                verdict=outcome.verdict, reason=outcome.reason
            )
    except KeyboardInterrupt:
        if not report.sides:
            raise
        report.notes.append("This is unfinished: it was interrupted.")


def _bugs(settings: Settings, device: Device, chosen: list[str] | None) -> list[Bug]:
    if chosen:
        return list({bug.id: bug for bug in (find_bug(settings, name) for name in chosen)}.values())
    catalog = load_catalog(settings.catalog_folders)
    for problem in catalog.problems:
        say(f"Left out of the catalog: {problem}")
    if bugs := [bug for bug in catalog.bugs.values() if device in bug.meta.devices]:
        return bugs
    raise CompilewatchError(f"the catalog has no bug for {device}")


def _is_imported_from(tree: Path, target: Target) -> bool:
    return isinstance(target, Path) and packages_folder(target, import_variables(target)) == tree.resolve()


def _baseline(database: Database | None, target: Target) -> Baseline:
    """Make the look-up of stored results. Someone's own interpreter may hold anything, so it has none."""

    def look_up(bug: Bug, here: Environment) -> Outcome | None:
        if not (database and isinstance(target, BuildSpec)):
            return None
        with database.read() as session:
            return stored_outcome(session, target.channel, target.version, bug.id, bug.revision, here)

    return look_up
