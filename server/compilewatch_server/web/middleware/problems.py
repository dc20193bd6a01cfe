"""Error handlers: an RFC 9457 document for the API, and a page for people."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from psycopg.errors import ProgramLimitExceeded
from sqlalchemy import exc
from starlette.exceptions import HTTPException

from compilewatch_common.errors import CompilewatchError, Conflict, LimitReached, NotFound, Withheld
from compilewatch_server.github.errors import GitHubError
from compilewatch_server.web.rendering import render
from compilewatch_server.web.schemas import Problem

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
REFUSALS = (
    CompilewatchError,
    HTTPException,
    RequestValidationError,
    OverflowError,
    exc.DataError,
    *UNAVAILABLE,
)

_STATUS_BY_ERROR = {NotFound: 404, Conflict: 409, GitHubError: 502, CompilewatchError: 422}
_MAX_CAUSES = 20
_MAX_DETAIL = 2000


class Refusal(NamedTuple):
    status: int
    message: str
    headers: Mapping[str, str] | None = None

    def __str__(self) -> str:
        return self.message[:_MAX_DETAIL]


def refusal_of(error: Exception) -> Refusal:
    """Say what went wrong, and with which status."""
    if isinstance(error, LimitReached):
        return Refusal(429, str(error), {"Retry-After": str(int(error.wait.total_seconds()) + 1)})
    if isinstance(error, Withheld):
        return Refusal(401, str(error), {"WWW-Authenticate": "Bearer"})
    if isinstance(error, CompilewatchError):
        status = next(code for kind, code in _STATUS_BY_ERROR.items() if isinstance(error, kind))
        return Refusal(status, str(error))
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        causes = (
            f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:_MAX_CAUSES]
        )
        return Refusal(422, "; ".join(causes))
    cause = getattr(error, "orig", error)
    if isinstance(error, OverflowError | exc.DataError) or isinstance(cause, ProgramLimitExceeded):
        log.warning("Refused a value out of range: %s", cause)
        return Refusal(422, "a number, time or text in the request is out of range")
    if isinstance(error, UNAVAILABLE):
        log.warning("The database is unavailable: %s", cause)
        return Refusal(503, "the database is unavailable; try again shortly", {"Retry-After": "5"})
    return Refusal(500, "the server's log has the cause")


def explain(request: Request, error: Exception) -> Response:
    """Turn an exception into the answer that says what went wrong."""
    status, detail, headers = refusal_of(error)
    if status == 405:
        headers = {"Allow": _allowed(request)}
    title, detail = HTTPStatus(status).phrase, detail[:_MAX_DETAIL].encode(errors="replace").decode()
    if request.scope["path"].startswith(("/api/", "/healthz")):
        document = Problem(title=title, status=status, detail=detail)
        return Response(document.model_dump_json(), status, headers, MEDIA_TYPE)
    page = render(request, "problem", status, title=title, detail=detail, address=None)
    page.headers.update(headers or {})
    return page


def _allowed(request: Request) -> str:
    """List the methods of every route with this path. Starlette names only the first route's."""
    routes = iter_route_contexts(request.app.routes)
    same = (route for route in routes if route.path == getattr(request.scope.get("route"), "path", None))
    methods = {method for route in same for method in route.methods or ()} or {"GET"}
    return ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))


def install_handlers(app: FastAPI) -> None:
    for kind in (*REFUSALS, Exception):
        app.add_exception_handler(kind, explain)
