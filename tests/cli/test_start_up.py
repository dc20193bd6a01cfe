"""Help and refusals load no more than they need. That is what makes them quick on any machine."""

import json
import os
import pkgutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_type_hints

import pytest

from compilewatch.main import COMMANDS
from tests.support.environments import environment_with

# Runs several command lines in one interpreter. What any of them has imported stays in `sys.modules`.
REPORTING = """
import json, sys
from typer.testing import CliRunner
from compilewatch.main import app

results = [CliRunner().invoke(app, words) for words in json.loads(sys.argv[1])]
print(json.dumps([[(each.exit_code, each.output) for each in results], list(sys.modules)]))
"""
SERVER = {"compilewatch_server", "sqlalchemy", "fastapi", "celery", "requests", "pypi_simple"}
WORKER = {"compilewatch_worker.running", "numpy"}
SETTINGS = {"compilewatch_common.settings", "compilewatch_common.bugs"}
PYTHON = f"--python {sys.executable}"

MISTAKES = {
    "chek": (2, "No such command"),
    "check a.py --pyton x": (2, "No such option"),
    "check a.py --device tpu": (2, "--device"),
    "vary a.py --count 201": (2, "--count"),
    "check": (2, "Missing argument"),
    "check a.py": (125, "give either --torch VERSION or --python"),
    f"explain a.py --torch 2.8 {PYTHON}": (125, "give either --torch VERSION or --python"),
    "check a.py --torch new": (125, "is not a version"),
    "check a.py --python gone": (125, "is not a program that can be run"),
    "try --torch 2.8": (125, "give one of a patch file"),
    "try gone.diff --torch 2.8": (125, "gone.diff: No such file"),
    "try --pr soon --torch 2.8": (125, "--pr: give a pull request's number"),
    "try --tree . --torch 2.8": (125, "is not the top of a PyTorch working tree"),
    "bisect a.py --good old --bad 2.8": (2, "is not a version"),
    "sweep --torch new": (2, "is not a version"),
    "add gone.md": (1, "gone.md: No such file"),
    "add a.py --upstream soon": (1, "--upstream: soon is not an issue"),
    "lock --bundled --server x": (2, "give either --server or --bundled"),
    "lock gone": (2, "no such file or folder"),
    "import": (2, "name a file to import"),
    "import gone.jsonl": (2, "gone.jsonl: No such file"),
    "token create bot --scope all": (2, "a token's scopes are"),
    "backup a.py": (2, "exists already"),
    "restore gone.tar.gz": (2, "gone.tar.gz: No such file"),
}
BAD_INPUTS = {
    "up --config gone.toml": (2, "gone.toml: No such file"),
    "serve --port 0": (2, "--port"),
    "copy": (2, "name the PostgreSQL database"),
    f"check a.py {PYTHON} --env HOME=x": (125, "compilewatch sets HOME"),
    f"explain gone.py {PYTHON}": (125, "neither a file nor a bug"),
    f"try a.py --bug pt0 {PYTHON}": (125, "neither a file nor a bug"),
    "bisect gone.py --good 2.7 --bad 2.8": (2, "neither a file nor a bug"),
}


@pytest.fixture
def imported(tmp_path):
    """Run command lines, check each one's exit status and words, and return the modules that were loaded."""
    (tmp_path / "a.py").write_text("import torch\n")
    own = {
        "COMPILEWATCH_DATA": str(tmp_path / "data"),
        "COMPILEWATCH_CHANNEL": json.dumps([{"name": "lab", "index": str(tmp_path)}]),
        "COMPILEWATCH_GITHUB__API_URL": "http://127.0.0.1:1",
    }

    def run(expected):
        command = [sys.executable, "-c", REPORTING, json.dumps([line.split() for line in expected])]
        results, modules = json.loads(subprocess.check_output(command, cwd=tmp_path, env=os.environ | own))
        for line, (status, output) in zip(expected, results, strict=True):
            assert status == expected[line][0] and expected[line][1] in output, (line, output)
        return set(modules)

    return run


def test_help_loads_no_settings_and_neither_half(imported):
    lines = {f"{name} --help": (0, "Usage:") for name in ("", "token", *COMMANDS)}
    assert imported(lines) & (SETTINGS | SERVER | WORKER) == set()


def test_the_version_is_the_projects_and_loads_no_more_than_help(imported):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    lines = {"--version": (0, f"compilewatch {project['version']}\n")}
    assert imported(lines) & (SETTINGS | SERVER | WORKER) == set()


def test_mistakes_in_the_arguments_are_refused_with_no_more_loaded(imported):
    assert imported(MISTAKES) & (SETTINGS | SERVER | WORKER) == set()


def test_bad_settings_and_unknown_scripts_are_refused_before_either_half_is_loaded(imported):
    assert imported(BAD_INPUTS) & (SERVER | WORKER) == set()


def test_check_looks_for_no_build_if_no_script_can_be_read(imported, tmp_path):
    assert (
        imported({"check gone.py --torch 2.8": (125, "gone: skip: gone.py: No such file")}) & SERVER == set()
    )
    assert not (tmp_path / "data").exists()


def test_check_with_an_interpreter_loads_no_server_and_no_http_library(imported, tmp_path):
    python = environment_with(tmp_path, "raise KeyError('started')")
    assert (
        imported({f"check a.py --python {python}": (125, "KeyError: 'started'")}) & {*SERVER, "rich"} == set()
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_function_takes_its_arguments(name):
    arguments, function = COMMANDS[name]
    assert get_type_hints(pkgutil.resolve_name(f"compilewatch.{function}"))["given"] is arguments
