"""Reads the runs that count."""

import zlib
from collections import defaultdict
from operator import itemgetter
from types import GenericAlias
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.bulk import read_json
from compilewatch_server.history.assessment import History, assess
from compilewatch_server.history.points import Attempt
from compilewatch_server.models import BugRow, BuildRow, RunRow
from compilewatch_server.models.packs import PackRow

_ATTEMPTS = select(
    BuildRow.channel, BuildRow.version, *(getattr(RunRow, name) for name in Attempt._fields)
).join_from(RunRow, BuildRow)
_ROW: Any = GenericAlias(tuple, (str, str, *Attempt.__annotations__.values()))
_ROWS = TypeAdapter(list[_ROW])
_BY_TIME = itemgetter(2 + Attempt._fields.index("finished_at"), 2 + Attempt._fields.index("id"))


def histories(session: Session, bug_id: str, revision: str, meta: Metadata) -> dict[str, History]:
    """By channel. They come from the bug's pack, unless something has been stored since it was made."""
    current = select(PackRow.content).filter_by(bug_id=bug_id, key=_key(revision))
    content = session.scalar(current.join(BugRow).where(PackRow.news == BugRow.news))
    return _assessed(zlib.decompress(content) if content else _runs(session, bug_id, revision), meta)


def pack_runs(session: Session, bug: BugRow) -> PackRow:
    content = zlib.compress(_runs(session, bug.id, bug.revision), level=1)
    return PackRow(bug_id=bug.id, news=bug.news, key=_key(bug.revision), content=content)


def unpack(pack: PackRow, meta: Metadata) -> dict[str, History]:
    return _assessed(zlib.decompress(pack.content), meta)


def store_pack(session: Session, pack: PackRow) -> None:
    session.execute(delete(PackRow).filter_by(bug_id=pack.bug_id))
    session.add(pack)


def _key(revision: str) -> str:
    return " ".join((revision, str(HARNESS_VERSION), *Attempt._fields))


def _runs(session: Session, bug_id: str, revision: str) -> bytes:
    query = _ATTEMPTS.where(
        RunRow.bug_id == bug_id, RunRow.revision == revision, RunRow.harness_version == HARNESS_VERSION
    )
    return read_json(session, query).encode()


def _assessed(rows: bytes, meta: Metadata) -> dict[str, History]:
    runs: dict[str, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(_ROWS.validate_json(rows), key=_BY_TIME):
        runs[row[0]][row[1]].append(Attempt._make(row[2:]))
    return assess(runs, meta)
