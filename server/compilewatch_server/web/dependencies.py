"""The parameters and dependencies that routes declare."""

import contextlib
import hmac
from collections.abc import AsyncIterator, Callable
from functools import cache
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Annotated

from anyio import CancelScope, to_thread
from fastapi import Depends, HTTPException, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from sqlalchemy.orm import Session
from starlette.datastructures import Headers

from compilewatch_common.scopes import Scope
from compilewatch_common.versions import VERSION_FORMS
from compilewatch_server.store import tokens
from compilewatch_server.store.privacy import Viewer, read_as
from compilewatch_server.web.context import WebContext

PREFIX = "/api/v1"
READING_COOKIE = "compilewatch_reader"
"""Holds the key with which a browser may read private suites."""
MAX_ID = 2**31 - 1
MAX_READERS = 12
"""Further requests wait. Otherwise a crowd takes every thread to await connections that others still hold."""
RowId = Annotated[int, Path(ge=1, le=MAX_ID)]
"""A number in a path, no larger than a column can hold."""
Name = Annotated[str, Query(max_length=100)]
TYPED_VERSION = Query(max_length=100, description=f"As people type it: {VERSION_FORMS}.")


async def _context(request: Request) -> WebContext:
    context: WebContext = request.app.state.context
    return context


Context = Annotated[WebContext, Depends(_context)]


def has_credentials(headers: Headers) -> bool:
    """Say whether a request may get more than a stranger does, so that its answer is for no one else."""
    return "authorization" in headers or READING_COOKIE in headers.get("cookie", "")


def reading(request: Request) -> Session:
    """Open a session whose queries withhold private suites, unless the request shows a token or its key."""
    context: WebContext = request.app.state.context
    scheme, token = get_authorization_scheme_param(request.headers.get("authorization"))
    key, is_trusted = request.cookies.get(READING_COOKIE), False
    if token or key:
        with context.database.read() as session:
            has_token = scheme.lower() == "bearer" and tokens.grant(session, token)
            is_trusted = bool(has_token or (key and tokens.is_reading_key(session, key)))
    return read_as(context.database.read(), Viewer.of(context.settings, is_trusted))


async def _session(request: Request) -> AsyncIterator[Session]:
    async with request.app.state.readers:
        asks = has_credentials(request.headers)  # Checking them waits for the database.
        session = await to_thread.run_sync(reading, request) if asks else reading(request)
        try:
            yield session
        finally:
            with CancelScope(shield=True):
                await to_thread.run_sync(session.close)


Reader = Annotated[Session, Depends(_session, scope="function")]
"""One snapshot. It is closed before the answer is sent, so a slow client holds no connection."""

_bearer = HTTPBearer(auto_error=False, description="From `compilewatch token create NAME`.")


async def _token(bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> str:
    return bearer.credentials if bearer else ""


BearerToken = Annotated[str, Depends(_token)]
"""Unchecked, and empty if none was sent."""


def validate_token(context: WebContext, token: str, scope: Scope | None = "bugs") -> str:
    """Check that a token is valid and has the scope, if one is named. Return the token's name."""
    with context.database.read() as session:
        grant = tokens.grant(session, token)
    if grant is None:
        detail = "this needs a valid token; make one with `compilewatch token create NAME`"
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    if scope and scope not in grant.scopes:
        detail = f"this token lacks the scope `{scope}`; `compilewatch token create` takes `--scope {scope}`"
        challenge = f'Bearer error="insufficient_scope", scope="{scope}"'
        raise HTTPException(403, detail, {"WWW-Authenticate": challenge})
    return grant.name


def owner_for(context: WebContext, token: str, scope: Scope) -> str | None:
    """Check a token, and return the name whose things it may manage. None, for an operator, is everyone's."""
    name = validate_token(context, token, scope)
    with context.database.read() as session:
        return None if "operator" in tokens.named(session, name).scopes else name


def validate_worker(context: Context, token: BearerToken) -> None:
    """Check that the request carries a worker's token or the fleet's shared secret."""
    shared = context.settings.fleet.token
    if not (shared and hmac.compare_digest(token.encode(), shared.get_secret_value().encode())):
        validate_token(context, token, "worker")


@cache
def require(scope: Scope) -> Callable[[WebContext, str], str]:
    """Make a dependency that demands a token with the scope, and gives its name."""

    def token_name(context: Context, token: BearerToken) -> str:
        return validate_token(context, token, scope)

    return token_name


def site_of(request: Request, context: Context) -> str:
    return (context.settings.public_url or str(request.base_url)).rstrip("/")


Site = Annotated[str, Depends(site_of)]


def client_of(request: Request) -> str:
    """Name the request's client, for rate limits. One IPv6 subscriber has a whole /64."""
    host = request.client.host if request.client else ""
    with contextlib.suppress(ValueError):
        if isinstance(address := ip_address(host), IPv6Address):
            return str(address.ipv4_mapped or ip_network((int(address), 64), strict=False))
    return host
