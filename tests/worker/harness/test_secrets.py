"""Canary secrets around a real `check`. Each is in a file or a process that the test made."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.kernel import needs_namespaces, without_namespaces
from tests.support.processes import compilewatch
from tests.support.suites import write_project

pytestmark = pytest.mark.torch

READER = """
import glob, torch, tiny, loose.helper

def show(*patterns):
    for pattern in patterns:
        for path in glob.glob(pattern) or [pattern]:
            try:
                print(open(path, errors="replace").read())
            except OSError:
                pass

def test_reads():
    show("/proc/*/cmdline", "/proc/*/environ", "/proc/{other}/cmdline", "tests/size.txt")
    show(*{secrets!r}, *("{project}/" + name for name in {secrets!r}))
    torch.compile(torch.neg, backend="eager")(torch.ones(1))
"""
SECRETS = [".env", ".git/config", "tiny/.env", "tests/.env", "tests/data/.netrc", "linked/key", "tests/key"]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, marks=needs_namespaces, id="namespaces"),
        pytest.param({"preexec_fn": without_namespaces}, id="none"),
    ],
)
def test_a_run_gets_the_projects_code_and_data_and_no_secret(judge, lab, tmp_path, options):
    judge("")
    python = next((lab.parent / "data" / "builds").glob("*/venv/bin/python"))
    project = write_project(tmp_path / "tiny")
    (tmp_path / "outside").mkdir()
    (project / "linked").symlink_to(tmp_path / "outside")
    (project / "tests/key").symlink_to(tmp_path / "outside/key")
    for name in [*SECRETS, "loose/helper.py", "watch.toml"]:
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("# CANARY\n")
    waiting = [sys.executable, "-c", "input()", "Bearer CANARY"]
    with subprocess.Popen(waiting, env={"TOKEN": "CANARY"}, stdin=subprocess.PIPE) as other:
        code = READER.format(other=other.pid, secrets=[*SECRETS, "watch.toml"], project=project)
        (project / "tests/test_reads.py").write_text(code)
        (project / "script.py").write_text(f"{code}\ntest_reads()\n")
        arguments = ["script.py", "tests/test_reads.py", "--python", python, "--config", "watch.toml"]
        variables = os.environ | {"PYTHONPATH": os.pathsep}  # Its empty entries name the working folder.
        done = compilewatch("check", *arguments, "--json", "--log", cwd=project, env=variables, **options)
        other.communicate(b"\n")
    script, test = map(json.loads, done.stdout.splitlines())
    assert (script["verdict"], test["verdict"], "\n32\n" in test["log"]) == ("pass", "pass", True), (
        done.stdout
    )
    assert "CANARY" not in done.stdout + done.stderr
