"""API tokens. Only a hash is stored; being random, a token needs no slow one."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.scopes import USUAL_SCOPES, read_scopes
from compilewatch_server.db.models import TokenRow

_MAX_NAME = 100


class Grant(NamedTuple):
    name: str
    scopes: frozenset[str]
    """Its scopes, with those that `operator` implies."""


def create(session: Session, name: str, scopes: Iterable[str] = USUAL_SCOPES) -> str:
    """Store a new token and return it. It cannot be read back later."""
    wanted = read_scopes(scopes)
    if _row(session, name):
        raise CompilewatchError(f"a token named {name} exists already")
    token = f"cw_{secrets.token_urlsafe(32)}"
    session.add(TokenRow(name=name, digest=_digest(token), scopes=" ".join(wanted)))
    return token


def revoke(session: Session, name: str) -> None:
    session.delete(_existing(session, name))
    session.flush()


def named(session: Session, name: str) -> Grant:
    """Look up what the token of that name may do."""
    return _grant(_existing(session, name))


def every(session: Session) -> list[TokenRow]:
    return list(session.scalars(select(TokenRow).order_by(TokenRow.name)))


def grant(session: Session, token: str) -> Grant | None:
    """Look up what a token may do. Return None if it was never made, or was revoked."""
    row = session.scalar(select(TokenRow).filter_by(digest=_digest(token)))
    return _grant(row) if row else None


def reading_key(token: str) -> str:
    """Derive from a token the key that a browser keeps. It reads private suites, and can do nothing else."""
    return _reading_key(_digest(token))


def is_reading_key(session: Session, key: str) -> bool:
    """Say whether a key comes from a token that is still valid."""
    valid = map(_reading_key, session.scalars(select(TokenRow.digest)))
    return any(hmac.compare_digest(each.encode(), key.encode(errors="replace")) for each in valid)


def _reading_key(digest: str) -> str:
    return hmac.new(digest.encode(), b"reading", "sha256").hexdigest()


def _grant(row: TokenRow) -> Grant:
    scopes = frozenset(row.scopes.split())
    return Grant(row.name, scopes.union(USUAL_SCOPES) if "operator" in scopes else scopes)


def _existing(session: Session, name: str) -> TokenRow:
    if row := _row(session, name):
        return row
    raise CompilewatchError(f"there is no token named {name}")


def _row(session: Session, name: str) -> TokenRow | None:
    if not (name.strip() and name.isprintable() and len(name) <= _MAX_NAME):
        raise CompilewatchError(f"a token's name is 1 to {_MAX_NAME} printable characters")
    return session.get(TokenRow, name)


def _digest(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()
