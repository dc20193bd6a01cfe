"""Routes that look for bugs which fail as a pasted traceback does."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from compilewatch_server.dashboard.queries.known import MAX_CHARACTERS, Known, known
from compilewatch_server.web.dependencies import PREFIX, Reader

router = APIRouter(prefix=PREFIX, tags=["Dashboard"])
_EXAMPLE = "AssertionError: unexpected group: ((8, 7, 9), ()) != (56, 9), ()"


class Paste(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(max_length=MAX_CHARACTERS, examples=[_EXAMPLE])


@router.get("/known")
def get_known(session: Reader, text: Annotated[str, Query(max_length=4000, examples=[_EXAMPLE])]) -> Known:
    """Find the bugs that fail with this message. For a whole traceback, use POST."""
    return known(session, text)


@router.post("/known")
def post_known(session: Reader, paste: Paste) -> Known:
    """Find the bugs that fail as this traceback does. It needs no token, and the text is not kept."""
    return known(session, paste.text)
