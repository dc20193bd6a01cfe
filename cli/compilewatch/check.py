"""`compilewatch check`: judge scripts now, with no server or database."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from compilewatch.arguments.judging import CANNOT_TELL, CheckArguments
from compilewatch.judging import Judging
from compilewatch.junit import write_junit
from compilewatch.progress import displayed
from compilewatch.pytest_files import Finder, Row, may_hold_tests, script_row
from compilewatch.terminal import exiting_on_error, inert, say
from compilewatch_common.bugs import Bug
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import OnProgress
from compilewatch_common.outcomes import Outcome, combined_verdict, is_fallback
from compilewatch_common.tasks import Judge
from compilewatch_worker.oracle.verdict import NO_COMPILED_CALL, SKIPPED_BY_PYTEST
from compilewatch_worker.running.worker import Setup, Worker

_LOG_VARIABLES = ("TORCH_LOGS", "TORCH_LOGS_FORMAT")


def check(given: CheckArguments) -> None:
    with exiting_on_error(CANNOT_TELL):
        paths = [path for path in given.files if not may_hold_tests(path)]
        if (given.keywords or given.markers) and paths == given.files:
            raise CompilewatchError("-k and -m pick among tests, and only scripts were given")
        if junit := given.junit:
            junit.parent.mkdir(parents=True, exist_ok=True)
            # A bad path is refused now, and an earlier report cannot pass for this one.
            junit.write_bytes(b"")
        scripts = {path: script_row(path) for path in paths}
        unusable = [(name, why) for name, why in map(scripts.__getitem__, paths) if isinstance(why, Outcome)]
        if len(unusable) < len(given.files):
            judged = _judge(given, scripts)
        else:  # Nothing can be run, so no build is looked for.
            judged = [_printed(given, name, why) for name, why in unusable]
        if junit:
            write_junit(junit, judged)
    verdicts = {outcome.verdict for name, outcome in judged if not _is_beside_the_point(name, outcome)}
    raise typer.Exit(1 if verdicts & {"fail", "flaky"} else 0 if verdicts == {"pass"} else CANNOT_TELL)


def _judge(given: CheckArguments, scripts: dict[Path, Row]) -> list[tuple[str, Outcome]]:
    """Judge these scripts and the tests under the other paths, and print each row as it is known."""
    judging, judged = Judging(given), []
    setup = judging.find_setup()
    variables = {name: os.environ[name] for name in _LOG_VARIABLES if os.environ.get(name)}
    if "TORCH_LOGS" in variables and not given.log:
        say("TORCH_LOGS is passed on to the scripts. Add --log to see what torch logs.")
    with judging.worker(setup, **variables) as worker, displayed() as display:
        finder = Finder(worker, setup, display.show_unless_running, given.keywords, given.markers)
        rows = [
            row for path in given.files for row in ([scripts[path]] if path in scripts else finder.rows(path))
        ]
        if not rows:
            say("Every test was left out, by -k, -m or the project's own plug-ins.")
        how = {
            "fresh": given.fresh,
            "timed": given.timings,
            "reuses_kernels": given.repeat == 1,
        }
        tasks = [Judge(bug=bug, finds_layer=given.layer, **how) for _, bug in rows if isinstance(bug, Bug)]
        outcomes = in_order(worker, setup, tasks, display.show, given.repeat)
        for name, bug in rows:
            outcome = next(outcomes).as_written() if isinstance(bug, Bug) else bug
            is_other = isinstance(bug, Bug) and outcome.kind is not None and not outcome.shows(bug)
            judged.append(_printed(given, name, outcome, is_other))
        list(outcomes)
    return judged


def _printed(
    given: CheckArguments, name: str, outcome: Outcome, is_other: bool = False
) -> tuple[str, Outcome]:
    """Print a row, and return it."""
    typer.echo((_as_json if given.as_json else _as_text)(name, outcome, is_other, given.log), sys.stdout)
    return name, outcome


def in_order(
    worker: Worker, setup: Setup, tasks: Sequence[Judge], progress: OnProgress, repeat: int = 1
) -> Iterator[Outcome]:
    """Yield one outcome per task, each as soon as it and those before it are known."""
    outcomes: dict[str, list[Outcome]] = {task.id: [] for task in tasks}
    waiting = list(outcomes.values())
    repeated = [task for task in tasks for _ in range(repeat)]
    for task, result in worker.attempt_all(setup, repeated, progress) if tasks else ():
        outcomes[task.id].append(Judge.read(result))
        while waiting and len(waiting[0]) == repeat:
            yield _combined(waiting.pop(0))


def _is_beside_the_point(name: str, outcome: Outcome) -> bool:
    """Say whether a row is a test that has nothing to do with compiling, or that its author has skipped."""
    is_plain_test = "::" in name and outcome.reason == NO_COMPILED_CALL
    return outcome.verdict == "skip" and (is_plain_test or outcome.reason.startswith(SKIPPED_BY_PYTEST))


def _combined(attempts: list[Outcome]) -> Outcome:
    failures = [outcome for outcome in attempts if outcome.verdict == "fail"]
    passes = [outcome for outcome in attempts if outcome.verdict == "pass"]
    if combined_verdict(outcome.verdict for outcome in attempts) == "flaky":
        reason = f"{len(failures)} of {len(failures + passes)} attempts failed: {failures[0].reason}"
        return failures[0].model_copy(update={"verdict": "flaky", "reason": reason})
    return (failures or passes or attempts)[0]


def _as_json(name: str, outcome: Outcome, is_other: bool, with_log: bool) -> str:
    left_out = {"type", "environment", *([] if with_log else ["log"])}
    fields = outcome.model_dump(mode="json", exclude=left_out)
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
