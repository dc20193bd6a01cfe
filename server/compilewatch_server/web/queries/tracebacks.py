"""The failures in a traceback as someone pasted it: from a terminal, a notebook, pytest or a CI log."""

import re

from compilewatch_common.signatures import Failure, clean_message, exception_signature
from compilewatch_server.catalog.importer.exceptions import quoted_exceptions
from compilewatch_server.catalog.importer.failure import reported_failure

_MOST_FAILURES = 5
_LONGEST_LINE = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_SIGNATURE = re.compile(r"\w+ at \S+\.py:\S+.*")
# Older releases give the cause on the next line, without its type.
_FAKE_RUN = re.compile(r"Error: Failed running call_.*:\n(.+)")
_FRAMES = [
    re.compile(pattern)
    for pattern in (
        r'File "([^"]+)", line \d+, in (\S+)',
        r"^(?:File )?(\S+\.py):\d+[,:] in (?:[\w.<>]+\.)?([\w<>]+)",  # IPython and pytest
        r"^(\S+\.py) in ([\w<>]+)\(",  # Colab
    )
]


def pasted_failures(text: str) -> list[Failure]:
    """Sign each failure in the text as a run would. Text with no exception is taken for a bare message."""
    text = _plain(text)
    if len(text) < _LONGEST_LINE and _SIGNATURE.fullmatch(text):
        return [Failure("error", text)]
    reported = reported_failure("", text, [])
    found = [Failure("crash", reported.error)] if reported.kind == "crash" and reported.error else []
    raised = {str(each) for each in quoted_exceptions(text)}
    for traceback in text.split("Traceback (most recent call last)"):
        frames = _frames(traceback)
        found += [
            Failure("error", exception_signature(each.type, each.message, frames))
            for each in quoted_exceptions(traceback)
            if str(each) in raised
        ]
    found += [Failure("error", clean_message(cause)) for cause in _FAKE_RUN.findall(text)]
    if not found and text and text.count("\n") < 3:
        found.append(Failure("error", clean_message(" ".join(text.split()))))
    return list(dict.fromkeys(reversed(found)))[:_MOST_FAILURES]


def _plain(text: str) -> str:
    if "\n" not in text.strip() and "Traceback" in text:  # Copied out of JSON, or a string's repr.
        text = text.replace("\\n", "\n").replace('\\"', '"')
    text = _TIMESTAMP.sub("", _COLOUR.sub("", text)).replace("\0", "").replace("\xa0", " ")
    return "\n".join(line[:_LONGEST_LINE] for line in text.strip().splitlines())


def _frames(traceback: str) -> list[tuple[str, str]]:
    """List the frames above the exception. Below it, torch quotes the user's own stack."""
    frames: list[tuple[str, str]] = []
    for line in traceback.split("\n"):
        if match := next(filter(None, (pattern.search(line) for pattern in _FRAMES)), None):
            frames.append((match[1].replace("\\", "/"), match[2]))
        elif frames and any(each.in_log for each in quoted_exceptions(line)):
            break
    return frames
