"""Reads the log of one of our own failing runs, as a run's page or `compilewatch check` shows it."""

import re
from typing import NamedTuple

from compilewatch_common.bugs import SYMPTOM_KINDS
from compilewatch_common.signatures import Failure, exception_signature, symptom
from compilewatch_server.catalog.importer.exceptions import quoted_exceptions

_MOST_QUOTES = 8
_REASON = re.compile(r"^(?:\S+: )?fail(?:, [\w ,]++)?: (.++)", re.MULTILINE)
_MOVED = re.compile(r"^moved from \w++ to \w++, ")
_RAISED = re.compile(r" raised | in eager it (raises) ")
_QUOTE = re.compile(
    r'^The call: (.++)|File "repro\.py", line \d++(?:, in \S++\n {3,}+(?!File )(.++)| in (\w++))',
    re.MULTILINE,
)


class RunLog(NamedTuple):
    reason: str
    """What its first line says has happened."""
    failure: Failure | None
    """The exception or the broken key that the reason names."""
    quotes: list[str]
    """The pieces of the script that it shows."""

    def is_from(self, script: str) -> bool:
        """Tell whether a script has most of the quotes. A run on another device rewrites some lines."""
        return 2 * sum(quote in script for quote in self.quotes) > len(self.quotes)


def read_run_log(text: str) -> RunLog | None:
    if not (found := _REASON.search(text)):
        return None
    quotes = (call or line or f"def {function}(" for call, line, function in _QUOTE.findall(text))
    reason = on_any_device(found[1].strip())
    return RunLog(reason, _failure(reason), list(dict.fromkeys(map(str.strip, quotes)))[:_MOST_QUOTES])


def on_any_device(reason: str) -> str:
    """Take from a reason the opening words that say that the script was moved to another device."""
    return _MOVED.sub("", reason)


def _failure(reason: str) -> Failure | None:
    if (raised := _RAISED.search(reason)) and (quoted := quoted_exceptions(reason[raised.end() :])):
        signature = exception_signature(quoted[0].type, quoted[0].message)
        return Failure("missing_error" if raised[1] else "error", signature)
    return next((symptom(key) for key in SYMPTOM_KINDS if f"where {key} allows" in reason), None)
