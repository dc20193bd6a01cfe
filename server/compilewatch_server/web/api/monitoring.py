"""Routes for monitoring: `/healthz` and `/metrics`."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from sqlalchemy import text

from compilewatch_server.operations.metrics import StateCollector
from compilewatch_server.web.dependencies import Reader

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
def health(session: Reader) -> dict[str, str]:
    session.execute(text("SELECT 1"))
    return {"status": "ok"}


@router.get("/metrics")
def metrics(request: Request) -> Response:
    state = generate_latest(StateCollector(request.app.state.context.database))
    return Response(state + generate_latest(REGISTRY), media_type=CONTENT_TYPE_PLAIN_0_0_4)
