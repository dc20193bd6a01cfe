"""What a run may see and use, and the watch that holds it to that."""

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import Device
from compilewatch_worker.system import readable
from compilewatch_worker.system.load import Load, OwnTime
from compilewatch_worker.system.machine import InfraError, Machine
from compilewatch_worker.system.processes import group_members

THREADS = 4
"""Of torch's, on every machine. Inductor generates other kernels for one thread than for several."""
MAX_PROCESSES = 64
MAX_OUTPUT_BYTES = 16 * 10**6
MAX_FILE_BYTES = 10**9
MAX_SCRATCH_BYTES = 2 * 10**9
LANDLOCK_ABI = 9
"""The newest version of Landlock that the sandbox uses."""

_SYSTEM = (
    "/usr/share /usr/local/share /bin /sbin /lib /lib32 /lib64 /proc /sys /dev/urandom /dev/random "
    "/etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/localtime /etc/nsswitch.conf "
    "/etc/os-release /etc/passwd /etc/group /etc/hosts /etc/ssl/openssl.cnf"
)
_SEARCH_PATHS = (
    "LD_LIBRARY_PATH CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH CUDA_HOME CUDA_PATH TRITON_PTXAS_PATH "
    "TRITON_PTXAS_BLACKWELL_PATH TRITON_LIBCUDA_PATH TRITON_LIBDEVICE_PATH"
).split()
_WSL_GPU = Path("/dev/dxg")
_INHERITED = ("CXX", "CC", *_SEARCH_PATHS, "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "OPENBLAS_CORETYPE")


def base_variables(python: Path, device: Device) -> dict[str, str]:
    """Build a run's whole environment. Nothing else of ours, tokens least of all, is passed on."""
    variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return variables | {
        # Old builds test the CPU by running whatever `python` is on the path.
        "PATH": f"{python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "USER": "compilewatch",
        "LANG": "C.UTF-8",
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        "PYTHONNOUSERSITE": "1",
        "PYTHONBREAKPOINT": "0",
        "OMP_NUM_THREADS": str(THREADS),
        "OMP_WAIT_POLICY": "PASSIVE",  # A thread that spins takes a core from the others.
        "OPENBLAS_NUM_THREADS": "1",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        **({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}),
    }


def folder_variables(folder: Path) -> dict[str, str]:
    cache = folder / "torchinductor_compilewatch"
    return {
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "TORCHINDUCTOR_CACHE_DIR": str(cache),
        "TRITON_CACHE_DIR": str(cache / "triton"),
        # NVIDIA's driver finds no MPS daemon here, and then uses the GPU directly.
        "CUDA_MPS_PIPE_DIRECTORY": str(folder / "nvidia-mps"),
    }


def sandbox_policy(
    settings: Settings,
    machine: Machine,
    device: Device,
    read: Sequence[Path],
    scratch: Path,
    browse: Sequence[Path] = (),
) -> dict[str, Any]:
    """Describe a run's sandbox. In the folders of `browse`, it may list names even of what it cannot read."""
    searched = (entry for name in _SEARCH_PATHS for entry in os.environ.get(name, "").split(os.pathsep))
    places = (*filter(os.path.isabs, searched), *(_nvcc() if device == "cuda" else ()))
    toolchain = _toolchain(machine.compiler_path, places, settings.own_paths)
    write = [scratch, Path("/dev/null"), Path("/dev/zero")]
    limits = {"RLIMIT_CORE": 0, "RLIMIT_FSIZE": MAX_FILE_BYTES}
    if device == "cuda":
        # The driver names its threads through /proc, and reserves address space far beyond real memory.
        write += [Path("/proc"), *Path("/dev").glob("nvidia*"), _WSL_GPU]
    else:
        limits["RLIMIT_DATA"] = 2 * settings.memory_limit
    return {
        "read": [*_SYSTEM.split(), *map(str, (*toolchain, *read))],
        "browse": [str(path) for path in browse if not Path.home().is_relative_to(path)],
        "write": [str(path) for path in write],
        "hidden": [str(path) for path in (*settings.own_paths, Path.home())],
        "scratch": str(scratch),
        "landlock_abi": LANDLOCK_ABI,
        "rlimits": limits,
        "gpu": device == "cuda",
        "required": settings.sandbox == "required",
    }


def sandbox_refusal(gaps: Sequence[str]) -> InfraError:
    """Say why a stranger's code is not run on this machine."""
    reason = (
        f"the sandbox cannot start here ({'; '.join(gaps)}), so this code is not run. "
        'To run it unconfined, set `sandbox = "optional"`'
    )
    return InfraError(reason, trouble="sandbox")


def _nvcc() -> list[str]:
    """Find the `nvcc` on the path, which torch runs on each compilation, and the toolkit around it."""
    if not (found := shutil.which("nvcc")):
        return []
    home = Path(found).resolve().parents[1]
    is_toolkit = (home / "include" / "cuda.h").exists()
    return [found, *map(str, readable.installation(home) if is_toolkit else ())]


@cache
def _toolchain(compiler: Path, searched: tuple[str, ...], closed: tuple[Path, ...]) -> list[Path]:
    """List the system's programs and libraries, the compiler's own, and those that variables point to."""
    prefixes = dict.fromkeys((Path("/usr"), Path("/usr/local"), compiler.resolve().parents[1]))
    found = [compiler, *(part for prefix in prefixes for part in readable.installation(prefix))]
    for folder in map(Path, searched):
        is_covered = readable.is_within(folder.resolve(), map(Path.resolve, found))
        found += [folder] if is_covered or folder.is_file() else readable.open_parts(folder, closed)
    return found


@dataclass
class Watch:
    """Checks a run against the limits that the kernel cannot set for a process group, or for root."""

    leader: int
    log: Path
    scratch: Path
    seconds: float
    memory: int
    load: Load = field(default_factory=Load)
    """This is filled in as the run goes on."""
    tend: Callable[["Watch"], None] = lambda _: None
    """What else is done at each check."""
    clock: OwnTime = field(default_factory=OwnTime)
    bystanders: frozenset[int] = frozenset()
    """Members of the group that were there before the run, and whose time is not the run's."""

    def exceeded(self) -> str | None:
        self.tend(self)
        members = group_members(self.leader)
        seconds, resident = self.clock.seconds(set(members) - self.bystanders), _memory(members, exact=False)
        load, free = self.load, psutil.virtual_memory().available
        load.waiting_share, load.memory_limit = 1 - seconds / self.clock.elapsed, self.memory
        load.least_free, load.least_room = min(load.least_free, free), min(load.least_room, free + resident)
        if seconds > self.seconds:
            return "time"
        if self.log.stat().st_size > MAX_OUTPUT_BYTES:
            return "output"
        if len(members) > MAX_PROCESSES:
            return "process"
        # Resident sizes count shared pages once per process; the exact figure is slow to get.
        if resident > self.memory and _memory(members, exact=True) > self.memory:
            return "memory"
        return "disk" if self._scratch_bytes() > MAX_SCRATCH_BYTES else None

    def _scratch_bytes(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.scratch):
            for name in names:
                with contextlib.suppress(OSError):
                    total += Path(folder, name).lstat().st_blocks * 512
        return total


def _memory(pids: list[int], exact: bool) -> int:
    total = 0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            total += process.memory_full_info().pss if exact else process.memory_info().rss
    return total
