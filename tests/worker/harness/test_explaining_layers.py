"""`explain` outside Inductor, on real torch: the repro, the culprit and the workaround."""

import subprocess

import pytest
from uv import find_uv_bin

from compilewatch_common import handouts
from compilewatch_common.bugs import Bug, load_bug
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.tasks import Explain
from tests.support.processes import compilewatch

pytestmark = [pytest.mark.torch, pytest.mark.scenario]

UNCHECKED = """import numpy as np
import torch
def whole_part(readings):
    scaled = readings * 1
    return np.fix(scaled)
print("starting")
print(torch.compile(whole_part, backend="eager")(np.array([0.9, -2.75])))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory, torch_wheel):
    """An interpreter with torch and nothing of ours, as a maintainer has."""
    folder, uv = tmp_path_factory.mktemp("maintainer") / "venv", find_uv_bin()
    subprocess.run([uv, "venv", "--quiet", folder], check=True)
    wanted = [torch_wheel, "numpy", "setuptools", "expecttest"]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *wanted], check=True)
    return folder / "bin" / "python"


@pytest.fixture
def explain(study_all, python, tmp_path):
    """Explains a bug, and sees that the repro and its regression test fail outside compilewatch."""

    def run(bug):
        bug = load_bug(BUNDLED_CATALOG / f"{bug}.py") if isinstance(bug, str) else bug
        [found] = study_all([Explain(bug=bug, seconds=3000)])
        print(found.repro, *handouts.facts(found), *found.notes, sep="\n")
        assert found.checks_itself
        for name, content in handouts.all_files(found, "").items():
            (tmp_path / name).write_bytes(content)
        for name in ("repro.py", "test_regression.py"):
            done = subprocess.run([python, name], cwd=tmp_path, capture_output=True, text=True, check=False)
            assert done.returncode, name
            assert name == "repro.py" or "Ran 1 test" in done.stderr, done.stderr
        return found

    return run


def test_a_script_without_a_check_gets_one_and_its_construct_is_named(explain):
    found = explain(Bug(id="script", script=UNCHECKED))
    assert ("assert_close" in found.repro, "starting" in found.repro) == (True, False)
    assert (found.source.line, found.source.code) == (5, "np.fix(scaled)")
    assert (found.culprit.layer, found.culprit.function) == ("dynamo", "NumpyVariable.call_function")
    assert found.workaround == "torch._dynamo.config.trace_numpy = False"


def test_a_leak_from_export_keeps_its_check_and_names_its_step(explain):
    found = explain("pt163189")
    assert (found.reduced, "FakeTensor" in found.as_bug().code) == (True, True)
    assert (found.culprit.layer, found.culprit.stage) == ("export", "non-strict tracing")
    assert found.workaround == "torch.export.export(..., strict=True)"


def test_a_fault_in_a_later_step_of_export_is_put_down_to_that_step(explain):
    assert explain("pt180354").culprit.stage == "decomposition"


def test_a_change_of_torchs_state_keeps_its_try(explain):
    assert "except IndexError" in explain("pt195488").repro


def test_a_recompile_is_reduced_only_as_far_as_it_stays_needless(explain):
    bug = load_bug(BUNDLED_CATALOG / "pt131975.py")
    found = explain(Bug(id=bug.id, meta=bug.meta, script=bug.script + "unused = torch.ones(3)\n"))
    assert ("unused" in found.repro, "no_grad" in found.as_bug().code) == (False, True)
    assert found.culprit.guard.startswith("failed: tensor 'logits' requires_grad")


def test_a_stale_result_names_the_missing_guard(explain):
    found = explain("pt196173")
    assert found.culprit.guard.startswith("missing on switch.position is switch.on")


def test_an_aliased_result_is_checked_for_aliasing(explain):
    assert "_is_alias_of" in explain("pt195451").repro


def test_indices_stay_distinct(explain):
    assert "randint" not in explain("pt198270").repro


def test_a_build_that_has_the_bug_too_is_not_taken_for_a_fixed_one(python, lab):
    script = BUNDLED_CATALOG / "pt141258.py"
    done = compilewatch("explain", script, "--python", python, "--fixed", python, "--config", lab)
    assert (done.returncode, "The repro was not held to torch" in done.stdout) == (0, True), done.stderr
