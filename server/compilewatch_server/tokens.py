"""API tokens. Only a hash is stored; being random, a token needs no slow one."""

import hashlib
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.models import TokenRow


def create(session: Session, name: str) -> str:
    if session.get(TokenRow, name):
        raise CompilewatchError(f"a token named {name} exists already")
    token = f"cw_{secrets.token_urlsafe(32)}"
    session.add(TokenRow(name=name, digest=_digest(token)))
    return token


def revoke(session: Session, name: str) -> None:
    row = session.get(TokenRow, name)
    if row is None:
        raise CompilewatchError(f"there is no token named {name}")
    session.delete(row)


def every(session: Session) -> list[TokenRow]:
    return list(session.scalars(select(TokenRow).order_by(TokenRow.name)))


def is_valid(session: Session, token: str) -> bool:
    return session.scalar(select(TokenRow.name).filter_by(digest=_digest(token))) is not None


def _digest(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()
