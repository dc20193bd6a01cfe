"""Stand-ins for what a worker finds on its machine: an environment with some `torch`, and `nvidia-smi`."""

import contextlib
import os
import venv

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.settings import load_settings
from compilewatch_common.tasks import Judge
from compilewatch_worker.running.worker import Setup, Worker


def environment_with(folder, torch_code):
    """Make a venv whose `torch` is this code, and return its interpreter. It can never give a verdict."""
    venv.create(folder / "venv", symlinks=True)
    packages = next(folder.glob("venv/lib/*/site-packages"))
    (packages / "numpy.py").touch()
    (packages / "torch").mkdir()
    (packages / "torch" / "__init__.py").write_text(torch_code)
    return folder / "venv" / "bin" / "python"


def outcome_on(folder, target, device="cpu", progress=print):
    """Attempt an empty script with a new worker, whose data is under `folder`."""
    task = Judge(bug=Bug(id="bug", script="import torch\n", meta=Metadata()))
    with contextlib.closing(Worker(load_settings(data=folder / "data"))) as worker:
        [(_, outcome)] = worker.attempt_all(Setup(target, device), [task], progress)
    return outcome


def plug_in_gpu(
    folder, monkeypatch, driver="580.65.06", cuda="13.0", capability="9.0", mode="Default", memory=81559
):
    """Put an `nvidia-smi` on the path that answers as NVIDIA's does, and return its file."""
    tool = folder / "tools" / "nvidia-smi"
    tool.parent.mkdir(exist_ok=True)
    tool.write_text(f"""#!/bin/sh
case "$1" in
-L) echo 'GPU 0: NVIDIA Card (UUID: GPU-0)';;
--query-gpu=name,driver_version,compute_cap) echo 'NVIDIA Card, {driver}, {capability}';;
--query-gpu=driver_version) echo {driver};;
--query-gpu=compute_mode,memory.total) echo '{mode}, {memory}';;
*) echo '| NVIDIA-SMI {driver}      Driver Version: {driver}      CUDA Version: {cuda}     |';;
esac
""")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return tool
