"""Is this known? The bugs that fail as a pasted traceback does."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.signatures import Failure, same_failure, words
from compilewatch_common.vocabulary import HARNESS_VERSION, Kind
from compilewatch_server.analysis.assessment import History, assess
from compilewatch_server.analysis.points import Attempt
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.db.models import BugRow, BuildRow, RunRow, SummaryRow
from compilewatch_server.store.freshness import load_series
from compilewatch_server.web.queries.answer import Answer, answer
from compilewatch_server.web.queries.tracebacks import pasted_failures

MAX_CHARACTERS = 100_000
_MOST_MATCHES = 10
_MOST_BUILDS = 20
_QUOTED = re.compile(r"'(\w+)'")


class KnownBug(BaseModel):
    bug: str
    title: str
    upstream: str | None
    kind: Kind
    signature: str = Field(description="The bug's failure that matched.")
    exact: bool = Field(description="The signatures are equal, not only alike.")
    is_reference: bool = Field(
        description="False if the repro fails so on some builds, but it is not the bug."
    )
    seen_on: list[str] = Field(description="The newest builds that fail so. Empty if it was only reported.")
    answer: Answer


class Known(BaseModel):
    signatures: list[str] = Field(description="What was read from the text, the last exception first.")
    items: list[KnownBug] = Field(description=f"The {_MOST_MATCHES} best matches.")
    total: int


class _Match(NamedTuple):
    """A bug's failure that resembles a pasted one. The best sorts first."""

    is_other: bool
    is_loose: bool
    distance: float
    bug: str
    failure: Failure


def known(session: Session, text: str) -> Known:
    pasted = pasted_failures(text.encode(errors="replace").decode())
    best: dict[str, _Match] = {}
    for match in sorted(_matches(session, pasted)):
        best.setdefault(match.bug, match)
    shown = list(best.values())[:_MOST_MATCHES]
    rows = {row.id: row for row in session.scalars(select(BugRow).where(BugRow.id.in_(m.bug for m in shown)))}
    found, everything = _histories(session, rows), load_series(session)
    items = [
        KnownBug(
            bug=match.bug,
            title=rows[match.bug].title,
            upstream=rows[match.bug].bug.meta.upstream,
            kind=match.failure.kind,
            signature=match.failure.signature,
            exact=not match.is_loose,
            is_reference=not match.is_other,
            seen_on=_seen_on(found[match.bug], match.failure),
            answer=answer(match.bug, rows[match.bug].bug.meta, found[match.bug], everything),
        )
        for match in shown
    ]
    return Known(signatures=[each.signature for each in pasted], items=items, total=len(best))


def _matches(session: Session, pasted: list[Failure]) -> Iterator[_Match]:
    reported = BugRow.meta["reported_error"].as_string()
    query = select(BugRow.id, SummaryRow.failures, SummaryRow.kind, reported).join_from(BugRow, SummaryRow)
    for bug, failures, own_kind, report in session.execute(query.where(BugRow.in_catalog)):
        # A bug for hardware that no worker has is known by its report alone.
        shown: list[tuple[Kind, str, bool]] = list(failures)
        if report and not any(is_reference for _, _, is_reference in shown):
            shown.append((own_kind or "error", report, True))
        for kind, signature, is_reference in shown:
            # The exception that compiling fails to raise is still one that someone may look up.
            theirs = Failure("error" if kind == "missing_error" else kind, signature)
            for mine in (each for each in pasted if _resembles(each, theirs)):
                a, b = _words(mine.signature), _words(signature)
                distance = len(a ^ b) / max(1, len(a | b))
                yield _Match(not is_reference, mine != theirs, distance, bug, Failure(kind, signature))


def _resembles(mine: Failure, theirs: Failure) -> bool:
    """Tell whether failures of two scripts are alike. `same_failure` compares one script's, and is looser."""
    if mine.kind != "error" or theirs.kind != "error":
        return same_failure(mine, theirs)
    if not _words(mine.signature) & _words(theirs.signature):
        return False
    names, other_names = (set(_QUOTED.findall(each.signature)) for each in (mine, theirs))
    if names and other_names and not names & other_names:
        return False
    is_cut_short = ".py:" in mine.signature and theirs.signature.startswith(mine.signature)
    return is_cut_short or same_failure(mine, theirs)


_words = lru_cache(maxsize=10_000)(words)


def _histories(session: Session, bugs: dict[str, BugRow]) -> dict[str, dict[str, History]]:
    """Assess the bugs' histories from one query, by bug and then by channel."""
    fields = (getattr(RunRow, name) for name in Attempt._fields)
    query = select(RunRow.bug_id, BuildRow.channel, BuildRow.version, *fields).join_from(RunRow, BuildRow)
    query = query.join(BugRow, (BugRow.id == RunRow.bug_id) & (BugRow.revision == RunRow.revision))
    query = query.where(RunRow.bug_id.in_(bugs), RunRow.harness_version == HARNESS_VERSION)
    runs: dict[str, dict[str, dict[str, list[Attempt]]]] = {bug: defaultdict(dict) for bug in bugs}
    for bug, channel, build, *rest in session.connection().execute(
        query.order_by(RunRow.finished_at, RunRow.id)
    ):
        runs[bug][channel].setdefault(build, []).append(Attempt._make(rest))
    return {bug: assess(runs[bug], row.bug.meta) for bug, row in bugs.items()}


def _seen_on(found: dict[str, History], failure: Failure) -> list[str]:
    points = (point for history in found.values() for point in history.points if point.failures)
    builds = {point.build for point in points if point.shown.failure == failure}
    return sorted(builds, key=version_key)[-_MOST_BUILDS:]
