"""The toolkit that is made of NVIDIA's wheels, from folders laid out as theirs are."""

import subprocess

import pytest

from compilewatch_worker.builds.cuda_toolkit import assemble, requirement


@pytest.mark.parametrize(
    ("installed", "wanted"),
    [
        ({"nvidia-cuda-runtime": "13.0.96"}, "cuda-toolkit[nvcc,cccl]==13.0.*"),
        ({"nvidia-cuda-runtime-cu12": "12.8.90"}, "cuda-toolkit[nvcc,cccl]==12.8.*"),
        ({"torch": "2.1.2+cu121"}, None),
    ],
)
def test_the_wheels_are_those_of_the_builds_own_cuda(installed, wanted):
    assert requirement(installed) == wanted


def test_a_compiler_finds_the_headers_the_runtime_and_the_driver_in_it(tmp_path, monkeypatch):
    files = {
        "venv/nvidia/cuda_runtime/include/cuda.h": '#include "crt/host_config.h"',
        "layer/nvidia/cuda_nvcc/include/crt/host_config.h": "int cuInit();",
        "venv/nvidia/cuda_runtime/lib/libcudart.so.12": "",
        "driver/libcuda.so.1": "int cuInit() { return 0; }",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if ".so" in name:
            subprocess.run(
                ["g++", "-shared", "-xc++", "-", "-o", tmp_path / name], input=text.encode(), check=True
            )
        else:
            (tmp_path / name).write_text(text)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    assemble([tmp_path / "venv", tmp_path / "layer"], tmp_path / "toolkit")
    build = "g++ -xc++ - -Itoolkit/include -Ltoolkit/lib -lcuda -lcudart".split()
    program = "#include <cuda.h>\nint main() { return cuInit(); }"
    assert subprocess.run(build, input=program.encode(), cwd=tmp_path, check=False).returncode == 0
