"""Turning a bug report into a catalog file. The report's code is parsed, never run."""

from compilewatch_server.catalog.importer.drafting import (
    MAX_REPORT_BYTES,
    Draft,
    amended,
    draft_from_issue,
    draft_from_paste,
    draft_from_text,
    refusal_clause,
)
from compilewatch_server.catalog.importer.pasting import MAX_PASTED_CODE, Paste, read_paste
from compilewatch_server.catalog.importer.saving import Saved, find_duplicate, save
from compilewatch_server.catalog.importer.selection import NoRepro

__all__ = [
    "MAX_PASTED_CODE",
    "MAX_REPORT_BYTES",
    "Draft",
    "NoRepro",
    "Paste",
    "Saved",
    "amended",
    "draft_from_issue",
    "draft_from_paste",
    "draft_from_text",
    "find_duplicate",
    "read_paste",
    "refusal_clause",
    "save",
]
