"""This machine's NVIDIA driver and GPUs, and which builds they can run."""

import hashlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from compilewatch_common.targets import BuildSpec
from compilewatch_common.vocabulary import Device
from compilewatch_worker.system.machine import InfraError, nvidia_smi

_MIB_FOR_A_RUN = 4000
_TRITON_CAPABILITY = 7.0
_CUDA_13_CAPABILITY = 7.5
_BLACKWELL_CAPABILITY, _BLACKWELL_CUDA = 10.0, (12, 8)
_PYPI_VARIANTS = {
    "2.0": "cu117",
    "2.1": "cu121",
    "2.5": "cu124",
    "2.7": "cu126",
    "2.8": "cu128",
    "2.11": "cu130",
    "2.15": "cu132",
}
"""PyPI's wheels do not name their CUDA variant. This gives it, from each of these releases on."""


@dataclass(frozen=True)
class Gpus:
    """What `nvidia-smi` says. A fact that it does not give is no reason to refuse a build."""

    listing: str
    """Each GPU's name, driver version and compute capability, a line each."""
    cuda: tuple[int, int] | None
    """The newest CUDA that the driver serves."""

    def problem(self, cuda: tuple[int, int]) -> str | None:
        """Say why a build for this CUDA version cannot run here, as far as that is known beforehand."""
        if self.cuda and self.cuda[0] < cuda[0]:
            return (
                f"the NVIDIA driver is too old for this build: it serves CUDA up to {_shown(self.cuda)}, "
                f"and the build needs {cuda[0]}"
            )
        capabilities = [float(text) for text in re.findall(r", *(\d+\.\d)$", self.listing, re.MULTILINE)]
        least = _CUDA_13_CAPABILITY if cuda >= (13, 0) else _TRITON_CAPABILITY
        beyond = _BLACKWELL_CAPABILITY if cuda < _BLACKWELL_CUDA else float("inf")
        if capabilities and not any(least <= capability < beyond for capability in capabilities):
            return (
                f"this build has no code for this GPU: it is for CUDA {_shown(cuda)}, which cannot compile "
                f"for compute capability {capabilities[0]}"
            )
        return None


class GpuSupport:
    """Refuses, before any download, the builds of a kind that this driver and GPU cannot run.

    A kind is an index, a CUDA variant and a minor version of torch, so tomorrow's nightly is refused too.
    """

    def __init__(self, folder: Path, build: BuildSpec) -> None:
        self._gpus = _inspect()
        self._variants = {parse_wheel_filename(wheel.filename)[1].local or "" for wheel in build.wheels}
        if self._variants == {""} and build.channel == "release-cuda":
            reached = (v for since, v in _PYPI_VARIANTS.items() if Version(since) <= Version(build.version))
            self._variants = {max(reached, default="")}
        kind = build.index, sorted(self._variants), build.version.split(".")[:2]
        key = repr((kind, self._gpus, os.environ.get("CUDA_VISIBLE_DEVICES")))
        self._refusal = folder / hashlib.sha256(key.encode()).hexdigest()[:16]

    def require_support(self) -> None:
        """Raise if this build is known not to run here."""
        if self._refusal.exists():
            raise InfraError(self._refusal.read_text(), trouble="unsupported")
        versions = [re.match(r"cu(\d+)(\d)\b", variant) for variant in self._variants]
        problems = [each and self._gpus.problem((int(each[1]), int(each[2]))) for each in versions]
        if problems and all(problems):
            raise InfraError(str(problems[0]), trouble="unsupported")

    def remember(self, reason: str) -> None:
        """Refuse builds of this kind until the driver or the GPU changes."""
        self._refusal.parent.mkdir(parents=True, exist_ok=True)
        self._refusal.write_text(reason)


def runs_at_once(jobs: int, device: Device) -> int:
    """Say how many runs, up to `jobs`, may share a device. A GPU in exclusive mode takes only one."""
    if device == "cpu":
        return jobs
    try:
        answer = nvidia_smi("--query-gpu=compute_mode,memory.total", "--format=csv,noheader,nounits").stdout
    except (OSError, subprocess.TimeoutExpired):
        return 1
    sizes = [int(each) // _MIB_FOR_A_RUN for each in re.findall(r", (\d+)$", answer, re.MULTILINE)]
    return 1 if "exclusive" in answer.lower() else max(1, min([jobs, *sizes]))


def _inspect() -> Gpus:
    try:
        listing = nvidia_smi("--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader").stdout
        cuda = re.search(r"CUDA (?:UMD )?Version *: *(\d+)\.(\d+)", nvidia_smi().stdout)
    except subprocess.TimeoutExpired as error:
        raise InfraError("nvidia-smi did not answer") from error
    return Gpus(listing.strip(), (int(cuda[1]), int(cuda[2])) if cuda else None)


def _shown(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))
