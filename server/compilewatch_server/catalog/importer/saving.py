"""Writing a draft into a catalog folder, once."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from compilewatch_common.bugs import Bug, load_bug
from compilewatch_common.errors import BadFile
from compilewatch_server.catalog.importer.drafting import Draft
from compilewatch_server.catalog.importer.naming import fingerprint


@dataclass(frozen=True)
class Saved:
    """Where a draft ended up."""

    path: Path | None
    """None if the bug was already known from another folder."""
    bug: Bug
    """The bug as the catalog has it, with any edits."""
    created: bool


def find_duplicate(draft: Draft, known: Iterable[Bug]) -> Bug | None:
    """Find the bug with the same id, upstream issue or code, or whose id shows that it had this code."""
    new, bugs = draft.bug, list(known)
    upstream = "" if draft.is_further_example else (new.meta.upstream or "").lower()
    mark = fingerprint(new.code)
    for bug in bugs:
        if bug.id == new.id or (upstream and (bug.meta.upstream or "").lower() == upstream):
            return bug
    return next((bug for bug in bugs if bug.id.endswith(f"-{mark}") or fingerprint(bug.code) == mark), None)


def save(draft: Draft, folder: Path, known: Iterable[Bug]) -> Saved:
    """Write the draft into the folder atomically, unless it is a duplicate. No file is ever replaced."""
    if duplicate := find_duplicate(draft, known):
        path = folder / f"{duplicate.id}.py"
        return Saved(path if path.exists() else None, duplicate, created=False)
    path = folder / f"{draft.bug.id}.py"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".adding-") as staging:
            staged = Path(staging, "draft")
            staged.write_text(draft.bug.script, encoding="utf-8")
            if not path.exists():
                _write_files(draft.bug, folder / draft.bug.id)
            path.hardlink_to(staged)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.exists():
            return Saved(path, load_bug(path), created=False)
        raise BadFile(folder, None, f"cannot write here: {error.strerror}") from error
    return Saved(path, draft.bug, created=True)


def _write_files(bug: Bug, folder: Path) -> None:
    """Write the bug's helper files. Those that a removed bug left there must be the same."""
    contents = {folder / name: base64.b64decode(content) for name, content in bug.files.items()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise BadFile(path, None, f"another {path.name} is already in the catalog's folder {bug.id}/")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
