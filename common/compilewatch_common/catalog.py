"""Folders of bug files."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from compilewatch_common.bugs import ID_PATTERN, Bug, load_bug
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.references import parse_issue, pick_bugs
from compilewatch_common.resources import BUNDLED_CATALOG


@dataclass
class Catalog:
    bugs: dict[str, Bug] = field(default_factory=dict)
    problems: list[BadFile] = field(default_factory=list)


def bug_files(folders: Iterable[Path]) -> list[Path]:
    """List the bug files in these folders, without editors' lock and backup files, which start with a dot."""
    return [path for folder in folders for path in sorted(folder.glob("[!.]*.py"))]


def load_catalog(folders: Iterable[Path]) -> Catalog:
    """Load every bug. A bad file costs only itself, and of two with one name the later folder's is used."""
    catalog = Catalog()
    for path in bug_files(folders):
        try:
            if not re.fullmatch(ID_PATTERN, path.stem):
                raise BadFile(path, None, "a bug's name is up to 100 letters, digits and _ . + - signs")
            catalog.bugs[path.stem] = load_bug(path)
        except BadFile as problem:
            catalog.problems.append(problem)
    return catalog


def find_bug(folders: Sequence[Path], name: str) -> Bug:
    """Load a script from its file or, if there is none, the bug in these folders that the text names."""
    if Path(name).is_file():
        return load_bug(Path(name))
    paths = {path.stem: path for path in bug_files(folders)}
    for found in pick_bugs(name, dict.fromkeys(paths)):
        return load_bug(paths[found])
    # Only an issue takes reading every file.
    bugs = load_catalog(folders).bugs if parse_issue(name) else {}
    for found in pick_bugs(name, {bug.id: bug.meta.upstream for bug in bugs.values()}):
        return bugs[found]
    raise CompilewatchError(f"{name} is neither a file nor a bug of the catalog")


def is_bundled(bug: Bug) -> bool:
    """Say whether a bug runs just what one of the bundled catalog does, and so is no stranger's code."""
    return bug.id in _bundled_files() and _revision(_bundled_files()[bug.id]) == bug.revision


@cache
def _bundled_files() -> dict[str, Path]:
    return {path.stem: path for path in bug_files([BUNDLED_CATALOG])}


@cache
def _revision(path: Path) -> str:
    return load_bug(path).revision
