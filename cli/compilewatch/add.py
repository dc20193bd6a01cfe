"""`compilewatch add`: a report becomes a bug in the catalog."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from compilewatch.arguments.catalog import AddArguments
from compilewatch.terminal import exiting_on_error, inert, say
from compilewatch_common.bugs import Bug, load_bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.errors import BadFile
from compilewatch_common.files import decode, read_text
from compilewatch_common.settings import Settings
from compilewatch_common.similarity import KnownTraits, Traits, likely_duplicates
from compilewatch_server.catalog.importer import (
    MAX_REPORT_BYTES,
    Draft,
    Saved,
    draft_from_issue,
    draft_from_text,
    find_duplicate,
    save,
)
from compilewatch_server.github.client import GitHub

if TYPE_CHECKING:
    from compilewatch.verify import Verification

_STDIN = "standard input"


def add(given: AddArguments) -> None:
    settings, source = given.settings, given.source
    with exiting_on_error(given.refusal_status):
        draft = _fetch(source, settings) if given.is_issue else _read(source, given.upstream_issue)
        kept, verified = [draft], {}
        if given.verify and draft.examples:
            verified = {each.bug.id: _verify(each.bug, settings, named=True) for each in draft.examples}
            kept = _showing_the_bug(draft.examples, verified)
        stored = _store(kept, given.catalog, settings, dry_run=given.dry_run)
    rows = []
    for each, (saved, notes) in zip(kept, stored, strict=True):
        for note in notes:
            say(f"note: {note}")
        bug, path = saved.bug, saved.path and str(saved.path)
        if not given.as_json:
            typer.echo(inert(bug.script.rstrip() if given.dry_run else path or bug.id))
        runs = verified.get(each.bug.id) or (_verify(bug, settings) if given.verify else [])
        fields = {"id": bug.id, **bug.meta.model_dump(mode="json"), "title": bug.title, "script": bug.script}
        outcome = {
            "path": path,
            "created": saved.created,
            "notes": notes,
            "verified": list(map(asdict, runs)),
        }
        rows.append(fields | outcome)
    if draft.examples and not given.verify:
        say("note: With --verify, each example is run, and each that shows the bug is kept.")
    if given.as_json:
        typer.echo(json.dumps(rows[0] | {"further_examples": rows[1:]}))


def _verify(bug: Bug, settings: Settings, *, named: bool = False) -> list["Verification"]:
    from compilewatch.verify import verify  # It loads the worker, which nothing else here needs.

    results = []
    for result in verify(bug, settings):
        say(f"{bug.id}: {result}" if named else str(result))
        results.append(result)
    return results


def _showing_the_bug(examples: list[Draft], verified: dict[str, list["Verification"]]) -> list[Draft]:
    """Keep the examples that reproduced. The first stays too if none did, or if it could not be judged."""
    kept = [each for each in examples if any(run.reproduced for run in verified[each.bug.id])]
    first = examples[0]
    is_judged = any(run.verdict in ("pass", "fail") for run in verified[first.bug.id])
    if not kept or not is_judged:
        say("note: The first example is kept, although it was not seen to show the bug.")
        kept.insert(0, first)
    for each in examples:
        if each not in kept:
            say(f"note: Left out {each.bug.id}, which was not seen to show the bug.")
    return kept


def _read(source: str, upstream: str | None) -> Draft:
    if source != "-":
        text = read_text(Path(source), MAX_REPORT_BYTES)
        has_block = source.endswith(".py") and "# /// script" in text
        files = load_bug(Path(source)).files if has_block else None
        return draft_from_text(text, source=source, upstream=upstream, files=files)
    content = sys.stdin.buffer.read(MAX_REPORT_BYTES + 1)
    if len(content) > MAX_REPORT_BYTES:
        raise BadFile(_STDIN, None, f"larger than the limit of {MAX_REPORT_BYTES:,} bytes")
    return draft_from_text(decode(content, _STDIN), source=_STDIN, upstream=upstream)


def _fetch(source: str, settings: Settings) -> Draft:
    with GitHub.configured(settings.github) as client:
        return draft_from_issue(client.issue(source))


def _store(
    drafts: list[Draft], catalog: Path | None, settings: Settings, *, dry_run: bool
) -> list[tuple[Saved, list[str]]]:
    known = load_catalog([catalog] if catalog else settings.catalog_folders)
    for problem in known.problems:
        say(f"warning: {problem}")
    traits = KnownTraits((bug.id, Traits.of(bug)) for bug in known.bugs.values())
    stored = []
    for draft in drafts:
        if dry_run:
            saved = Saved(None, draft.bug, created=False)
            duplicate = find_duplicate(draft, known.bugs.values())
        else:
            saved = save(draft, catalog or settings.own_catalog, known.bugs.values())
            duplicate = None if saved.created else saved.bug
        if duplicate:
            notes = [f"Already in the catalog as {duplicate.id}, which is left as it is."]
        else:
            notes = list(draft.notes)
            for each in likely_duplicates(Traits.of(draft.bug), traits, but=saved.bug.id):
                notes.append(f"It may be a duplicate of {each.bug}, which {each.reason}.")
        stored.append((saved, notes))
    return stored
