"""One rendering of a page for all the clients that are waiting for it."""

from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from anyio import Lock, Semaphore
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from compilewatch_server.web.dependencies import has_credentials
from compilewatch_server.web.middleware.headers import whole_response

_NOT_PAGES = ("/api/", "/static/", "/healthz", "/metrics")
RENDERINGS_AT_ONCE = 2
"""Python runs one thread at a time. More would finish no sooner, and would slow the API and `/healthz`."""


@dataclass
class _Page:
    lock: Lock = field(default_factory=Lock)
    started: int = 0
    """How many renderings have begun."""
    finished: int = 0
    """The number of the one in `response`."""
    response: Response = field(default_factory=Response)
    route: object = None


class SharedPages:
    """Middleware that lets requests for the same page share the next rendering of it.

    This is no cache: a client only gets a rendering that began after its request arrived.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._turns = app, Semaphore(RENDERINGS_AT_ONCE)
        self._wanted: WeakValueDictionary[tuple[str, bytes, bytes], _Page] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or scope["path"].startswith(_NOT_PAGES):
            await self._app(scope, receive, send)
            return
        if has_credentials(Request(scope).headers):
            async with self._turns:
                private = await whole_response(self._app, scope, receive)
            await private(scope, receive, send)
            return
        address = str(Request(scope).base_url), scope["path"].encode(), scope["query_string"]
        page = self._wanted.setdefault(address, _Page())
        too_old = page.started
        async with page.lock:
            if page.finished <= too_old:
                async with self._turns:
                    page.started += 1
                    page.response = await whole_response(self._app, scope, receive)
                page.finished, page.route = page.started, scope.get("route")
            shared, scope["route"] = page.response, page.route
        own = Response(shared.body, shared.status_code)
        own.raw_headers = list(shared.raw_headers)
        await own(scope, receive, send)
