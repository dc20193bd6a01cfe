"""A build that does not warm up is blamed on the right party. Its torch is a stand-in that only fails."""

import pytest

from compilewatch_common.settings import ChannelSettings
from compilewatch_server.work.discovery import discover
from tests.support.environments import environment_with, outcome_on, plug_in_gpu
from tests.support.wheels import stand_in

TOO_OLD = "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver."
IMPORTS = """
import sys, types
for name in ("_dynamo", "_inductor", "_inductor.config"):
    sys.modules[f"torch.{name}"] = sys.modules[__name__]
_inductor = config = sys.modules[__name__]
set_num_threads = int
def fail(*arguments, **options):
    raise ERROR
"""
STARTS = IMPORTS + "from unittest.mock import Mock\narange = allclose = Mock()\ncompile = fail\n"


@pytest.mark.parametrize(
    ("code", "trouble", "reason"),
    [
        ("raise KeyError('aten')", "broken", "this build cannot be imported: KeyError: 'aten'"),
        ("import os; os.abort()", "broken", "torch crashes on a trivial function: Aborted"),
        (
            STARTS + "ERROR = TypeError('no')",
            "broken",
            "this build cannot compile a trivial function: TypeError",
        ),
        (
            IMPORTS + "del _inductor",
            "blind",
            "compilewatch cannot see",
        ),
        (STARTS + "ERROR = OSError(28, 'No space left on device')", None, "the disk is full"),
        (STARTS + "ERROR = Exception('g++: error: unrecognized command-line option')", None, "this machine"),
        ("import os; os.kill(os.getpid(), 9)", None, "the warm-up stopped: it gave no message"),
    ],
)
def test_whose_fault_a_failed_warm_up_is(tmp_path, code, trouble, reason):
    outcome = outcome_on(tmp_path, environment_with(tmp_path, code))
    assert (outcome.verdict, outcome.trouble, outcome.reason[: len(reason)]) == ("infra", trouble, reason)
    assert bool(outcome.build_error) == (trouble == "broken")


@pytest.mark.parametrize("fault", ["raise TypeError('a hook is wrong')", "os.abort()"])
def test_what_fails_only_under_the_harness_is_not_pytorchs_fault(tmp_path, fault):
    code = f"""import os, sys, unittest.mock
arange = allclose = compile = unittest.mock.MagicMock()
if "compilewatch_harness" in sys.modules:
    {fault}
"""
    outcome = outcome_on(tmp_path, environment_with(tmp_path, code))
    assert (outcome.trouble, outcome.build_error) == ("blind", None)
    assert "only under its harness" in outcome.reason


def test_a_broken_builds_error_is_the_exceptions_signature(tmp_path):
    outcome = outcome_on(tmp_path, environment_with(tmp_path, STARTS + "ERROR = TypeError('no rule 17')"))
    assert outcome.build_error == "TypeError at __init__.py:fail: no rule N"
    assert "Traceback" in outcome.log


@pytest.mark.parametrize(
    ("message", "trouble", "cause"),
    [
        (TOO_OLD, "unsupported", "the NVIDIA driver is too old for this build"),
        ("CUDA error: no kernel image is available", "unsupported", "this build has no code for this GPU"),
        ("CUDA-capable device(s) is/are busy or unavailable", None, "torch could not start the device"),
    ],
)
def test_a_gpu_that_does_not_start(tmp_path, monkeypatch, message, trouble, cause):
    plug_in_gpu(tmp_path, monkeypatch)
    python = environment_with(tmp_path, f"{IMPORTS}ones = fail\nERROR = RuntimeError({message!r})")
    outcome = outcome_on(tmp_path, python, "cuda")
    assert (outcome.verdict, outcome.trouble) == ("infra", trouble)
    assert outcome.reason == f"{cause}: RuntimeError: {message}"


def test_a_broken_wheel_that_is_replaced_under_its_name_is_installed_again(tmp_path):
    stand_in(tmp_path / "wheels", "numpy", "1.0")
    for error in ("KeyError", "IndexError"):
        stand_in(tmp_path / "wheels", code=f"raise {error}")
        [listed] = discover(ChannelSettings(name="own", index=str(tmp_path / "wheels")), None)
        assert outcome_on(tmp_path, listed.spec).reason.startswith(f"this build cannot be imported: {error}")


def test_an_install_that_fails_names_no_address_or_folder(tmp_path):
    wheel = stand_in(tmp_path / "CANARY")
    [listed] = discover(ChannelSettings(name="own", index=str(wheel.parent)), None)
    wheel.write_text("no zip")
    outcome = outcome_on(tmp_path, listed.spec)
    assert (outcome.verdict, wheel.name in outcome.reason) == ("infra", True)
    assert "CANARY" not in outcome.reason + outcome.log
