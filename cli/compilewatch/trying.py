"""`compilewatch try`: find out what a patch fixes and breaks, before it lands."""

import contextlib
import logging
import sys
from dataclasses import dataclass
from pathlib import Path

import typer

from compilewatch import patch_sources
from compilewatch.arguments.base import STANDARD_STREAM
from compilewatch.arguments.judging import CANNOT_TELL, TryArguments
from compilewatch.judging import Judging
from compilewatch.patch_report import PatchReport
from compilewatch.progress import Display, displayed
from compilewatch.terminal import exiting_on_error, say
from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import is_bundled, load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import Job, Progress, Reporter
from compilewatch_common.outcomes import Environment
from compilewatch_common.patch_effects import Sides, is_hopeless
from compilewatch_common.patches import read_patch
from compilewatch_common.settings import Settings
from compilewatch_common.settings.tables import VariantSettings
from compilewatch_common.targets import BuildSpec, Overlay, PatchOverlay
from compilewatch_common.tasks import Judge, Vary
from compilewatch_common.variants import VariantReport
from compilewatch_common.vocabulary import Device
from compilewatch_server.app.standalone import check_alone
from compilewatch_server.checks.submissions import likeliest_first
from compilewatch_server.db.engine import Database
from compilewatch_server.store.explanations import known_traits
from compilewatch_worker.builds.existing import import_variables, packages_folder
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Setup, Torch, Worker


def try_patch(given: TryArguments) -> None:
    judging, settings, tree = Judging(given), given.settings, given.tree
    with exiting_on_error(CANNOT_TELL), contextlib.ExitStack() as stack:
        notes: list[str] = []
        if tree:
            patch = read_patch(patch_sources.from_tree(tree, given.base))
        elif given.pull:
            text, notes = patch_sources.from_pull_request(settings, given.pull)
            # Said at once, since a refusal may be due to a parent.
            for note in notes:
                say(f"note: {note}")
            patch = read_patch(text)
        else:
            patch = read_patch(patch_sources.from_file(given.file or STANDARD_STREAM))
        setup = judging.find_setup()
        overlays: tuple[Overlay | None, Overlay] = None, PatchOverlay(text=patch.text)
        if tree and _is_imported_from(tree, setup.torch):
            # The edits are in the build already, so it is the baseline that has to be made.
            undoing = patch_sources.from_tree(tree, given.base, undoing=True)
            overlays = PatchOverlay(text=undoing), PatchOverlay(text="")
        database = Database.configured(settings) if Database.exists(settings) else None
        with database.read() if database else contextlib.nullcontext() as session:
            known = known_traits(session) if session else {}
        bugs = likeliest_first(given.chosen or _catalog(settings, setup.device), patch, known)
        report = PatchReport(bugs, [*notes, *patch.notes])
        # A pull request is a stranger's code, as is a bug that was neither named nor bundled.
        confined = {each.id for each in report.bugs if given.pull or not (given.chosen or is_bundled(each))}
        with displayed() as display:
            workers = [stack.enter_context(judging.worker(setup)) for _ in overlays]
            setups = [setup._replace(overlay=each) for each in overlays]
            sides = _BothSides(workers, setups, confined, display)
            try:
                _fill(report, settings, sides, patch.text, database)
                for each in (each for each in report.bugs if given.vary and each.id in report.effects.fixed):
                    report.variants[each.id] = sides.vary(each, settings.variants)
            except KeyboardInterrupt:
                if not report.sides:
                    raise
                report.notes.append("This is unfinished: it was interrupted.")
        typer.echo(
            report.as_json()
            if given.as_json
            else report.as_markdown()
            if given.markdown
            else report.as_text()
        )
    is_whole = len(report.sides) == len(report.bugs) > report.effects.not_run
    raise typer.Exit(1 if report.effects.broken else 0 if is_whole else CANNOT_TELL)


@dataclass
class _BothSides:
    """A worker for the build without the patch and one for the build with it, so that both stay warm."""

    workers: list[Worker]
    setups: list[Setup]
    confined: set[str]
    display: Display

    def run(self, job: Job, reporter: Reporter) -> None:
        """Run a job on its side. If that side's build cannot be used, exit at once."""
        side = job.target.overlay is not None
        tasks = [t.model_copy(update={"needs_sandbox": t.bug.id in self.confined}) for t in job.tasks]
        for task, result in self.workers[side].attempt_all(self.setups[side], tasks, self._progress):
            outcome = Judge.read(result)
            if is_hopeless(outcome) or self.workers[side].environment is None:
                where = "" if outcome.trouble == "patch" else f"{'with' if side else 'without'} the patch, "
                say(f"error: {where}{outcome.reason}")
                sys.exit(CANNOT_TELL)
            reporter.result(task, result)

    def vary(self, bug: Bug, usual: VariantSettings) -> VariantReport:
        say(f"Varying {bug.id}")
        task = Vary(bug=bug, count=usual.count, seconds=usual.budget, needs_sandbox=bug.id in self.confined)
        return Vary.read(self.workers[True].study(self.setups[True], task, self.display.show, Follower(say)))

    def _progress(self, progress: Progress) -> None:
        if progress.stage in ("preparing", "warning"):
            self.display.show(progress)


def _fill(
    report: PatchReport, settings: Settings, sides: _BothSides, patch: str, database: Database | None
) -> None:
    """Try the patch on the report's bugs, adding each to the report once its effect is known."""
    torch, device, _ = sides.setups[0]

    def settled(bug: str, found: Sides) -> None:
        report.sides[bug], count = found, len(report.bugs)
        report.torch = (sides.workers[True].environment or Environment()).torch or report.torch
        say(f"[{len(report.sides)}/{count}] {report.line(bug)}")
        sides.display.move(Progress("running", "Trying the patch", len(report.sides), count))

    # Someone's own interpreter may hold anything, so no stored run stands for it.
    if isinstance(torch, Path):
        torch, database = BuildSpec(channel="own", device=device, version="0", index="", wheels=[]), None
    logging.getLogger("compilewatch_server").setLevel(logging.WARNING)
    check_alone(settings, sides.run, torch, report.bugs, patch, database, settled)


def _catalog(settings: Settings, device: Device) -> list[Bug]:
    catalog = load_catalog(settings.catalog_folders)
    for problem in catalog.problems:
        say(f"Left out of the catalog: {problem}")
    if bugs := [bug for bug in catalog.bugs.values() if device in bug.meta.runs_on]:
        return bugs
    raise CompilewatchError(f"the catalog has no bug for {device}")


def _is_imported_from(tree: Path, torch: Torch) -> bool:
    return isinstance(torch, Path) and packages_folder(torch, import_variables(torch)) == tree.resolve()
