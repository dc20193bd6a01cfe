"""The web application: every router, inside the middleware that they share."""

from functools import cache
from importlib.metadata import version
from importlib.resources import files

from anyio import Semaphore
from fastapi import Depends, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic.alias_generators import to_camel
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware

from compilewatch_common.resources import WEB
from compilewatch_server.app import features
from compilewatch_server.web import fleet, monitoring, openapi, unlock
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import MAX_READERS, PREFIX
from compilewatch_server.web.middleware.admission import Admission, validate_body
from compilewatch_server.web.middleware.headers import Conditional, Policies
from compilewatch_server.web.middleware.metrics import RequestMetrics
from compilewatch_server.web.middleware.problems import install_handlers
from compilewatch_server.web.middleware.sharing import SharedPages
from compilewatch_server.web.middleware.tables import Tables
from compilewatch_server.web.rendering import environment


def create_app(context: WebContext) -> FastAPI:
    """Build the application."""
    app = FastAPI(
        title="compilewatch",
        version=version("compilewatch"),
        description=openapi.DESCRIPTION,
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,  # Both viewers load their code from other hosts.
        redoc_url=None,
        dependencies=[Depends(validate_body)],
        generate_unique_id_function=lambda route: to_camel(route.name),
        middleware=[  # Outermost first.
            Middleware(RequestMetrics),
            Middleware(Policies),
            Middleware(Admission, context),
            Middleware(GZipMiddleware, compresslevel=3),
            Middleware(Conditional),
            Middleware(SharedPages),
            Middleware(Tables, context),
        ],
    )
    app.state.context, app.state.templates, app.state.readers = context, environment, Semaphore(MAX_READERS)
    for router, is_api in features.routers():
        app.include_router(router, include_in_schema=is_api)
    for shell in (fleet, monitoring, unlock):
        app.include_router(shell.router, include_in_schema=False)
    install_handlers(app)
    app.openapi = cache(lambda: openapi.complete(FastAPI.openapi(app)))  # type: ignore[method-assign]

    @app.get("/docs", include_in_schema=False)
    def documentation() -> Response:
        return Response((WEB / "static/docs/index.html").read_bytes(), media_type="text/html")

    @app.get("/static/plotly.min.js", include_in_schema=False)
    def plotly_script() -> Response:
        script = files("plotly") / "package_data" / "plotly.min.js"
        return FileResponse(str(script), headers={"Cache-Control": "max-age=86400"})

    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/static", StaticFiles(directory=WEB / "static"))
    return app
