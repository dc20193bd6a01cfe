"""Routes that say how suites' tests stand."""

from fastapi import APIRouter

from compilewatch_server.web.api import PREFIX
from compilewatch_server.web.api.bugs import Svg
from compilewatch_server.web.dependencies import Context, Reader
from compilewatch_server.web.queries.suites import Suite, load_suite
from compilewatch_server.web.rendering import badges

router = APIRouter(prefix=PREFIX, tags=["Suites"])


@router.get("/suites/{suite}")
def get_suite(session: Reader, context: Context, suite: str) -> Suite:
    """Get a suite, with each of its tests, worst first."""
    return load_suite(session, context.settings, suite)


@router.get("/suites/{suite}/badge.svg", response_class=Svg)
def get_suite_badge(session: Reader, context: Context, suite: str) -> Svg:
    """Draw a badge that counts a suite's failing tests, or says whether it is passing."""
    message = badges.of_suite(load_suite(session, context.settings, suite))
    return Svg(badges.svg("torch.compile", message), headers={"Cache-Control": "max-age=300"})
