"""Each page's data, built once and served both as that page and as a route."""

from fastapi import APIRouter

from compilewatch_server.web.views import (
    answer,
    bisection,
    bug,
    build,
    compare,
    front,
    grid,
    known,
    operations,
    triage,
)

router = APIRouter(prefix="/api/v1", tags=["Dashboard"])
for _module in (front, grid, answer, bug, bisection, build, compare, triage, known, operations):
    router.include_router(_module.router)
