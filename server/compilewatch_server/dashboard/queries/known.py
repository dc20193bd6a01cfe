"""Is this known? The bugs that match a pasted traceback, log, script or issue."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field
from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from compilewatch_common.references import LONGEST_REFERENCE, parse_issue
from compilewatch_common.signatures import Failure
from compilewatch_common.similarity import Likeness, Traits, likely_duplicates
from compilewatch_common.vocabulary import Kind
from compilewatch_server.analysis.answer import Answer
from compilewatch_server.catalog.importer import MAX_PASTED_CODE, Paste, read_paste
from compilewatch_server.dashboard.queries import matches, tracebacks
from compilewatch_server.dashboard.queries.bugs import NamedBug
from compilewatch_server.dashboard.queries.matches import Match
from compilewatch_server.dashboard.queries.run_logs import read_run_log
from compilewatch_server.db.models import BugRow, SummaryRow
from compilewatch_server.store.explanations import known_traits
from compilewatch_server.store.outlines import load_answers
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.store.references import find_bugs

MAX_CHARACTERS = 100_000
_MOST_MATCHES = 10
_NO_COMPILER = (
    "No frame of this traceback is in the compiler, and its exception does not name it. "
    "If compiled code gave a wrong result, paste the script."
)
_NO_TORCH = "This code does not use torch."
_TOO_LONG = f"Code of over {MAX_PASTED_CODE:,} characters is not compared. Paste a smaller script."
_TOO_GENERAL = "Any Python program can raise this. Paste the whole traceback, which says where it was raised."


class KnownBug(NamedBug):
    upstream: str | None
    kind: Kind
    signature: str = Field(description="The bug's failure that matched.")
    exact: bool = Field(description="The signatures are equal, not only alike. Never true of a crash.")
    signal_only: bool = Field(description="A crash that matched by its signal, as unrelated crashes do too.")
    weak: bool = Field(
        description="It matched only by a signal, a budget or a line that unrelated bugs share."
    )
    is_reference: bool = Field(
        description="False if the repro fails so on some builds, but it is not the bug."
    )
    seen_on: list[str] = Field(description="The newest builds that fail so. Empty if it was only reported.")
    answer: Answer
    reason: str | None = Field(description="What it has in common with the text, besides a signature.")


class Known(BaseModel):
    signatures: list[str] = Field(description="What was read from the text, the last exception first.")
    items: list[KnownBug] = Field(description=f"The {_MOST_MATCHES} best matches.")
    total: int
    note: str | None = Field(description="Why the text could match no bug, whatever the catalog holds.")
    named: bool = Field(description="The text is a bug's id or an issue, and `items` are the bugs it names.")
    script: bool = Field(False, description="The text holds code, which was compared with the catalog's.")
    log: bool = Field(False, description="The text holds the log of a failing run by compilewatch.")
    operators: list[str] = Field([], description="If the text holds code, its operators.")


@dataclass
class _Evidence:
    """What each kind of comparison has found, by bug."""

    failures: dict[str, Match] = field(default_factory=dict)
    scripts: dict[str, Likeness] = field(default_factory=dict)
    quoted: set[str] = field(default_factory=set)
    same_reason: set[str] = field(default_factory=set)
    named: list[str] = field(default_factory=list)

    def ranked(self) -> list[str]:
        """List the bugs, best first. Weak matches count only where there are no others."""
        bugs = {*self.failures, *self.scripts, *self.quoted, *self.same_reason}
        return sorted([bug for bug in bugs if not self.is_weak(bug)] or bugs, key=self._rank)

    def is_weak(self, bug: str) -> bool:
        return not (bug in self.named or bug in self.scripts or bug in self.quoted or self._fails_alike(bug))

    def reason(self, bug: str) -> str | None:
        if bug in self.quoted:
            return "has the lines that this log quotes"
        if bug in self.scripts:
            return self.scripts[bug].reason
        if bug in self.same_reason:
            return "has failed with the same words"
        kind = self.failures[bug].failure.kind if bug in self.failures else None
        if kind == "warning":
            return "gives the same warning"
        return "breaks the same kind of budget" if kind not in (None, "crash") and self.is_weak(bug) else None

    def _fails_alike(self, bug: str) -> bool:
        """Tell whether a bug matches by an exception or a warning, which tell unrelated bugs apart."""
        match = self.failures.get(bug)
        return match is not None and (match.failure.is_exception or match.failure.kind == "warning")

    def _rank(self, bug: str) -> tuple[object, ...]:
        match, likeness = self.failures.get(bug), self.scripts.get(bug)
        return (
            bug not in self.quoted,
            bug not in self.same_reason,
            not self._fails_alike(bug),
            -likeness.score if likeness else 0,
            match[:3] if match else (True, True, 1),
            bug,
        )


def known(session: Session, text: str) -> Known:
    """Find the bugs that the text names, or else those that are like its code and its failures."""
    text = text.encode(errors="replace").decode()
    if len(text) <= LONGEST_REFERENCE and ((bugs := find_bugs(session, text)) or parse_issue(text)):
        items = _items(session, sorted(bugs[:_MOST_MATCHES]), _Evidence(named=bugs))
        return Known(signatures=[], items=items, total=len(bugs), note=None, named=True)
    text = tracebacks.plain(text)
    paste, log = read_paste(text), read_run_log(text)
    is_log = bool(log) or tracebacks.has_frames(text)
    traits = _traits(paste, is_log=is_log)
    said = paste.said if traits else text
    read = tracebacks.pasted_failures(said, may_be_bare=not (paste.code or log))
    if log and log.failure and not any(each.kind == log.failure.kind for each in read):
        read.insert(0, log.failure)
    pasted = [each for each in read if log or not tracebacks.is_too_general(each, said)]
    found = _Evidence(matches.failing_alike(session, pasted))
    if log or not is_log:  # A warning above a traceback is only given in passing.
        found.failures |= matches.warning_alike(session, log.reason if log else said)
    if traits:
        found.scripts = {each.bug: each for each in likely_duplicates(traits, known_traits(session))}
    if log:
        found.quoted = matches.quoted_by(session, log)
        found.same_reason = matches.ending_alike(session, log)
    ranked = found.ranked()
    return Known(
        signatures=[each.signature for each in read],
        items=_items(session, ranked[:_MOST_MATCHES], found),
        total=len(ranked),
        note=None if ranked or pasted or traits or log else _why_nothing(text, paste, read),
        named=False,
        script=bool(traits),
        log=bool(log),
        operators=sorted(traits.operators if traits else ()),
    )


def _traits(paste: Paste, *, is_log: bool) -> Traits | None:
    """Describe the paste's code, as `add` would. Code in a log counts only if it compiles something."""
    if paste.bug:
        return Traits.of(paste.bug)
    if not paste.code or _lacks_torch(paste.code) or (is_log and not paste.compiles):
        return None
    return Traits.of_code(paste.code)


