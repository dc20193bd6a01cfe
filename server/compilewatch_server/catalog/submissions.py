"""Changes to the catalog that arrive through the server. The folder stays the one source of bugs.

A request that fails, as it does when the database is away, leaves the folder as it was.
"""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from compilewatch_common.bugs import Bug
from compilewatch_common.errors import BadFile, CompilewatchError, Conflict, NotFound
from compilewatch_common.references import LONGEST_REFERENCE, parse_issue
from compilewatch_common.settings import Settings
from compilewatch_server.catalog import importer
from compilewatch_server.catalog.sync import CatalogSync, catalog_bugs
from compilewatch_server.github.client import GitHub
from compilewatch_server.store import references


def draft(
    settings: Settings, report: str, upstream: str | None, files: Mapping[str, str] | None = None
) -> importer.Draft:
    """Draft a bug from a report's text, a script, or nothing but a GitHub issue's URL or number."""
    linked = parse_issue(upstream) if upstream else None
    if upstream and linked is None:
        raise CompilewatchError("give the upstream issue as its URL, its number, or owner/repo#123")
    reference = parse_issue(report) if len(report) <= LONGEST_REFERENCE else None
    if reference is None:
        return importer.draft_from_paste(report, str(linked) if linked else None, files)
    try:
        with GitHub.configured(settings.github) as github:
            return importer.draft_from_issue(github.issue(reference))
    except BadFile as error:
        raise CompilewatchError(importer.refusal_clause(error)) from error


def submit(catalog: CatalogSync, new: importer.Draft, preview: bool) -> tuple[importer.Saved, bool]:
    """Save or preview a draft, and return the bug with whether the catalog had it already."""
    if preview:
        duplicate = importer.find_duplicate(new, _current_bugs(catalog))
        return importer.Saved(None, duplicate or new.bug, created=False), duplicate is not None
    with adding(catalog, new) as saved:
        return saved, not saved.created


def remove(catalog: CatalogSync, reference: str) -> None:
    """Delete the bug's script and the files that it names. Its history stays."""
    with removing(catalog, reference):
        pass


@contextlib.contextmanager
def adding(catalog: CatalogSync, new: importer.Draft) -> Iterator[importer.Saved]:
    """Add a draft to the catalog, and take it out again if storing it or the block fails."""
    catalog.require_own_folder()
    saved = importer.save(new, catalog.settings.own_catalog, _current_bugs(catalog))
    try:
        catalog.refresh()
        yield saved
    except BaseException:
        if saved.created and saved.path:
            saved.path.unlink(missing_ok=True)
            _delete_files(saved.path, saved.bug.meta.files)
        raise


@contextlib.contextmanager
def removing(catalog: CatalogSync, reference: str) -> Iterator[None]:
    """Take a bug out of the catalog, and put it back if storing that or the block fails."""
    with catalog.database.read() as session:
        row = references.get_bug(session, reference)
        if row.id != reference and len(named := references.find_bugs(session, reference)) > 1:
            raise Conflict(f"{reference} names several bugs; give one of {', '.join(named)}")
    if not row.in_catalog:
        raise NotFound(f"the catalog has no bug {row.id}")
    path = catalog.settings.own_catalog / f"{row.id}.py"
    try:
        hidden = path.rename(path.with_name(f".removing-{path.name}"))
    except OSError as error:
        raise Conflict(f"{row.id} is in a catalog folder that this server does not write to") from error
    try:
        catalog.refresh()
        yield
    except BaseException:
        hidden.rename(path)
        raise
    hidden.unlink()
    _delete_files(path, row.bug.meta.files)


def _current_bugs(catalog: CatalogSync) -> list[Bug]:
    catalog.refresh()
    with catalog.database.read() as session:
        return catalog_bugs(session)


def _delete_files(script: Path, names: list[str]) -> None:
    """Delete the named files from the folder beside a script, and the folders that this leaves empty."""
    folder = script.parent.resolve() / script.stem
    for name in names:
        with contextlib.suppress(OSError):
            if (folder / name).parent.resolve().is_relative_to(folder):  # Not through a link.
                (folder / name).unlink()
                for parent in Path(name).parents:
                    (folder / parent).rmdir()
