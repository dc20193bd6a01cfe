"""`compilewatch vary`: judge a repro's neighbours, to find out whether its fix is complete."""

import json
from pathlib import Path
from typing import Annotated

import typer

from compilewatch.judging import (
    CANNOT_TELL,
    DeviceOption,
    JobsOption,
    OneJsonOption,
    PythonOption,
    ScriptArgument,
    TorchOption,
    cannot_tell_on_error,
    find_bug,
    find_target,
    worker_for,
)
from compilewatch.options import ConfigOption, DataOption, inert, say
from compilewatch_common.jobs import Task
from compilewatch_common.settings import load_settings
from compilewatch_common.variants import MOST_VARIANTS, VariantBudget, VariantReport
from compilewatch_worker.explaining.trials import Follower

app = typer.Typer(add_completion=False)


@app.command()
def vary(
    script: ScriptArgument,
    torch: TorchOption = None,
    python: PythonOption = None,
    device: DeviceOption = "cpu",
    jobs: JobsOption = None,
    count: Annotated[
        int | None, typer.Option(min=1, max=MOST_VARIANTS, help="How many variants to judge; 24 by default.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(min=1, help="Seconds to spend on them; 600 by default.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed tries other variants.")] = 0,
    out: Annotated[Path | None, typer.Option(help="A folder for the variants' scripts.")] = None,
    as_json: OneJsonOption = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Judge variants of a script. Exits 1 if one fails, 125 if none could be judged, and else 0."""
    with cannot_tell_on_error():
        settings = load_settings(config, data, jobs=jobs)
        bug = find_bug(settings, script)
        target = find_target(settings, device, torch, python)
        if out:
            out.mkdir(parents=True, exist_ok=True)
        usual, found = settings.variants, list[VariantReport]()
        task = Task(
            bug=bug, vary=VariantBudget(count=count or usual.count, seconds=budget or usual.budget, seed=seed)
        )
        with worker_for(settings, target) as worker:
            try:
                outcome = worker.study(target, device, task, Follower(say, varied=found.append))
                nothing = VariantReport(verdict=outcome.verdict, reason=outcome.reason)
                report = outcome.variants or _cut_short(found, outcome.reason) or nothing
            except KeyboardInterrupt:
                if (so_far := _cut_short(found, "it was interrupted")) is None:
                    raise
                report = so_far
        typer.echo(
            json.dumps(report.model_dump(mode="json"))
            if as_json
            else inert("\n".join(described(bug.id, report)))
        )
        if out:
            _write(out, bug.id, report)
    raise typer.Exit(1 if report.failing else 0 if report.judged else CANNOT_TELL)


def described(name: str, report: VariantReport) -> list[str]:
    """Word a report: a line for the whole, and then the failing variants by cause."""
    own = {"pass": "passes", "fail": "fails"}.get(report.verdict, f"gets {report.verdict} ({report.reason})")
    lines = [f"{name} {own}; {report.sentence}."]
    for group in report.by_cause:
        lines += [f"  {group[0].cause}", *(f"    {each.change}: {each.reason}" for each in group)]
    return lines + report.notes


def _cut_short(found: list[VariantReport], cause: str) -> VariantReport | None:
    return found[-1].model_copy(update={"notes": [f"This is unfinished: {cause}."]}) if found else None


def _write(folder: Path, parent: str, report: VariantReport) -> None:
    for number, variant in enumerate(report.variants, 1):
        for verdict in (
            "pass",
            "fail",
            "flaky",
            "skip",
            "infra",
        ):  # An earlier run's verdict is not this one's.
            (folder / f"{parent}-{number:02}-{verdict}.py").unlink(missing_ok=True)
        (folder / f"{parent}-{number:02}-{variant.verdict}.py").write_text(
            variant.script_under(parent), "utf-8"
        )
    say(f"Wrote {len(report.variants)} scripts to {folder}")
