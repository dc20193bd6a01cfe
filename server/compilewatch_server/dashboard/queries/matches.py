"""Finds the bugs that have failed as a pasted traceback, warning or run's log does."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import Select, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.signatures import Failure, same_failure, symptom, words
from compilewatch_common.vocabulary import Kind
from compilewatch_server.dashboard.queries.run_logs import RunLog, on_any_device
from compilewatch_server.db.models import BugRow, SummaryRow
from compilewatch_server.store.privacy import viewer_of

REPORTED = BugRow.meta["reported_error"].as_string()
_WARNING = BugRow.meta["reported_warning"].as_string()
_QUOTED = re.compile(r"'(\w+)'")
_words = lru_cache(maxsize=10_000)(words)


class Match(NamedTuple):
    """A bug's failure that resembles a pasted one. The best sorts first."""

    is_other: bool
    is_loose: bool
    distance: float
    failure: Failure


def failing_alike(session: Session, pasted: list[Failure]) -> dict[str, Match]:
    """Find each bug's closest failure to the pasted ones, among those shown or reported."""
    best: dict[str, Match] = {}
    for bug, match in sorted(_matches(session, pasted) if pasted else (), key=lambda each: each[1]):
        best.setdefault(bug, match)
    return best


def warning_alike(session: Session, text: str) -> dict[str, Match]:
    """Find the bugs whose needless warning is in the text."""
    rows = session.execute(_readable(session).add_columns(_WARNING).where(_WARNING.is_not(None)))
    match = Match(False, False, 0, symptom("reported_warning"))
    return {bug: match for bug, warning in rows if warning in text}


def quoted_by(session: Session, log: RunLog) -> set[str]:
    """Find the bugs whose scripts a run's log quotes."""
    if not log.quotes:
        return set()
    has_any = or_(*(BugRow.script.contains(quote, autoescape=True) for quote in log.quotes))
    rows = session.execute(_readable(session).add_columns(BugRow.script).where(has_any))
    return {bug for bug, script in rows if log.is_from(script)}


def ending_alike(session: Session, log: RunLog) -> set[str]:
    """Find the bugs that have had a run with the very reason of a log, on whichever device."""
    rows = session.execute(_readable(session).add_columns(SummaryRow.reasons))
    return {bug for bug, reasons in rows if log.reason in map(on_any_device, reasons)}


def _readable(session: Session) -> Select[str]:
    return (
        select(BugRow.id).join_from(BugRow, SummaryRow).where(BugRow.is_tracked, viewer_of(session).readable)
    )


def _matches(session: Session, pasted: list[Failure]) -> Iterator[tuple[str, Match]]:
    query = _readable(session).add_columns(SummaryRow.failures, SummaryRow.kind, REPORTED)
    for bug, failures, own_kind, report in session.execute(query):
        # A bug for hardware that no worker has is known by its report alone.
        shown: list[tuple[Kind, str, bool]] = list(failures)
        if report and not any(is_reference for _, _, is_reference in shown):
            shown.append((own_kind or "error", report, True))
        for kind, signature, is_reference in shown:
            theirs = Failure(kind, signature)
            for mine in (each for each in pasted if _resembles(each, theirs)):
                a, b = _words(mine.signature), _words(signature)
                yield bug, Match(not is_reference, mine != theirs, len(a ^ b) / max(1, len(a | b)), theirs)


def _resembles(mine: Failure, theirs: Failure) -> bool:
    """Tell whether failures of two scripts are alike. `same_failure` compares one script's, and is looser."""
    if mine.kind != theirs.kind:
        return False
    if not mine.is_exception:
        return same_failure(mine, theirs)
    if not _words(mine.signature) & _words(theirs.signature):
        return False
    names, other_names = (set(_QUOTED.findall(each.signature)) for each in (mine, theirs))
    if names and other_names and not names & other_names:
        return False
    is_cut_short = ".py:" in mine.signature and theirs.signature.startswith(mine.signature)
    return is_cut_short or same_failure(mine, theirs)
