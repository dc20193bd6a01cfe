"""Checks and stores the results that workers post. They run strangers' code, so nothing is taken on trust."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from sqlalchemy import delete, select
from sqlalchemy.orm import load_only

from compilewatch_common.fleet import MAX_CHARACTERS, Receipt
from compilewatch_common.jobs import Result
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server import ingest
from compilewatch_server.database import Database
from compilewatch_server.fleet.tickets import infra
from compilewatch_server.models import BuildRow, now
from compilewatch_server.models.fleet import StrikeRow, TicketRow

log = logging.getLogger(__name__)

_MAX_ENVIRONMENT_CHARACTERS = 50_000
_MAX_COUNT = 2**31 - 1
_MAX_TIMING = 2**53
_SURROGATE = re.compile("[\ud800-\udfff]")


def accept(database: Database, posted: Sequence[Any]) -> Receipt:
    """A result that was asked for but cannot be believed is stored as `infra`, and so is tried again."""
    checked = [_checked(each) for each in posted]
    ids = [_id(each) for each in posted]
    refused = {n: each for n, each in enumerate(checked) if isinstance(each, str)}
    query = select(TicketRow, BuildRow).join(BuildRow).options(load_only(BuildRow.channel, BuildRow.version))
    with database.write() as session:
        asked = {t.id: (t, build) for t, build in session.execute(query.where(TicketRow.id.in_(ids)))}
        moment, results, builds, stored = now(), [], set(), 0
        for n, (key, result) in enumerate(zip(ids, checked, strict=True)):
            if key not in asked:
                continue
            ticket, build = asked.pop(key)
            if isinstance(result, Result) and _answers(result, ticket, build):
                stored += 1
            else:
                problem = refused.setdefault(n, "it is not the result that was asked for")
                log.warning(
                    "%s %s  %s  result refused: %s", build.channel, build.version, ticket.bug_id, problem
                )
                result = infra(ticket, build, f"the server refused the worker's result: {problem}")
            # Retries are timed from this, so a worker's wrong clock must not move it far.
            finished_at = min(max(result.finished_at, ticket.issued_at), moment)
            results.append(result.model_copy(update={"id": key, "finished_at": finished_at}))
            builds.add(build.id)
        if results:
            ingest.store_results(session, results)
            quietly = {"synchronize_session": False}
            session.execute(delete(TicketRow).where(TicketRow.id.in_(ids)), execution_options=quietly)
            session.execute(
                delete(StrikeRow).where(StrikeRow.build_id.in_(builds)), execution_options=quietly
            )
    return Receipt(stored=stored, ignored=len(posted) - stored - len(refused), refused=refused)


def _id(posted: Any) -> str:
    key = posted.get("id") if isinstance(posted, dict) else None
    return key if isinstance(key, str) and re.fullmatch(r"[0-9a-f]{32}", key) else ""


def _checked(posted: Any) -> Result | str:
    """The result, or what is wrong with it."""
    try:
        result = Result.model_validate(posted)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{first['loc'][0] if first['loc'] else 'result'}: {first['type'].replace('_', ' ')}"
    return "it has no id" if not _id(posted) else _fault(result) or result


def _fault(result: Result) -> str | None:
    environment = result.environment
    facts = [value for _, value in environment if isinstance(value, str)]
    facts += [*environment.packages, *environment.packages.values(), *environment.sandbox_gaps]
    texts = {name: getattr(result, name) or "" for name in MAX_CHARACTERS} | {"environment": " ".join(facts)}
    for name, text in texts.items():
        if len(text) > (limit := MAX_CHARACTERS.get(name, _MAX_ENVIRONMENT_CHARACTERS)):
            return f"{name}: longer than {limit:,} characters"
        if "\0" in text or (not text.isascii() and _SURROGATE.search(text)):
            return f"{name}: it holds a NUL or half a surrogate pair"
    if result.verdict == "flaky":
        return "verdict: one attempt cannot be flaky"
    is_failure = result.verdict == "fail"
    if (result.kind is not None, result.signature is not None) != (is_failure, is_failure):
        return "kind and signature: a failure has both, and nothing else has either"
    if result.layer and not is_failure:
        return "layer: only a failure has one"
    if not all(0 <= (count or 0) <= _MAX_COUNT for count in (result.graphs, result.graph_breaks)):
        return "graphs or graph_breaks: out of range"
    if not all(0 <= (value or 0) <= _MAX_TIMING for _, value in result.timings):
        return "timings: out of range"
    if not re.fullmatch(r"\w{0,64}", environment.commit or "", re.ASCII):
        return "environment: its commit is no commit"
    if result.harness_version != HARNESS_VERSION:
        return f"harness_version: the server's is {HARNESS_VERSION}"
    return None


def _answers(result: Result, ticket: TicketRow, build: BuildRow) -> bool:
    asked = (
        ticket.bug_id,
        ticket.revision,
        build.channel,
        build.version,
        ticket.commit or None,
        ticket.probe,
    )
    return asked == (result.bug, result.revision, result.channel, result.build, result.overlay, result.probe)
