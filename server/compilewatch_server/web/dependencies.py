"""What a route can ask to be given."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.orm import Session

from compilewatch_server import tokens
from compilewatch_server.service import Service


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


def _session(service: TheService) -> Iterator[Session]:
    with service.database.read() as session:
        yield session


Reader = Annotated[Session, Depends(_session)]


def check_token(service: Service, token: str) -> None:
    with service.database.read() as session:
        if not tokens.is_valid(session, token):
            detail = "this needs a valid token; make one with `compilewatch token create NAME`"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def require_token(
    service: TheService,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> None:
    check_token(service, bearer.credentials if bearer else "")
