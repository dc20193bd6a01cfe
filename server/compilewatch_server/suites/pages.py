"""The list of suites, and each suite's page."""

from fastapi import APIRouter, Request, Response

from compilewatch_server.suites.queries import badge_text, load_suite, suite_names
from compilewatch_server.suites.schemas import STATES
from compilewatch_server.web.dependencies import Context, Reader, Site
from compilewatch_server.web.rendering import render

router = APIRouter()


@router.get("/suites")
def suites_page(request: Request, session: Reader, context: Context) -> Response:
    found = [load_suite(session, context.settings, name) for name in suite_names(session, context.settings)]
    return render(request, "suites", suites=found, states=STATES)


@router.get("/suites/{name}")
def suite_page(request: Request, session: Reader, context: Context, site: Site, name: str) -> Response:
    suite = load_suite(session, context.settings, name)
    return render(request, "suite", suite=suite, badge=badge_text(suite).text, states=STATES, site=site)
