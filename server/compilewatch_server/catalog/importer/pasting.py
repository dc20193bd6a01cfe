"""Reading a paste for a look-up, which needs its code but not a script that can run."""

import contextlib
from typing import NamedTuple

from compilewatch_common.bugs import Bug
from compilewatch_common.errors import BadFile
from compilewatch_server.catalog.importer import compiling, markup
from compilewatch_server.catalog.importer.drafting import draft_from_text
from compilewatch_server.catalog.importer.failure import evidence
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.snippets import find_snippets

MAX_PASTED_CODE = 20_000
"""In characters. Anyone may paste, and the densest code takes about a second to read at this size."""


class Paste(NamedTuple):
    bug: Bug | None
    """The bug that `add` would make of it, if it would make one."""
    code: str
    """That bug's code, or else all the Python that the text holds."""
    compiles: bool
    said: str
    """The prose, comments and logs."""
    is_too_long: bool = False
    """Whether the text has too much code, which was therefore not read."""


def read_paste(text: str) -> Paste:
    """Split a text into its code and the rest."""
    text = markup.normalize(text).replace("\0", "")
    bug, code = None, "".join(snippet.code for snippet in find_snippets([text]))
    if len(code) > MAX_PASTED_CODE:
        return Paste(None, "", False, text, is_too_long=True)
    with contextlib.suppress(BadFile):
        bug = draft_from_text(text, source="").bug
        code = bug.code
    try:
        program = Program(code)
    except SyntaxError:
        return Paste(None, "", False, text)
    if not (program.calls or program.definitions):
        return Paste(bug, "", False, text)
    return Paste(bug, code, bool(bug or compiling.MENTION.search(code)), evidence(text, program))
