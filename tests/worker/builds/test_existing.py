"""`check --python` judges the torch that the interpreter gives its user, or refuses."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.environments import environment_with
from tests.support.processes import compilewatch

TELLING = "import os; raise KeyError({!r} + os.environ.get('TORCH_LOGS', ''))"


@pytest.fixture
def python(tmp_path, monkeypatch):
    """An interpreter with one torch installed and another checked out. Each tells which it is, and stops."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("TORCH_LOGS", raising=False)
    (tmp_path / "checkout" / "torch").mkdir(parents=True)
    (tmp_path / "checkout" / "torch" / "__init__.py").write_text(TELLING.format("checkout"))
    (tmp_path / "checkout" / "bug.py").write_text("import torch\n")
    return environment_with(tmp_path, TELLING.format("installed"))


def check(python, folder, **variables):
    arguments = ["check", "bug.py", "--python", python, "--json", "--data", folder / "data"]
    return compilewatch(*arguments, cwd=folder / "checkout", env=os.environ | variables)


@pytest.mark.parametrize(
    ("variables", "told"),
    [({}, "installed"), ({"PYTHONPATH": "."}, "checkout"), ({"TORCH_LOGS": "+dynamo"}, "installed+dynamo")],
)
def test_the_users_path_and_logging_are_passed_on(python, tmp_path, variables, told):
    assert json.loads(check(python, tmp_path, **variables).stdout)["reason"].endswith(f"KeyError: '{told}'")


def test_a_torch_in_the_users_own_site_packages_is_judged(python, tmp_path):
    (python.parents[1] / "pyvenv.cfg").write_text("include-system-site-packages = true\n")
    shutil.rmtree(next(python.parents[1].glob("lib/*/site-packages/torch")))
    variables = {"PYTHONUSERBASE": str(tmp_path / "user")}
    site = subprocess.run(
        [python, "-m", "site", "--user-site"], env=variables, capture_output=True, text=True
    )
    shutil.copytree(tmp_path / "checkout", site.stdout.strip())
    assert json.loads(check(python, tmp_path, **variables).stdout)["reason"].endswith("KeyError: 'checkout'")


def test_a_torch_that_runs_would_not_get_is_refused(python, tmp_path):
    hook = "import os, sys; sys.path[:0] = os.environ.get('MY_TORCH', '').split()\n"
    (next(python.parents[1].glob("lib/*/site-packages")) / "mine.pth").write_text(hook)
    done = check(python, tmp_path, MY_TORCH=str(tmp_path / "checkout"))
    assert (done.returncode, done.stdout) == (125, "")
    assert f"imports torch from {tmp_path}/checkout/torch here, but a run would get torch from" in done.stderr


def test_a_program_that_is_not_python_is_refused(python, tmp_path):
    done = check("true", tmp_path)
    assert (done.returncode, "does not run as a Python 3 interpreter" in done.stderr) == (125, True)
