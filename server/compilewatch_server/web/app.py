"""Puts the routes together, inside the middleware that they share."""

from functools import cache
from importlib.metadata import version
from importlib.resources import files

from anyio import Semaphore
from fastapi import Depends, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic.alias_generators import to_camel
from sqlalchemy import text
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware

from compilewatch_common.resources import WEB
from compilewatch_server.web import api, feeds, fleet, metrics, openapi, pages, problems, subscriptions, views
from compilewatch_server.web.admission import Admission, check_body
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import MAX_READERS, Reader
from compilewatch_server.web.headers import Conditional, Policies
from compilewatch_server.web.tables import Tables


def create_app(context: WebContext) -> FastAPI:
    app = FastAPI(
        title="compilewatch",
        version=version("compilewatch"),
        description=openapi.DESCRIPTION,
        openapi_url=f"{api.router.prefix}/openapi.json",
        docs_url=None,  # Both viewers load their code from other hosts.
        redoc_url=None,
        dependencies=[Depends(check_body)],
        generate_unique_id_function=lambda route: to_camel(route.name),
        middleware=[  # Outermost first.
            Middleware(metrics.RequestMetrics),
            Middleware(Policies),
            Middleware(Admission, context),
            Middleware(GZipMiddleware, compresslevel=3),
            Middleware(Conditional),
            Middleware(Tables, context),
        ],
    )
    app.state.context, app.state.readers = context, Semaphore(MAX_READERS)
    for module in (api, views, subscriptions, feeds, fleet, metrics, pages):
        app.include_router(module.router)
    problems.install(app)
    app.openapi = cache(lambda: openapi.complete(FastAPI.openapi(app)))  # type: ignore[method-assign]

    @app.get("/healthz", include_in_schema=False)
    def health(session: Reader) -> dict[str, str]:
        session.execute(text("SELECT 1"))
        return {"status": "ok"}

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
