"""Tries a build under plain Python, to tell a fault of PyTorch's from one of the harness's."""

import subprocess
import tempfile
from pathlib import Path

from compilewatch_common.vocabulary import Device
from compilewatch_worker.harness.warmup import SAMPLES
from compilewatch_worker.system import confinement
from compilewatch_worker.system.processes import tethered

_SECONDS = 900
_PROGRAM = """import torch
function, values = lambda x: {sample}, torch.arange(256.0, device="{device}").view(8, 32)
assert torch.allclose(torch.compile(function)(values), function(values), rtol=1e-3, atol=1e-3)
"""


def compiles_without_harness(python: Path, device: Device, variables: dict[str, str], parent: Path) -> bool:
    """Say whether the warm-up's first sample compiles rightly in a new interpreter with none of our hooks."""
    command = [python, "-s", "-c", _PROGRAM.format(sample=SAMPLES[0], device=device)]
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        own = confinement.base_variables(python, device) | confinement.folder_variables(Path(folder))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with tethered(command, env=own | variables, cwd=folder, **pipes) as process:
            try:
                return process.wait(_SECONDS) == 0
            except subprocess.TimeoutExpired:
                return False
