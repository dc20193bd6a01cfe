"""Routes that say how suites' tests stand."""

from fastapi import APIRouter

from compilewatch_server.suites.queries import badge_text, load_suite
from compilewatch_server.suites.schemas import Suite
from compilewatch_server.web.badges import Svg, badge
from compilewatch_server.web.dependencies import PREFIX, Context, Reader

router = APIRouter(prefix=PREFIX, tags=["Suites"])


@router.get("/suites/{suite}")
def get_suite(session: Reader, context: Context, suite: str) -> Suite:
    """Get a suite, with each of its tests, worst first."""
    return load_suite(session, context.settings, suite)


@router.get("/suites/{suite}/badge.svg", response_class=Svg)
def get_suite_badge(session: Reader, context: Context, suite: str) -> Svg:
    """Draw a badge that counts a suite's failing tests, or says whether it is passing."""
    return badge("torch.compile", badge_text(load_suite(session, context.settings, suite)))
