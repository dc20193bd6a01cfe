"""`compilewatch check`: judge scripts now, with no server or database."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from compilewatch.judging import (
    CANNOT_TELL,
    DeviceOption,
    JobsOption,
    PythonOption,
    TorchOption,
    cannot_tell_on_error,
    find_target,
    worker_for,
)
from compilewatch.options import ConfigOption, DataOption, JsonOption, inert, say
from compilewatch_common.bugs import Bug, load_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.jobs import Outcome, Task, combined_verdict, is_fallback
from compilewatch_common.settings import load_settings
from compilewatch_common.vocabulary import Device
from compilewatch_worker.running.worker import Target, Worker

app = typer.Typer(add_completion=False)

_LOG_VARIABLES = ("TORCH_LOGS", "TORCH_LOGS_FORMAT")


@app.command()
def check(
    files: Annotated[list[Path], typer.Argument(help="The scripts to judge.", show_default=False)],
    torch: TorchOption = None,
    python: PythonOption = None,
    device: DeviceOption = "cpu",
    jobs: JobsOption = None,
    as_json: JsonOption = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Compile in a new interpreter, not in a fork.")
    ] = False,
    repeat: Annotated[int, typer.Option(min=1, help="Attempts per script; disagreement is flaky.")] = 1,
    layer: Annotated[bool, typer.Option("--layer", help="Also find the layer that fails.")] = False,
    timings: Annotated[bool, typer.Option("--timings", help="Also measure steady-state times.")] = False,
    log: Annotated[bool, typer.Option("--log", help="Also print each script's log.")] = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Judge scripts against eager. Exits 0 if all pass, 1 if any fails or is flaky, else 125."""
    verdicts = set()
    with cannot_tell_on_error():
        settings = load_settings(config, data, jobs=jobs)
        target = find_target(settings, device, torch, python)
        loaded = [_load(path) for path in files]
        bugs = [bug for bug in loaded if isinstance(bug, Bug)]
        how = {"fresh": fresh, "timed": timings, "reuses_kernels": repeat == 1 and not timings}
        tasks = [Task(bug=bug, layered=[] if layer else None, **how) for bug in bugs]
        variables = {name: os.environ[name] for name in _LOG_VARIABLES if os.environ.get(name)}
        if "TORCH_LOGS" in variables and not log:
            say("TORCH_LOGS is passed on to the scripts. Add --log to see what torch logs.")
        with worker_for(settings, target, **variables) as worker:
            judged = in_order(worker, target, device, tasks, repeat)
            for path, bug in zip(files, loaded, strict=True):
                outcome = next(judged) if isinstance(bug, Bug) else bug
                verdicts.add(outcome.verdict)
                is_other = isinstance(bug, Bug) and outcome.kind is not None and not outcome.shows(bug)
                typer.echo((_as_json if as_json else _as_text)(path.stem, outcome, is_other, log))
            list(judged)
    raise typer.Exit(1 if verdicts & {"fail", "flaky"} else 0 if verdicts == {"pass"} else CANNOT_TELL)


def in_order(
    worker: Worker, target: Target, device: Device, tasks: Sequence[Task], repeat: int = 1
) -> Iterator[Outcome]:
    """Yield one outcome per task, each as soon as it and those before it are known."""
    outcomes: dict[int, list[Outcome]] = {id(task): [] for task in tasks}
    waiting = list(outcomes.values())
    repeated = [task for task in tasks for _ in range(repeat)]
    for task, outcome in worker.attempt_all(target, device, repeated, say) if tasks else ():
        outcomes[id(task)].append(outcome)
        while waiting and len(waiting[0]) == repeat:
            yield _combined(waiting.pop(0))


def _load(path: Path) -> Bug | Outcome:
    try:
        return load_bug(path)
    except BadFile as problem:
        say(f"error: {problem}")
        return Outcome(verdict="skip", reason=str(problem))


def _combined(attempts: list[Outcome]) -> Outcome:
    failures = [outcome for outcome in attempts if outcome.verdict == "fail"]
    passes = [outcome for outcome in attempts if outcome.verdict == "pass"]
    if combined_verdict(outcome.verdict for outcome in attempts) == "flaky":
        reason = f"{len(failures)} of {len(failures + passes)} attempts failed: {failures[0].reason}"
        return failures[0].model_copy(update={"verdict": "flaky", "reason": reason})
    return (failures or passes or attempts)[0]


def _as_json(name: str, outcome: Outcome, is_other: bool, with_log: bool) -> str:
    fields = outcome.model_dump(mode="json", exclude={"environment"} if with_log else {"environment", "log"})
    marks = {
        "is_reference": outcome.kind is not None and not is_other,
        "fallback": is_fallback(outcome.verdict, outcome.graphs),
    }
    environment = outcome.environment.model_dump(include={"torch", "sandbox_gaps", "models"})
    return json.dumps({"bug": name, **fields, **marks, **environment})


def _as_text(name: str, outcome: Outcome, is_other: bool, with_log: bool) -> str:
    marks = (
        is_other and "not the reported failure",
        is_fallback(outcome.verdict, outcome.graphs) and "no graph was compiled",
    )
    way = outcome.way != "compile" and outcome.way
    label = ", ".join(note for note in (outcome.verdict, outcome.kind, way, outcome.layer, *marks) if note)
    return inert(f"{name}: {label}: {outcome.reason}" + (f"\n\n{outcome.log}" if with_log else ""))
