"""Says whose fault a failed warm-up is: this machine's, PyTorch's or the harness's."""

import re
import subprocess
import tempfile
from pathlib import Path

from compilewatch_common.messages import storable
from compilewatch_common.vocabulary import Device, Trouble
from compilewatch_worker.harness.warmup import SAMPLES
from compilewatch_worker.oracle.trace import Raised
from compilewatch_worker.system import confinement
from compilewatch_worker.system.disk import NO_SPACE
from compilewatch_worker.system.machine import InfraError
from compilewatch_worker.system.processes import tethered

_SECONDS = 900
_PROGRAM = """import torch
function, values = lambda x: {sample}, torch.arange(256.0, device="{device}").view(8, 32)
assert torch.allclose(torch.compile(function)(values), function(values), rtol=1e-3, atol=1e-3)
"""
_MACHINE_CAUSES: list[tuple[str, Trouble | None, str]] = [
    ("the disk is full", None, NO_SPACE),
    (
        "the NVIDIA driver is too old for this build",
        "unsupported",
        "driver on your system is too old|driver version is insufficient|"
        "PTX was compiled with an unsupported toolchain|forward compatibility was attempted",
    ),
    (
        "this build has no code for this GPU",
        "unsupported",
        "no kernel image is available|too old to be supported by the triton",
    ),
    (
        "this machine cannot compile",
        None,
        r"InvalidCxxCompiler:|Failed to find C compiler|Python\.h: No such file|Killed signal terminated|"
        r"unrecognized command.line option|internal compiler error|cannot find -l|cannot execute|"
        r"PermissionError:|MemoryError|Cannot allocate memory|out of memory|Too many open files|"
        r"version `\w+_[\d.]+' not found|cannot open shared object file|libcuda\.so cannot found",
    ),
]
_CRASH = re.compile(
    r"^Fatal Python error: (Segmentation fault|Aborted|Floating.point exception)", re.MULTILINE
)


def of_this_machine(log: str) -> InfraError | None:
    """Find a cause in the log that lies with this machine."""
    for cause, trouble, pattern in _MACHINE_CAUSES:
        if lines := [line for line in log.splitlines() if re.search(pattern, line)]:
            return InfraError(f"{cause}: {lines[-1].strip()[:300]}", log, trouble)
    return None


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


def of_the_harness(finding: str, log: str) -> InfraError:
    """Blame the harness for what a warm-up met, since plain Python does not meet it."""
    reason = f"compilewatch cannot see this build: only under its harness does torch fail, with {finding}"
    return InfraError(reason, log, "blind")


def cold_start(step: str | None, raised: Raised | None, output: str) -> InfraError:
    """Explain a warm-up that failed in `step` with `raised`, or that ended without saying why."""
    log = storable(output + (raised.traceback if raised else ""))
    if error := of_this_machine(log):
        return error
    if raised is None:
        if crash := _CRASH.search(log):
            return InfraError(f"torch crashes on a trivial function: {crash[1]}", log, "broken", crash[1])
        last = log.strip().rpartition("\n")[2][:300] or "it gave no message"
        return InfraError(f"the warm-up stopped: {last}", log)
    said = storable(f"{raised.type}: {raised.message.strip()}").partition("\n")[0][:300]
    if step == "device":
        return InfraError(f"torch could not start the device: {said}", log)
    if step == "harness":
        return InfraError(f"compilewatch cannot see this build: its warm-up raised {said}", log, "blind")
    cause = "cannot be imported" if step == "import" else "cannot compile a trivial function"
    return InfraError(f"this build {cause}: {said}", log, "broken", storable(raised.signature))
