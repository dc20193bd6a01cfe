"""`check` and `add --verify` as processes, and builds that cannot be trusted."""

import contextlib
import json
import shutil
import subprocess
import sys

import pytest

from compilewatch.check import in_order
from compilewatch_common.overlays import pack
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.settings import load_settings
from compilewatch_common.targets import CommitOverlay, PatchOverlay
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Setup, Worker
from compilewatch_worker.system.machine import InfraError, inspect_machine
from tests.support.kernel import without_landlock
from tests.support.patches import LOWERING, appending
from tests.support.processes import compilewatch
from tests.support.wheels import COMPILES_NOTHING, TORCH_VERSION

pytestmark = pytest.mark.torch

FIXED, FAILING = BUNDLED_CATALOG / "pt120292.py", BUNDLED_CATALOG / "pt194501.py"


@pytest.fixture
def python(judge, lab):
    judge("")
    return next((lab.parent / "data" / "builds").glob("*/venv/bin/python"))


def lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def test_check_prints_a_line_per_file_in_order(lab, tmp_path):
    (tmp_path / "broken.py").write_text("def f(:\n")
    files = FAILING, tmp_path / "broken.py", FIXED, BUNDLED_CATALOG / "pt152887.py"
    done = compilewatch("check", *files, "--torch", "2.13", "--json", "--config", lab)
    found = [(line["bug"], line["verdict"], line["kind"]) for line in lines(done)]
    assert found == [
        ("pt194501", "fail", "missing_error"),
        ("broken", "skip", None),
        ("pt120292", "pass", None),
        ("pt152887", "skip", None),  # It is written for CUDA, and passes on the CPU.
    ]
    assert [line["is_reference"] for line in lines(done)] == [True, False, False, False]
    assert (done.returncode, "broken.py:1: invalid Python" in done.stderr) == (1, True)


def test_check_exits_0_when_all_pass(lab):
    done = compilewatch("check", FIXED, "--torch", TORCH_VERSION, "--config", lab)
    note = "values that depend on random numbers were not compared"
    assert (done.returncode, done.stdout) == (
        0,
        f"pt120292: pass: compiled behaviour matches eager; {note}\n",
    )


@pytest.mark.scenario
def test_a_lost_vector_isa_is_infra_and_not_a_verdict(python, tmp_path, monkeypatch):
    if not inspect_machine().vector_bits:
        pytest.skip("this CPU has no vector ISA to lose")
    compiler = tmp_path / "g++"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *-mavx*) exit 1;; esac\nexec {shutil.which("g++")} "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    done = compilewatch("check", FIXED, FAILING, "--python", python, "--json")
    assert [(line["verdict"], "detection" in line["reason"]) for line in lines(done)] == [("infra", True)] * 2
    assert done.returncode == 125


def test_a_wheel_that_holds_another_version_is_infra(python, lab, build, task):
    installed = python.parents[2]
    alias = installed.with_name(installed.name.replace(TORCH_VERSION, "2.12.0"))
    alias.mkdir()
    for name in ("venv", "warm", "ready"):
        (alias / name).symlink_to(installed / name)
    worker = Worker(load_settings(lab))
    try:
        (outcome,) = in_order(
            worker, Setup(build.model_copy(update={"version": "2.12.0"}), "cpu"), [task("")], print
        )
    finally:
        worker.close()
    assert not alias.exists()  # So that a wheel which replaces it is fetched.
    assert (outcome.verdict, "asked for torch 2.12.0" in outcome.reason) == ("infra", True)


def test_where_the_sandbox_cannot_start_it_is_said_or_nothing_runs(lab, monkeypatch):
    arguments = ["check", FAILING, "--torch", TORCH_VERSION, "--config", lab, "--json"]
    (refused,) = lines(compilewatch(*arguments, preexec_fn=without_landlock))
    assert (refused["verdict"], "Landlock is unavailable" in refused["reason"]) == ("infra", True)

    monkeypatch.setenv("COMPILEWATCH_SANDBOX", "preferred")
    done = compilewatch(*arguments, preexec_fn=without_landlock)
    assert [(line["verdict"], len(line["sandbox_gaps"])) for line in lines(done)] == [("fail", 1)]
    assert "the sandbox is incomplete here: Landlock is unavailable" in done.stderr


