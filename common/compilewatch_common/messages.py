"""The base of everything that travels between a server and a worker, and how text is made fit for it."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
_ROOM_FOR_THE_MARK = 40


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


def storable(text: str) -> str:
    """Replace the characters that a database or JSON cannot hold."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def shortened(text: str, limit: int) -> str:
    """Cut the middle out of a text that is longer than `limit`, and say there how much is left out."""
    if len(text) <= limit:
        return text
    each_end = (limit - _ROOM_FOR_THE_MARK) // 2
    return f"{text[:each_end]}\n[{len(text) - 2 * each_end:,} characters left out]\n{text[-each_end:]}"
