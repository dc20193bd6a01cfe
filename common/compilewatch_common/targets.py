"""What tasks are run on: a build, with a commit, a patch or nothing laid over it."""

from typing import Annotated, Literal

from pydantic import Field

from compilewatch_common.messages import Message
from compilewatch_common.vocabulary import Device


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
