"""`compilewatch vary`: judge a repro's neighbours, to find out whether its fix is complete."""

import json
from pathlib import Path
from typing import Annotated, get_args

import typer

from compilewatch.judging import (
    CANNOT_TELL,
    Judging,
    best_report,
    cannot_tell_on_error,
    find_bug,
    judging_options,
)
from compilewatch.options import OneJsonOption, ScriptArgument, inert, say
from compilewatch.progress import Display, displayed
from compilewatch_common.jobs import Progress
from compilewatch_common.tasks import Vary
from compilewatch_common.variants import MOST_VARIANTS, VariantReport
from compilewatch_common.vocabulary import Verdict
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Setup, Worker

app = typer.Typer(add_completion=False)


@app.command()
@judging_options
def vary(
    script: ScriptArgument,
    judging: Judging,
    count: Annotated[
        int | None, typer.Option(min=1, max=MOST_VARIANTS, help="How many variants to judge; 24 by default.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(min=1, help="Seconds to spend on them; 600 by default.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed tries other variants.")] = 0,
    out: Annotated[Path | None, typer.Option(help="A folder for the variants' scripts.")] = None,
    as_json: OneJsonOption = False,
) -> None:
    """Judge variants of a script. Exits 1 if one fails, 125 if none could be judged, and else 0."""
    with cannot_tell_on_error():
        bug = find_bug(judging.settings, script)
        setup = judging.find_setup()
        if out:
            out.mkdir(parents=True, exist_ok=True)
        usual = judging.settings.variants
        task = Vary(bug=bug, count=count or usual.count, seconds=budget or usual.budget, seed=seed)
        with judging.worker(setup) as worker, displayed() as display:
            report = varied(worker, setup, task, display)
        text = inert("\n".join(described(bug.id, report)))
        typer.echo(json.dumps(report.model_dump(mode="json")) if as_json else text)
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
