"""What a request must satisfy before any route sees it."""

import contextlib
import time
from datetime import timedelta
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security.utils import get_authorization_scheme_param
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from compilewatch_common.errors import CompilewatchError, LimitReached
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import client_of, validate_worker
from compilewatch_server.web.middleware.problems import UNAVAILABLE, explain

WORKERS_PREFIX = "/api/v1/fleet/"
MAX_WORKER_BODY = 64_000_000
FORM_ALLOWANCE = 8
"""A page's form is read up to so many times `max_body`, so that its refusal can give back what was typed."""

_UNCOUNTED = ("/static/", "/healthz", "/metrics")
# The API takes its token in a header, and a mail provider's one-click unsubscribe comes from its own site.
_OPEN_TO_OTHER_SITES = ("/api/", "/unsubscribe/")
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")


class Admission:
    """Middleware that limits the rate and the body's size, and refuses forms from other sites."""

    def __init__(self, app: ASGIApp, context: WebContext) -> None:
        self._app, self._context = app, context
        self._rate = RateLimitItemPerMinute(context.settings.api.requests_per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            request = Request(scope)
            try:
                app = RequestBodyLimitMiddleware(app, await self._admit(request))
            except (HTTPException, CompilewatchError, *UNAVAILABLE) as error:
                app = explain(request, error)
        await app(scope, receive, send)

    async def _admit(self, request: Request) -> int:
        """Refuse the request, or return how large its body may be."""
        path, most = request.scope["path"], int(self._context.settings.api.max_body)
        if path.startswith(WORKERS_PREFIX) and await run_in_threadpool(self._is_worker, request):
            most = max(most, MAX_WORKER_BODY)
        elif self._rate.amount and not path.startswith(_UNCOUNTED):
            self._count(client_of(request))
        # The library stops a body of undeclared length. For a declared one it would not give a document.
        is_a_pages_form = _is_form(request) and not path.startswith("/api/")
        if is_a_pages_form and most < _length(request) <= FORM_ALLOWANCE * most:
            most *= FORM_ALLOWANCE  # `validate_body` refuses it, once its fields are read.
        _validate_length(request, most)
        is_write = request.method not in ("GET", "HEAD", "OPTIONS")
        if is_write and not path.startswith(_OPEN_TO_OTHER_SITES) and self._is_cross_site(request):
            raise HTTPException(403, "this form was sent from another site")
        _validate_text([path, request.query_params.multi_items()])
        return most

    def _is_worker(self, request: Request) -> bool:
        _, token = get_authorization_scheme_param(request.headers.get("authorization"))
        try:
            validate_worker(self._context, token)
        except HTTPException:
            return False
        return True

    def _count(self, client: str) -> None:
        """Count a request in memory. An allowance would make every read wait for its turn to write."""
        if not self._limiter.hit(self._rate, client):
            wait = self._limiter.get_window_stats(self._rate, client).reset_time - time.time()
            rule = f"a client may make {self._rate.amount:,} requests a minute"
            raise LimitReached(rule, timedelta(seconds=wait))

    def _is_cross_site(self, request: Request) -> bool:
        """Tell whether a browser sent this from another site. Only secure origins get Sec-Fetch-Site."""
        if site := request.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        origin = request.headers.get("origin")
        ours = (request.headers.get("host"), urlsplit(self._context.settings.site).netloc)
        return origin is not None and origin.partition("://")[2] not in ours


async def validate_body(request: Request) -> None:
    """Refuse a body that is too long or has unstorable text. As a dependency, it sees it as parsed."""
    if request.method == "GET" or request.scope["path"].startswith(WORKERS_PREFIX):
        return
    _validate_length(request, request.app.state.context.settings.api.max_body)
    if _is_form(request):
        _validate_text((await request.form()).multi_items())
    else:
        # A route that wants JSON has refused a malformed body already.
        with contextlib.suppress(ValueError, RecursionError, ClientDisconnect):
            _validate_text(await request.json())


def _is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() in _FORMS


def _length(request: Request) -> int:
    declared = request.headers.get("content-length", "")
    return int(declared) if declared.isdecimal() else 0


def _validate_length(request: Request, most: int) -> None:
    if _length(request) > most:
        detail = f"what was sent comes to {_length(request):,} bytes, and may be up to {int(most):,} bytes"
        raise HTTPException(413, detail)


def _validate_text(value: object) -> None:
    """Refuse NUL, which PostgreSQL cannot store, and lone surrogates, which UTF-8 cannot."""
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text) if "\0" in text or text.encode(errors="replace").decode() != text:
                raise CompilewatchError("text in a request may hold no NUL character and no lone surrogate")
            case dict(mapping):
                waiting += mapping.items()
            case list(items) | tuple(items):
                waiting += items
