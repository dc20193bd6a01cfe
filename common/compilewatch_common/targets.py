"""What tasks are run on: a build, with a commit, a patch or nothing laid over it."""

from typing import Annotated, Literal

from packaging.utils import parse_wheel_filename
from pydantic import ByteSize, Field

from compilewatch_common.messages import Message
from compilewatch_common.vocabulary import Device

# For indexes that give no sizes.
_TYPICAL_CPU_WHEEL = 200 * 10**6
_TYPICAL_CUDA_WHEEL = 800 * 10**6
_CUDA_LIBRARIES = 2200 * 10**6


class Wheel(Message):
    filename: str
    url: str
    sha256: str | None = None
    size: int | None = None


class BuildSpec(Message):
    channel: str
    device: Device
    version: str
    """Without the local part: `2.6.0`, whether the file says `2.6.0+cpu` or not."""
    index: str
    wheels: list[Wheel]
    """One per Python and platform. The worker picks one that it can compile with."""


class CommitOverlay(Message):
    """A commit's versions of some files."""

    type: Literal["commit"] = "commit"
    sha: str
    files: dict[str, str | None]
    """By path from site-packages: the content, zlib-compressed and in base64, or None to remove the file."""

    def __str__(self) -> str:
        return f"at commit {self.sha[:12]}"


class PatchOverlay(Message):
    """A unified diff. It is a stranger's code, so torch is then imported only inside the sandbox."""

    type: Literal["patch"] = "patch"
    text: str

    def __str__(self) -> str:
        return "with the patch"


Overlay = Annotated[CommitOverlay | PatchOverlay, Field(discriminator="type")]


class Target(Message):
    build: BuildSpec
    overlay: Overlay | None = None

    def __str__(self) -> str:
        return f"{self.build.channel} {self.build.version} {self.overlay or ''}".strip()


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
