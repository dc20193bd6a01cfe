"""`compilewatch add`: a report becomes a bug in the catalog.

Imports stand where they are first needed, so that a refusal waits neither for settings nor for HTTP.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compilewatch.options import ConfigOption, DataOption, JsonOption, inert, say
from compilewatch_common.errors import BadFile, CompilewatchError

if TYPE_CHECKING:
    from compilewatch_common.bugs import Bug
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
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the file, and write nothing.")] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Run it on the reported release and on the newest build.")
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
        draft = _fetch(source, config, data) if is_issue else _read(source)
        saved, notes = _store(draft, catalog, config, data, dry_run=dry_run)
    except CompilewatchError as error:
        say(f"error: {error}")
        raise typer.Exit(1) from error
    for note in notes:
        say(f"note: {note}")
    bug, path = saved.bug, saved.path and str(saved.path)
    if not as_json:
        typer.echo(inert(bug.script.rstrip() if dry_run else path or bug.id))
    verified = _verify(bug, config, data) if verify else []
    if as_json:
        fields = {"id": bug.id, **bug.meta.model_dump(mode="json"), "title": bug.title, "script": bug.script}
        outcome = {"path": path, "created": saved.created, "notes": notes, "verified": verified}
        typer.echo(json.dumps(fields | outcome))


def _verify(bug: "Bug", config: Path | None, data: Path | None) -> list[dict[str, object]]:
    from compilewatch.verify import verify
    from compilewatch_common.settings import load_settings

    results = []
    # Nobody has read this code yet, so it does not run without the sandbox.
    for result in verify(bug, load_settings(config, data, sandbox="required")):
        say(str(result))
        results.append(asdict(result))
    return results


def _read(source: str) -> "Draft":
    from compilewatch_common.files import decode, read_text
    from compilewatch_server.catalog.importer import MAX_REPORT_BYTES, draft_from_text

    if source != "-":
        return draft_from_text(read_text(Path(source), MAX_REPORT_BYTES), source=source)
    content = sys.stdin.buffer.read(MAX_REPORT_BYTES + 1)
    if len(content) > MAX_REPORT_BYTES:
        raise BadFile(_STDIN, None, f"larger than the limit of {MAX_REPORT_BYTES:,} bytes")
    return draft_from_text(decode(content, _STDIN), source=_STDIN)


def _fetch(source: str, config: Path | None, data: Path | None) -> "Draft":
    from compilewatch_common.settings import load_settings
    from compilewatch_server.catalog.importer import draft_from_issue
    from compilewatch_server.github.client import GitHub

    with GitHub.configured(load_settings(config, data).github) as client:
        return draft_from_issue(client.issue(source))


def _store(
    draft: "Draft", catalog: Path | None, config: Path | None, data: Path | None, *, dry_run: bool
) -> tuple["Saved", list[str]]:
    from compilewatch_common.catalog import load_catalog
    from compilewatch_common.settings import load_settings
    from compilewatch_server.catalog.importer import Saved, find_duplicate, save

    settings = load_settings(config, data)
    known = load_catalog([catalog] if catalog else settings.catalog_folders)
    for problem in known.problems:
        say(f"warning: {problem}")
    if dry_run:
        saved, duplicate = Saved(None, draft.bug, created=False), find_duplicate(draft, known.bugs.values())
    else:
        saved = save(draft, catalog or settings.own_catalog, known.bugs.values())
        duplicate = None if saved.created else saved.bug
    if duplicate:
        return saved, [f"Already in the catalog as {duplicate.id}, which is left as it is."]
    return saved, draft.notes
