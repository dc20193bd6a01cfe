"""The torch that these tests judge on: the host's own under `tests/gpu/run`, and otherwise a stand-in."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest
from uv import find_uv_bin

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.settings import load_settings
from compilewatch_common.tasks import Judge
from compilewatch_worker.running.worker import Setup, Worker
from tests.support.environments import plug_in_gpu
from tests.support.wheels import real_torch_wheel

STAND_IN = Path(__file__).with_name("stand_in")
TRITON = "triton==3.7.1"


class Host:
    """A worker with the GPU's torch."""

    def __init__(self, worker, python, is_real):
        self.worker, self.setup, self.is_real = worker, Setup(python, "cuda"), is_real
        self.started = time.monotonic()

    def results(self, tasks):
        return self.worker.attempt_all(self.setup, tasks, lambda _: None)

    def attempt(self, *tasks):
        found = {task.id: result for task, result in self.results(tasks)}
        return [found[task.id] for task in tasks]

    def judge(self, script, meta=None, **options):
        return self.attempt(Judge(bug=self.bug(script, meta), **options))[0]

    @staticmethod
    def bug(script, meta=None):
        return Bug(id="script", script=script, meta=Metadata(**meta or {}))


def stand_in_python(folder):
    """Make an environment whose torch takes the CPU for a GPU. Under `run`, it has the host's packages."""
    venv.create(folder, symlinks=True)
    python, packages = folder / "bin" / "python", next(folder.glob("lib/*/site-packages"))
    lines = ["import gpu_stand_in"]
    if "GPU_TESTS" in os.environ:
        lines += [entry for entry in sys.path if entry.endswith("-packages")]
    else:
        wanted = [real_torch_wheel(), "numpy", "setuptools", TRITON]
        install = [find_uv_bin(), "pip", "install", "--quiet", "--python", python, *wanted]
        subprocess.run(install, check=True)
    (packages / "gpu_stand_in.pth").write_text("\n".join(lines) + "\n")
    shutil.copy(STAND_IN / "gpu_stand_in.py", packages)
    build = ["g++", "-shared", "-fPIC", STAND_IN / "device.cpp", "-o", packages / "device.so"]
    subprocess.run(build, check=True)
    return python


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder, is_real = tmp_path_factory.mktemp("gpu"), os.environ.get("GPU_TESTS") == "real"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_DEVICE_ORDER", os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID"))
        if not is_real:
            plug_in_gpu(folder, patch)
        python = Path(sys.executable) if is_real else stand_in_python(folder / "stand-in")
        settings = load_settings(data=folder / "data", channel=[])
        with contextlib.closing(Worker(settings)) as worker:
            yield Host(worker, python, is_real)
