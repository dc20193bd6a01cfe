"""Routes for monitoring: `/healthz` and `/metrics`."""

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from sqlalchemy import text

from compilewatch_server.operations.metrics import StateCollector
from compilewatch_server.web.dependencies import Context

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
async def health(context: Context) -> dict[str, str]:
    """Check the database. This takes no turn among the readers and none of their threads."""

    def ask() -> None:
        with context.database.read() as session:
            session.execute(text("SELECT 1"))

    if context.database.is_held_up:
        raise HTTPException(503, "another process holds the database's write lock, so nothing can be stored")
    await to_thread.run_sync(ask, limiter=CapacityLimiter(1))
    return {"status": "ok"}


@router.get("/metrics")
def metrics(request: Request) -> Response:
    state = generate_latest(StateCollector(request.app.state.context.database))
    return Response(state + generate_latest(REGISTRY), media_type=CONTENT_TYPE_PLAIN_0_0_4)
