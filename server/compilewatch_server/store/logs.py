"""Runs' logs, compressed and stored once each."""

import hashlib
import zlib
from collections.abc import Sequence

from sqlalchemy import insert, update
from sqlalchemy.orm import Session

from compilewatch_server.db.models import LogRow, now

EXPIRED = "This log is older than the retention setting allows, and was deleted.\n"


def store(session: Session, texts: Sequence[str]) -> list[str]:
    """Store logs, and return each one's id."""
    encoded = [text.encode(errors="replace") for text in texts]
    ids = [hashlib.sha256(content).hexdigest()[:32] for content in encoded]
    contents, moment = dict(zip(ids, encoded, strict=True)), now()
    touched = update(LogRow).where(LogRow.id.in_(contents)).values(used_at=moment).returning(LogRow.id)
    new = contents.keys() - set(session.scalars(touched))
    if new:
        rows = [{"id": key, "content": zlib.compress(contents[key]), "used_at": moment} for key in new]
        session.execute(insert(LogRow), rows)
    return ids


def read(session: Session, log_id: str) -> str:
    row = session.get(LogRow, log_id)
    return unpacked(row.content if row else None)


def unpacked(content: bytes | None) -> str:
    return EXPIRED if content is None else zlib.decompress(content).decode()
