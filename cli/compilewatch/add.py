"""`compilewatch add`: a report becomes a bug in the catalog.

The server and the worker are imported where they are first needed, so that a refusal does not wait for them.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compilewatch.options import ConfigOption, DataOption, JsonOption, inert, say
from compilewatch_common.bugs import Bug, load_bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.files import decode, read_text
from compilewatch_common.references import parse_issue
from compilewatch_common.settings import load_settings
from compilewatch_common.similarity import Traits, likely_duplicates

if TYPE_CHECKING:
    from compilewatch.verify import Verification
    from compilewatch_server.catalog.importer import Draft, Saved

app = typer.Typer(add_completion=False)

_STDIN = "standard input"


@app.command()
def add(
    source: Annotated[
        str,
        typer.Argument(
            help="A saved report, a script, - for standard input, an issue's URL or owner/repo#N."
        ),
    ],
    catalog: Annotated[
        Path | None, typer.Option(help="The folder to write to, instead of the configured catalog.")
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(help="The issue that a saved report or a script belongs to.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the file, and write nothing.")] = False,
    verify: Annotated[
        bool,
        typer.Option(
            "--verify",
            help="Run it on the reported release and on the newest build. "
            "Of several examples, keep each that shows the bug.",
        ),
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Turn a bug report into a catalog file. Its code is run only by --verify, in the sandbox."""
    try:
        is_issue = "://" in source or (
            ("#" in source or "github.com/" in source) and not Path(source).exists()
        )
        if is_issue and upstream:
            raise CompilewatchError(
                "--upstream is for a saved report or a script; an issue is its own upstream"
            )
        draft = _fetch(source, config, data) if is_issue else _read(source, upstream)
        kept, verified = [draft], {}
        if verify and draft.examples:
            verified = {each.bug.id: _verify(each.bug, config, data, named=True) for each in draft.examples}
            kept = _showing_the_bug(draft.examples, verified)
        stored = _store(kept, catalog, config, data, dry_run=dry_run)
    except CompilewatchError as error:
        say(f"error: {error}")
        raise typer.Exit(1) from error
    rows = []
    for each, (saved, notes) in zip(kept, stored, strict=True):
        for note in notes:
            say(f"note: {note}")
        bug, path = saved.bug, saved.path and str(saved.path)
        if not as_json:
            typer.echo(inert(bug.script.rstrip() if dry_run else path or bug.id))
        runs = verified.get(each.bug.id) or (_verify(bug, config, data) if verify else [])
        fields = {"id": bug.id, **bug.meta.model_dump(mode="json"), "title": bug.title, "script": bug.script}
        outcome = {
            "path": path,
            "created": saved.created,
            "notes": notes,
            "verified": list(map(asdict, runs)),
        }
        rows.append(fields | outcome)
    if draft.examples and not verify:
        say("note: With --verify, each example is run, and each that shows the bug is kept.")
    if as_json:
        typer.echo(json.dumps(rows[0] | {"further_examples": rows[1:]}))


def _verify(bug: Bug, config: Path | None, data: Path | None, *, named: bool = False) -> list["Verification"]:
    from compilewatch.verify import verify

    results = []
    for result in verify(bug, load_settings(config, data)):
        say(f"{bug.id}: {result}" if named else str(result))
        results.append(result)
    return results


def _showing_the_bug(examples: list["Draft"], verified: dict[str, list["Verification"]]) -> list["Draft"]:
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


def _read(source: str, upstream: str | None) -> "Draft":
    from compilewatch_server.catalog.importer import MAX_REPORT_BYTES, draft_from_text

    upstream = upstream and _issue_named(upstream)
    if source != "-":
        text = read_text(Path(source), MAX_REPORT_BYTES)
        has_block = source.endswith(".py") and "# /// script" in text
        files = load_bug(Path(source)).files if has_block else None
        return draft_from_text(text, source=source, upstream=upstream, files=files)
    content = sys.stdin.buffer.read(MAX_REPORT_BYTES + 1)
    if len(content) > MAX_REPORT_BYTES:
        raise BadFile(_STDIN, None, f"larger than the limit of {MAX_REPORT_BYTES:,} bytes")
    return draft_from_text(decode(content, _STDIN), source=_STDIN, upstream=upstream)


def _issue_named(text: str) -> str:
    if issue := parse_issue(text):
        return str(issue)
    raise CompilewatchError(f"--upstream: {text} is not an issue's URL, its number or owner/repo#123")


def _fetch(source: str, config: Path | None, data: Path | None) -> "Draft":
    from compilewatch_server.catalog.importer import draft_from_issue
    from compilewatch_server.github.client import GitHub

    with GitHub.configured(load_settings(config, data).github) as client:
        return draft_from_issue(client.issue(source))


def _store(
    drafts: list["Draft"], catalog: Path | None, config: Path | None, data: Path | None, *, dry_run: bool
) -> list[tuple["Saved", list[str]]]:
    from compilewatch_server.catalog.importer import Saved, find_duplicate, save

    settings = load_settings(config, data)
    known = load_catalog([catalog] if catalog else settings.catalog_folders)
    for problem in known.problems:
        say(f"warning: {problem}")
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
            traits = {bug.id: Traits.of(bug) for bug in known.bugs.values() if bug.id != saved.bug.id}
            notes = list(draft.notes)
            for each in likely_duplicates(Traits.of(draft.bug), traits):
                notes.append(f"It may be a duplicate of {each.bug}, which {each.reason}.")
        stored.append((saved, notes))
    return stored
