"""Reads the runs that count."""

import zlib
from collections import defaultdict
from operator import itemgetter
from types import GenericAlias
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, case, delete, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.analysis.assessment import assess
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Attempt
from compilewatch_server.db.bulk import read_json
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    CommitRunRow,
    EnvironmentRow,
    RunCacheRow,
    RunRow,
)

IS_BLIND = RunRow.finished_at < BuildRow.blind_until
"""Whether a run was made while its build was blind. It needs the builds joined."""
_IF_BLIND = dict.fromkeys(("kind", "signature", "layer", "way")) | {
    "verdict": "infra",
    "trouble": "blind",
    "reason": "most bugs stopped compiling on this build",
}


def attempt_column(table: type[RunRow | CommitRunRow], name: str) -> ColumnElement[Any]:
    """Select a column of an attempt, or the fact of that name from its environment."""
    if hasattr(table, name):
        column: ColumnElement[Any] = getattr(table, name)
        return column
    fact = select(EnvironmentRow.facts[name].as_string()).where(EnvironmentRow.id == table.environment_id)
    return fact.correlate(table).scalar_subquery()


def as_counted(name: str) -> ColumnElement[Any]:
    """Select a column of the runs as it counts: on a build found blind afterwards, a run is `infra`."""
    column = attempt_column(RunRow, name)
    return case((IS_BLIND, _IF_BLIND[name]), else_=column) if name in _IF_BLIND else column


_ATTEMPTS = select(BuildRow.channel, BuildRow.version, *map(as_counted, Attempt._fields)).join_from(
    RunRow, BuildRow
)
_ROW: Any = GenericAlias(tuple, (str, str, *Attempt.__annotations__.values()))
_ROWS = TypeAdapter(list[_ROW])
_BY_TIME = itemgetter(2 + Attempt._fields.index("finished_at"), 2 + Attempt._fields.index("id"))


def histories(session: Session, bug_id: str, revision: str, meta: Metadata) -> dict[str, History]:
    """Read a bug's history by channel, from its cache unless something has been stored since."""
    current = select(RunCacheRow.content).filter_by(bug_id=bug_id, key=_key(revision))
    content = session.scalar(current.join(BugRow).where(RunCacheRow.input_version == BugRow.input_version))
    return _assessed(session, zlib.decompress(content) if content else _runs(session, bug_id, revision), meta)


def cache_runs(session: Session, bug: BugRow) -> tuple[RunCacheRow, dict[str, History]]:
    """Read a bug's runs, and return a new cache row for them with their histories."""
    runs = _runs(session, bug.id, bug.revision)
    content = zlib.compress(runs, level=1)
    row = RunCacheRow(bug_id=bug.id, input_version=bug.input_version, key=_key(bug.revision), content=content)
    return row, _assessed(session, runs, bug.bug.meta)


def store_cache(session: Session, cache: RunCacheRow) -> None:
    session.execute(delete(RunCacheRow).filter_by(bug_id=cache.bug_id))
    session.add(cache)


def _key(revision: str) -> str:
    return " ".join((revision, str(HARNESS_VERSION), *Attempt._fields))


def _runs(session: Session, bug_id: str, revision: str) -> bytes:
    query = _ATTEMPTS.where(
        RunRow.bug_id == bug_id, RunRow.revision == revision, RunRow.harness_version <= HARNESS_VERSION
    )
    return read_json(session, query).encode()


def _assessed(session: Session, rows: bytes, meta: Metadata) -> dict[str, History]:
    runs: dict[str, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(_ROWS.validate_json(rows), key=_BY_TIME):
        runs[row[0]][row[1]].append(Attempt._make(row[2:]))
    unreported = select(ChannelRow.name).where(ChannelRow.device.not_in(meta.devices))
    return assess(runs, meta, session.scalars(unreported).all())
