"""Reads the runs that count."""

from collections import defaultdict
from operator import itemgetter
from types import GenericAlias
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.bulk import read_rows
from compilewatch_server.history.assessment import History, assess
from compilewatch_server.history.points import Attempt
from compilewatch_server.models import BuildRow, RunRow

_ATTEMPTS = select(
    BuildRow.channel, BuildRow.version, *(getattr(RunRow, name) for name in Attempt._fields)
).join_from(RunRow, BuildRow)
_ROW: Any = GenericAlias(tuple, (str, str, *Attempt.__annotations__.values()))
_ROWS = TypeAdapter(list[_ROW])
_BY_TIME = itemgetter(2 + Attempt._fields.index("finished_at"), 2 + Attempt._fields.index("id"))


def histories(session: Session, bug_id: str, revision: str, meta: Metadata) -> dict[str, History]:
    """By channel."""
    query = _ATTEMPTS.where(
        RunRow.bug_id == bug_id, RunRow.revision == revision, RunRow.harness_version == HARNESS_VERSION
    )
    runs: dict[str, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(read_rows(session, query, _ROWS), key=_BY_TIME):
        runs[row[0]][row[1]].append(Attempt._make(row[2:]))
    return assess(runs, meta)
