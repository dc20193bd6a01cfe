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
from sqlalchemy.orm import Session

from compilewatch_server.analysis.versions import VERSION_FORMS
from compilewatch_server.store import tokens
from compilewatch_server.store.tokens import Scope
from compilewatch_server.web.context import WebContext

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


async def _session(request: Request, context: Context) -> AsyncIterator[Session]:
    async with request.app.state.readers:
        session = context.database.read()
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


def check_token(context: WebContext, token: str, scope: Scope = "bugs") -> str:
    """Check that a token is valid and has the scope, and return its name."""
    with context.database.read() as session:
        grant = tokens.grant(session, token)
    if grant is None:
        detail = "this needs a valid token; make one with `compilewatch token create NAME`"
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    if scope not in grant.scopes:
        detail = f"this token lacks the scope `{scope}`; `compilewatch token create` takes `--scope {scope}`"
        challenge = f'Bearer error="insufficient_scope", scope="{scope}"'
        raise HTTPException(403, detail, {"WWW-Authenticate": challenge})
    return grant.name


def check_worker(context: Context, token: BearerToken) -> None:
    """Check that the request carries a worker's token or the fleet's shared secret."""
    shared = context.settings.fleet.token
    if not (shared and hmac.compare_digest(token.encode(), shared.get_secret_value().encode())):
        check_token(context, token, "worker")


@cache
def require(scope: Scope) -> Callable[[WebContext, str], str]:
    """Make a dependency that demands a token with the scope, and gives its name."""

    def token_name(context: Context, token: BearerToken) -> str:
        return check_token(context, token, scope)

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