def _lacks_torch(code: str) -> bool:
    """Tell whether code has imports but no word of torch. A fragment without imports may be torch's."""
    return "import " in code and "torch" not in code


def _why_nothing(text: str, paste: Paste, read: list[Failure]) -> str | None:
    if paste.is_too_long:
        return _TOO_LONG
    if read:
        return _TOO_GENERAL
    if tracebacks.is_eager(text):
        return _NO_COMPILER
    return _NO_TORCH if _lacks_torch(paste.code) else None


def _items(session: Session, bugs: list[str], found: _Evidence) -> list[KnownBug]:
    """Describe bugs, each by its failure that matched, or else by its own."""
    own = func.coalesce(case((viewer_of(session).readable, SummaryRow.signature)), matches.REPORTED, "")
    query = select(BugRow, SummaryRow.kind, own, SummaryRow.seen_on).join_from(BugRow, SummaryRow)
    rows = session.execute(query.where(BugRow.id.in_(bugs))).all()
    answers = load_answers(session, [row for row, *_ in rows])
    items = {}
    for row, kind, signature, seen_on in rows:
        match = found.failures.get(row.id) or Match(False, True, 0, Failure(kind or "error", signature))
        is_crash = match.failure.kind == "crash"
        items[row.id] = KnownBug(
            bug=row.id,
            title=row.title,
            upstream=row.bug.meta.upstream,
            kind=match.failure.kind,
            signature=match.failure.signature,
            exact=not match.is_loose and not is_crash,
            signal_only=is_crash and found.is_weak(row.id),
            weak=found.is_weak(row.id),
            is_reference=not match.is_other,
            seen_on=seen_on.get(" ".join(match.failure), []),
            answer=answers[row.id],
            reason=found.reason(row.id),
        )
    return [items[bug] for bug in bugs if bug in items]
