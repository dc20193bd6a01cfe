"""What is known of a torch wheel before it is downloaded: where it runs, and roughly its size."""

from packaging.utils import parse_wheel_filename
from pydantic import ByteSize

from compilewatch_common.targets import Wheel

# For indexes that give no sizes.
_TYPICAL_CPU_WHEEL = 200 * 10**6
_TYPICAL_CUDA_WHEEL = 800 * 10**6
_CUDA_LIBRARIES = 2200 * 10**6


def download_size(wheel: Wheel) -> int:
    """Estimate a download, with the NVIDIA libraries that a CUDA build cannot be imported without."""
    is_cpu = _is_cpu_only(wheel)
    own = wheel.size or (_TYPICAL_CPU_WHEEL if is_cpu else _TYPICAL_CUDA_WHEEL)
    return own if is_cpu else own + _CUDA_LIBRARIES


def installed_size(wheel: Wheel) -> int:
    """Estimate an install with its warm cache. CUDA's libraries hardly compress, and the rest does."""
    return download_size(wheel) * (5 if _is_cpu_only(wheel) else 2)


def runs_on(wheel: Wheel, machine: str) -> bool:
    """Say whether a wheel is for Linux on an architecture such as `x86_64`."""
    platforms = (tag.platform for tag in parse_wheel_filename(wheel.filename)[3])
    return any(each == "any" or ("linux" in each and each.endswith(f"_{machine}")) for each in platforms)


def shown_size(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")


def _is_cpu_only(wheel: Wheel) -> bool:
    local = parse_wheel_filename(wheel.filename)[1].local
    return (
        local.startswith("cpu") if local else (wheel.size or _TYPICAL_CUDA_WHEEL) < 1.5 * _TYPICAL_CPU_WHEEL
    )
