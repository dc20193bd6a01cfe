"""Puts the routes together, with the headers and error pages that they share."""

from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from importlib.metadata import version
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy import text
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware

from compilewatch_common.errors import CompilewatchError, Conflict, NotFound
from compilewatch_common.resources import WEB
from compilewatch_server.github import GitHubError
from compilewatch_server.service import Service
from compilewatch_server.web import api, pages
from compilewatch_server.web.dependencies import Reader

MAX_BODY_BYTES = 2_000_000

_STATUS_BY_ERROR = {NotFound: 404, Conflict: 409, GitHubError: 502, CompilewatchError: 422}
_HEADERS = {
    # Plotly writes style attributes.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="compilewatch",
        version=version("compilewatch"),
        openapi_url=f"{api.router.prefix}/openapi.json",
        docs_url=None,  # Both viewers load their code from other hosts.
        redoc_url=None,
    )
    app.state.service = service
    app.include_router(api.router)
    app.include_router(pages.router)
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)

    @app.get("/static/plotly.min.js", include_in_schema=False)
    def plotly_script() -> Response:
        script = files("plotly") / "package_data" / "plotly.min.js"
        return FileResponse(str(script), headers={"Cache-Control": "max-age=86400"})

    app.mount("/static", StaticFiles(directory=WEB / "static"))

    @app.get("/healthz", include_in_schema=False)
    def health(session: Reader) -> dict[str, str]:
        session.execute(text("SELECT 1"))
        return {"status": "ok"}

    @app.middleware("http")
    async def add_headers(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        # The middleware within stops a body of undeclared length, but does not answer with a document.
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BODY_BYTES:
            return _problem(request, 413, f"a request's body may be up to {MAX_BODY_BYTES:,} bytes")
        response = await answer(request)
        response.headers.update(_HEADERS)
        if request.method == "POST":
            response.headers["Cache-Control"] = "no-store"  # A form comes back with its token filled in.
        return response

    @app.exception_handler(CompilewatchError)
    def explain(request: Request, error: CompilewatchError) -> Response:
        status = next(code for kind, code in _STATUS_BY_ERROR.items() if isinstance(error, kind))
        return _problem(request, status, str(error))

    @app.exception_handler(HTTPException)
    def refuse(request: Request, error: HTTPException) -> Response:
        return _problem(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    def reject(request: Request, error: RequestValidationError) -> Response:
        causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        return _problem(request, 422, "; ".join(causes))

    @app.exception_handler(Exception)
    def apologise(request: Request, error: Exception) -> Response:
        return _problem(request, 500, "the server's log has the cause")

    return app


def _problem(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    """An RFC 9457 document for the API, and a page for people."""
    title, detail = HTTPStatus(status).phrase, detail.encode(errors="replace").decode()
    if not request.url.path.startswith("/api/"):
        return pages.render(request, "problem", status, title=title, detail=detail)
    document = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    return JSONResponse(document, status, headers, "application/problem+json")
