"""Stores the results that workers post, if they were asked for."""

import logging
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import load_only

from compilewatch_common.fleet import Receipt
from compilewatch_common.jobs import Result
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BuildRow, now
from compilewatch_server.db.models.fleet import PendingResultRow, StrikeRow
from compilewatch_server.fleet.pending_results import infra
from compilewatch_server.fleet.validation import checked, result_id
from compilewatch_server.store import ingest

log = logging.getLogger(__name__)


def accept(database: Database, posted: Sequence[Any]) -> Receipt:
    """Store the posted results that were asked for, and say what became of each.

    One that was asked for but cannot be believed is stored as `infra`, and so is tried again.
    """
    ids, checked_results = [result_id(each) for each in posted], [checked(each) for each in posted]
    refused = {n: each for n, each in enumerate(checked_results) if isinstance(each, str)}
    theirs = PendingResultRow.id.in_(ids)
    query = (
        select(PendingResultRow, BuildRow)
        .join(BuildRow)
        .options(load_only(BuildRow.channel, BuildRow.version))
    )
    with database.write() as session:
        asked = {pending.id: (pending, build) for pending, build in session.execute(query.where(theirs))}
        builds = {build.id for _, build in asked.values()}
        moment, stored, results = now(), 0, []
        for n, (key, result) in enumerate(zip(ids, checked_results, strict=True)):
            if key not in asked:
                continue
            pending, build = asked.pop(key)
            if isinstance(result, Result) and _answers(result, pending, build):
                stored += 1
            else:
                problem = refused.setdefault(n, "it is not the result that was asked for")
                log.warning(
                    "%s %s  %s  result refused: %s", build.channel, build.version, pending.bug_id, problem
                )
                result = infra(pending, build, f"the server refused the worker's result: {problem}")
            # Retries are timed from this, so a worker's wrong clock must not move it far.
            finished_at = min(max(result.finished_at, pending.issued_at), moment)
            results.append(result.model_copy(update={"id": key, "finished_at": finished_at}))
        if results:
            ingest.store_results(session, results)
            session.connection().execute(delete(PendingResultRow).where(theirs))
            session.connection().execute(delete(StrikeRow).where(StrikeRow.build_id.in_(builds)))
    return Receipt(stored=stored, ignored=len(ids) - stored - len(refused), refused=refused)


def _answers(result: Result, pending: PendingResultRow, build: BuildRow) -> bool:
    asked = (pending.bug_id, pending.revision, build.channel, build.version, pending.probe)
    is_the_run = asked == (result.bug, result.revision, result.channel, result.build, result.probe)
    return is_the_run and (pending.commit, pending.check_id) == (result.overlay or "", result.check or "")
