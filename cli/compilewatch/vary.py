"""`compilewatch vary`: judge a repro's neighbours, to find out whether its fix is complete."""

import json
from pathlib import Path
from typing import get_args

import typer

from compilewatch.arguments.judging import CANNOT_TELL, VaryArguments
from compilewatch.judging import Judging, best_report
from compilewatch.progress import Display, displayed
from compilewatch.terminal import exiting_on_error, inert, say
from compilewatch_common.jobs import Progress
from compilewatch_common.tasks import Vary
from compilewatch_common.variants import VariantReport
from compilewatch_common.vocabulary import Verdict
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Setup, Worker


def vary(given: VaryArguments) -> None:
    judging, bug, out = Judging(given), given.bug, given.out
    with exiting_on_error(CANNOT_TELL):
        setup = judging.find_setup()
        if out:
            out.mkdir(parents=True, exist_ok=True)
        usual = given.settings.variants
        task = Vary(
            bug=bug, count=given.count or usual.count, seconds=given.budget or usual.budget, seed=given.seed
        )
        with judging.worker(setup) as worker, displayed() as display:
            report = varied(worker, setup, task, display)
        text = inert("\n".join(described(bug.id, report)))
        typer.echo(json.dumps(report.model_dump(mode="json")) if given.as_json else text)
        if out:
            _write(out, bug.id, report)
    raise typer.Exit(1 if report.failing else 0 if report.judged else CANNOT_TELL)


def varied(worker: Worker, setup: Setup, task: Vary, display: Display) -> VariantReport:
    """Judge a script's variants. If that is cut short, as by Ctrl-C, return those judged so far."""
    found: list[VariantReport] = []

    def keep(report: VariantReport) -> None:
        found.append(report)
        display.move(Progress("running", f"Varying {task.bug.id}", len(report.variants), task.count))

    follower = Follower(say, varied=keep)
    return best_report(lambda: worker.study(setup, task, display.show, follower), Vary.read, found)


def described(name: str, report: VariantReport) -> list[str]:
    """Word a report: a line for the whole, and then the failing variants by cause."""
    own = {"pass": "passes", "fail": "fails"}.get(report.verdict, f"gets {report.verdict} ({report.reason})")
    lines = [f"{name} {own}; {report.sentence}."]
    for group in report.by_cause:
        lines += [f"  {group[0].cause}", *(f"    {each.change}: {each.reason}" for each in group)]
    return lines + report.notes


def _write(folder: Path, parent: str, report: VariantReport) -> None:
    for number, variant in enumerate(report.variants, 1):
        for verdict in get_args(Verdict):  # An earlier run's verdict is not this one's.
            (folder / f"{parent}-{number:02}-{verdict}.py").unlink(missing_ok=True)
        (folder / f"{parent}-{number:02}-{variant.verdict}.py").write_text(
            variant.script_under(parent), "utf-8"
        )
    say(f"Wrote {len(report.variants)} scripts to {folder}")
