"""Headers that answers share: the content security policy, CORS and ETags."""

import hashlib

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from compilewatch_server.web.dependencies import has_credentials

CONTENT_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'"
)
"""What a page may load. Plotly and Swagger UI write style attributes."""
_SECURITY = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # The links in alerts carry secrets.
}
_READABLE_ELSEWHERE = ("/api/", "/feed.atom")


class Policies:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._shared = CORSMiddleware(
            app,
            allow_origins=["*"],
            allow_methods=["GET", "HEAD"],
            allow_headers=["If-None-Match"],
            expose_headers=["ETag", "Link", "Retry-After"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_read = scope["method"] in ("GET", "HEAD", "OPTIONS")

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY)
                if not is_read:
                    headers["Cache-Control"] = "no-store"  # A form comes back with its token filled in.
            await send(message)

        app = self._shared if is_read and scope["path"].startswith(_READABLE_ELSEWHERE) else self._app
        await app(scope, receive, with_headers)


class Conditional:
    """Middleware that tags a read's answer with its hash, and answers HEAD and `If-None-Match`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Static files come with tags of their own.
        if scope.get("method") not in ("GET", "HEAD") or scope["path"].startswith("/static/"):
            await self._app(scope, receive, send)
            return
        as_get = scope if scope["method"] == "GET" else {**scope, "method": "GET"}
        response, asked = await whole_response(self._app, as_get, receive), Headers(scope=scope)
        if response.status_code == 200:
            digest = hashlib.sha256(response.body).hexdigest()[:32]
            # Weak, since it stands for the compressed form too.
            tag = response.headers.setdefault("ETag", f'W/"{digest}"').removeprefix("W/")
            response.headers.setdefault("Cache-Control", "no-store" if has_credentials(asked) else "no-cache")
            held = ",".join(asked.getlist("if-none-match")).split(",")
            if any(each.strip().removeprefix("W/") in (tag, "*") for each in held):
                kept = {name: response.headers[name] for name in ("ETag", "Cache-Control")}
                response = Response(status_code=304, headers=kept)
        await response(scope, receive, send)


async def whole_response(app: ASGIApp, scope: Scope, receive: Receive) -> Response:
    messages: list[Message] = []

    async def keep(message: Message) -> None:
        messages.append(message)

    await app(scope, receive, keep)
    response = Response(b"".join(each.get("body", b"") for each in messages), messages[0]["status"])
    response.raw_headers = list(messages[0]["headers"])
    return response