ON_A_WORKER = """
import contextlib, json, sys
from pathlib import Path
from compilewatch.check import in_order
from compilewatch_common.bugs import load_bug
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Judge
from compilewatch_common.settings import load_settings
from compilewatch_worker.running.worker import Setup, Worker
config, build, script, sandbox = sys.argv[1:]
tasks = [Judge(bug=load_bug(Path(script)), needs_sandbox=each) for each in (True, False)]
with contextlib.closing(Worker(load_settings(Path(config), sandbox=sandbox))) as worker:
    setup = Setup(BuildSpec.model_validate_json(build), "cpu")
    for outcome in in_order(worker, setup, tasks, lambda _: None):
        print(outcome.model_dump_json())
"""


@pytest.mark.parametrize(
    ("sandbox", "strangers"),
    [("preferred", "infra"), pytest.param("optional", "fail", marks=pytest.mark.scenario)],
)
def test_without_a_sandbox_a_strangers_script_waits_while_ours_runs(lab, build, sandbox, strangers):
    command = [sys.executable, "-c", ON_A_WORKER, lab, build.model_dump_json(), FAILING, sandbox]
    theirs, ours = lines(
        subprocess.run(command, stdout=subprocess.PIPE, text=True, preexec_fn=without_landlock)
    )
    assert (theirs["verdict"], ours["verdict"]) == (strangers, "fail")
    if strangers == "infra":
        assert (theirs["trouble"], '`sandbox = "optional"`' in theirs["reason"]) == ("sandbox", True)


def test_a_strangers_patch_warms_up_only_in_a_whole_sandbox(
    lab, build, task, judge, torch_wheel, monkeypatch
):
    judge("")

    def refuse(*arguments):
        raise InfraError(f"sandbox {arguments[-1].sandbox}")

    monkeypatch.setattr("compilewatch_worker.running.warm_ups.warmed_in_cells", refuse)
    overlay = PatchOverlay(text=appending(torch_wheel, LOWERING, "patched = True\n"))
    with contextlib.closing(Worker(load_settings(lab, sandbox="preferred"))) as worker:
        for needs_sandbox, expected in ((True, "sandbox required"), (False, "sandbox preferred")):
            asked = task(FAILING.read_text()).model_copy(update={"needs_sandbox": needs_sandbox})
            [(_, judged)] = worker.attempt_all(Setup(build, "cpu", overlay), [asked], print)
            studied = worker.study(Setup(build, "cpu", overlay), asked, print, Follower())
            assert (judged.reason, studied.reason) == (expected, expected)


def test_a_commit_laid_over_a_build_is_proved_too(lab, build, task, python):
    [(name, fault)] = COMPILES_NOTHING.items()
    source = next(python.parents[1].glob(f"lib/*/site-packages/{name}")).read_bytes()
    overlay = CommitOverlay(sha="c" * 40, files={name: pack(source + fault.encode())})
    with contextlib.closing(Worker(load_settings(lab))) as worker:
        [(_, outcome)] = worker.attempt_all(Setup(build, "cpu", overlay), [task(FAILING.read_text())], print)
    assert (outcome.verdict, outcome.trouble) == ("infra", "blind")


def test_check_names_its_torch_and_passes_on_torch_logs(lab, monkeypatch):
    monkeypatch.setenv("TORCH_LOGS", "graph_code")
    [line] = lines(compilewatch("check", FIXED, "--torch", "latest", "--config", lab, "--json", "--log"))
    assert (line["torch"].partition("+")[0], "TRACED GRAPH" in line["log"]) == (TORCH_VERSION, True)


def test_add_verify_says_whether_the_reported_failure_reproduced(lab, tmp_path):
    done = compilewatch("add", FAILING, "--verify", "--json", "--catalog", tmp_path, "--config", lab)
    (verified,) = lines(done)[0]["verified"]
    assert (verified["build"], verified["reproduced"]) == (TORCH_VERSION, True)
    assert f"torch {TORCH_VERSION} on cpu: reproduced" in done.stderr
