"""This machine's compiler and hardware, and what it must have before any work starts."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.outcomes import Environment
from compilewatch_common.vocabulary import Trouble

_AVX512 = {"avx512f", "avx512dq", "avx512vl", "avx512bw"}
_DRIVER_SECONDS = 30


class InfraError(CompilewatchError):
    """No verdict can be had, for a cause that says nothing about any bug."""

    def __init__(
        self, reason: str, log: str = "", trouble: Trouble | None = None, build_error: str | None = None
    ) -> None:
        super().__init__(reason)
        self.log, self.trouble, self.build_error = log, trouble, build_error


@dataclass(frozen=True)
class Machine:
    compiler_path: Path
    compiler: str
    cpu: str
    vector_isa: str
    vector_bits: int
    """The vector width that Inductor should find, or 0 where we do not know."""

    def environment(self, **of_the_build: Any) -> Environment:
        return Environment(compiler=self.compiler, cpu=self.cpu, vector_isa=self.vector_isa, **of_the_build)


def inspect_machine() -> Machine:
    """Describe the compiler and the CPU. Raise, naming the remedy, if torch.compile cannot work here."""
    if sys.platform != "linux":
        raise CompilewatchError("running repros needs Linux; on Windows use WSL 2, on macOS a Linux VM")
    name = os.environ.get("CXX", "g++")
    path = shutil.which(name)
    version = (
        subprocess.run([path, "--version"], capture_output=True, text=True, check=False) if path else None
    )
    if path is None or version is None or version.returncode:
        raise CompilewatchError(
            f"torch.compile needs a C++ compiler, and `{name}` was not found or does not run. Install one "
            "(`apt install g++` or `dnf install gcc-c++`), or name yours in the CXX variable."
        )
    cpuinfo = dict(re.findall(r"^([\w ]+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = set(cpuinfo.get("flags", "").split())
    isa, bits = ("avx512", 512) if flags >= _AVX512 else ("avx2", 256) if "avx2" in flags else ("", 0)
    return Machine(
        compiler_path=Path(path),
        compiler=version.stdout.partition("\n")[0],
        cpu=cpuinfo.get("model name", platform.machine()),
        vector_isa=isa or platform.machine(),
        vector_bits=bits,
    )


def nvidia_smi(*arguments: str) -> "subprocess.CompletedProcess[str]":
    command = ["nvidia-smi", *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=_DRIVER_SECONDS, check=False
    )


def has_gpu() -> bool:
    return gpu_problem() is None


def gpu_problem() -> str | None:
    """Say why this machine has no working NVIDIA GPU, or return None if it has one."""
    if not shutil.which("nvidia-smi"):
        return "nvidia-smi was not found: there is no NVIDIA driver, or this container was given no GPU"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    try:
        done = nvidia_smi("-L")
    except subprocess.TimeoutExpired:
        return f"nvidia-smi did not answer in {_DRIVER_SECONDS} s"
    except OSError as error:
        return f"nvidia-smi does not run: {error.strerror}"
    if re.search(r"^GPU \d+:", done.stdout, re.MULTILINE):
        return None
    complaint = " ".join((done.stdout + done.stderr).split())
    return f"nvidia-smi lists no GPU: {complaint[:300] or f'it exited with {done.returncode}'}"
