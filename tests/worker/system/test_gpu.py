import pytest

from compilewatch_worker.system.confinement import base_variables, sandbox_policy
from compilewatch_worker.system.machine import gpu_problem, has_gpu, inspect_machine

LISTING = "echo 'GPU 0: NVIDIA L4 (UUID: GPU-1)'"


@pytest.mark.parametrize(
    ("script", "visible", "problem"),
    [
        (LISTING, "0", None),
        (LISTING, "", "hides every GPU"),
        (None, "0", "was not found"),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "0", "mismatch"),
        ("echo 'Unable to determine the device handle for GPU 0000:01:00.0'; exit 15", "0", "Unable"),
        ("exit 9", "0", "exited with 9"),
    ],
)
def test_the_reason_for_having_no_gpu(tmp_path, monkeypatch, script, visible, problem):
    if script:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert has_gpu() if problem is None else problem in gpu_problem()


def test_tritons_own_tools_are_passed_on_and_can_be_read(tmp_path, monkeypatch, plain_settings):
    ptxas = tmp_path / "opt" / "ptxas"
    ptxas.parent.mkdir()
    ptxas.touch()
    given = {"TRITON_PTXAS_BLACKWELL_PATH": str(ptxas), "TRITON_LIBCUDA_PATH": str(tmp_path / "driver")}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    policy = sandbox_policy(plain_settings, inspect_machine(), "cuda", [], tmp_path / "scratch")
    assert given.items() <= base_variables(ptxas, "cuda").items()
    assert str(ptxas) in policy["read"]
