"""The route that gives a bug's variants."""

from fastapi import APIRouter

from compilewatch_common.errors import NotFound
from compilewatch_server.store import references
from compilewatch_server.variants.queries import load_variants
from compilewatch_server.variants.schemas import Variants
from compilewatch_server.web.dependencies import PREFIX, Reader

router = APIRouter(prefix=PREFIX, tags=["Bugs"])


@router.get("/bugs/{bug_id}/variants", responses={401: {}})
def get_variants(session: Reader, bug_id: str) -> Variants:
    """Get what `vary` found for a fixed bug: how each of its repro's neighbours fared."""
    row = references.get_bug(session, bug_id)
    if variants := load_variants(session, row.id):
        return variants
    raise NotFound(f"{row.id} has not been varied")
