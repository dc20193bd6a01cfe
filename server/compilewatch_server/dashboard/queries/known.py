"""Is this known? The bugs that match a pasted traceback, script or issue."""

import re
import textwrap
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from compilewatch_common.operators import operators_in
from compilewatch_common.references import LONGEST_REFERENCE, parse_issue
from compilewatch_common.signatures import Failure, same_failure, words
from compilewatch_common.similarity import Traits, likely_duplicates
from compilewatch_common.vocabulary import Kind
from compilewatch_server.analysis.answer import Answer
from compilewatch_server.dashboard.queries.bugs import NamedBug
from compilewatch_server.dashboard.queries.tracebacks import is_too_general, lacks_torch, pasted_failures
from compilewatch_server.db.models import BugRow, SummaryRow
from compilewatch_server.store.explanations import known_traits
from compilewatch_server.store.outlines import load_answers
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.store.references import find_bugs

MAX_CHARACTERS = 100_000
_MOST_MATCHES = 10
_NO_TORCH = "No frame of this traceback is in torch, and nothing in it names the compiler."
_TOO_GENERAL = "Any Python program can raise this. Paste the whole traceback, which says where it was raised."
_REPORTED = BugRow.meta["reported_error"].as_string()
_FENCE = re.compile(r"^\s*```.*$", re.MULTILINE)
_QUOTED = re.compile(r"'(\w+)'")


class KnownBug(NamedBug):
    upstream: str | None
    kind: Kind
    signature: str = Field(description="The bug's failure that matched.")
    exact: bool = Field(description="The signatures are equal, not only alike. Never true of a crash.")
    signal_only: bool = Field(description="A crash that matched by its signal, as unrelated crashes do too.")
    is_reference: bool = Field(
        description="False if the repro fails so on some builds, but it is not the bug."
    )
    seen_on: list[str] = Field(description="The newest builds that fail so. Empty if it was only reported.")
    answer: Answer
    reason: str | None = Field(description="For a pasted script, what it has in common with the bug.")


class Known(BaseModel):
    signatures: list[str] = Field(description="What was read from the text, the last exception first.")
    items: list[KnownBug] = Field(description=f"The {_MOST_MATCHES} best matches.")
    total: int
    note: str | None = Field(description="Why the text could match no bug, whatever the catalog holds.")
    named: bool = Field(description="The text is a bug's id or an issue, and `items` are the bugs it names.")
    operators: list[str] = Field([], description="If the text is a script, those that it was compared by.")


class _Match(NamedTuple):
    """A bug's failure that resembles a pasted one. The best sorts first."""

    is_other: bool
    is_loose: bool
    distance: float
    bug: str
    failure: Failure
    is_named: bool = False
    reason: str | None = None


def known(session: Session, text: str) -> Known:
    """Find the bugs that the text names, or else those that fail as it does."""
    text = text.encode(errors="replace").decode()
    if len(text) <= LONGEST_REFERENCE and ((bugs := find_bugs(session, text)) or parse_issue(text)):
        items = _items(session, _own_failures(session, bugs[:_MOST_MATCHES]))
        return Known(signatures=[], items=items, total=len(bugs), note=None, named=True)
    if operators := operators_in(textwrap.dedent(_FENCE.sub("", text))):
        return _like_script(session, operators)
    read = pasted_failures(text)
    pasted = [each for each in read if not is_too_general(each, text)]
    note = None if pasted else _TOO_GENERAL if read else _NO_TORCH if lacks_torch(text) else None
    best: dict[str, _Match] = {}
    for match in sorted(_matches(session, pasted)):
        best.setdefault(match.bug, match)
    items = _items(session, list(best.values())[:_MOST_MATCHES])
    signatures = [each.signature for each in read]
    return Known(signatures=signatures, items=items, total=len(best), note=note, named=False)


def _like_script(session: Session, operators: frozenset[str]) -> Known:
    """Find the bugs that have a script's telling operators. The script is not run."""
    found = likely_duplicates(Traits(operators), known_traits(session))
    own = {match.bug: match for match in _own_failures(session, [each.bug for each in found])}
    items = _items(session, [own[each.bug]._replace(is_loose=True, reason=each.reason) for each in found])
    return Known(
        signatures=[], items=items, total=len(items), note=None, named=False, operators=sorted(operators)
    )


def _items(session: Session, shown: list[_Match]) -> list[KnownBug]:
    rows = {row.id: row for row in session.scalars(select(BugRow).where(BugRow.id.in_(m.bug for m in shown)))}
    answers = load_answers(session, rows.values())
    builds = select(SummaryRow.bug_id, SummaryRow.seen_on).where(SummaryRow.bug_id.in_(rows))
    seen_on = dict(session.execute(builds).all())
    return [
        KnownBug(
            bug=match.bug,
            title=rows[match.bug].title,
            upstream=rows[match.bug].bug.meta.upstream,
            kind=match.failure.kind,
            signature=match.failure.signature,
            exact=not match.is_loose and match.failure.kind != "crash",
            signal_only=match.failure.kind == "crash" and not match.is_named,
            is_reference=not match.is_other,
            seen_on=seen_on[match.bug].get(" ".join(match.failure), []),
            answer=answers[match.bug],
            reason=match.reason,
        )
        for match in shown
    ]


def _own_failures(session: Session, bugs: list[str]) -> list[_Match]:
    """Describe bugs that were asked for by name, each by the failure that it shows or was reported with."""
    signature = func.coalesce(case((viewer_of(session).readable, SummaryRow.signature)), _REPORTED, "")
    query = select(BugRow.id, SummaryRow.kind, signature).join_from(BugRow, SummaryRow)
    return [
        _Match(False, True, 0, bug, Failure(kind or "error", text), is_named=True)
        for bug, kind, text in session.execute(query.where(BugRow.id.in_(bugs)).order_by(BugRow.id))
    ]


def _matches(session: Session, pasted: list[Failure]) -> Iterator[_Match]:
    query = select(BugRow.id, SummaryRow.failures, SummaryRow.kind, _REPORTED).join_from(BugRow, SummaryRow)
    for bug, failures, own_kind, report in session.execute(
        query.where(BugRow.is_tracked, viewer_of(session).readable)
    ):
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
