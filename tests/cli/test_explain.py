"""`explain` holds its repro to a build on which the bug is fixed."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.explanations import Explanation
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.tasks import Explained
from compilewatch_worker.running.worker import Worker

WHOLE, SMALL = "import torch\nwhole = 1\n", "import torch\nsmall = 1\n"


@pytest.fixture
def explain(tmp_path, monkeypatch):
    """Runs the command with a worker that reduces WHOLE to SMALL, and on whose other build `failing` fail."""

    def study(_, setup, task, progress, follower):
        repro = SMALL if task.reduces else WHOLE
        return Explained(
            explanation=Explanation(verdict="fail", reason="", repro=repro, reduced=task.reduces)
        )

    def run(failing, fixed="sh"):
        def attempt_all(_, setup, tasks, progress):
            for task in tasks:
                verdict = "fail" if task.bug.code in failing else "pass"
                yield task, Outcome(verdict=verdict, environment=Environment(torch="9.0"))

        monkeypatch.setattr(Worker, "study", study)
        monkeypatch.setattr(Worker, "attempt_all", attempt_all)
        monkeypatch.setattr("compilewatch.judging.import_variables", lambda _: {})
        Path(tmp_path, "model.py").write_text(WHOLE)
        options = ["--python", "sh", "--fixed", fixed, "--data", str(tmp_path / "data")]
        return CliRunner().invoke(app, ["explain", str(tmp_path / "model.py"), *options])

    return run


@pytest.mark.parametrize(
    ("failing", "repro", "note"),
    [
        ([], SMALL, "The repro passes on torch 9.0"),
        ([SMALL], WHOLE, "The script was left whole"),
        ([SMALL, WHOLE], SMALL, "The repro was not held to torch 9.0"),
    ],
)
def test_a_repro_that_fails_where_its_original_is_fixed_gives_way_to_it(explain, failing, repro, note):
    done = explain(failing)
    assert (done.exit_code, done.stdout.startswith(repro), note in done.stdout) == (0, True, True), (
        done.output
    )


def test_a_mistyped_interpreter_is_refused_before_any_work(explain):
    done = explain([], fixed="venv/bin/pyton")
    assert (done.exit_code, "is no interpreter" in done.output) == (125, True)
