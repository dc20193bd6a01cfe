"""Folders of bug files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from compilewatch_common.bugs import ID_PATTERN, Bug, load_bug
from compilewatch_common.errors import BadFile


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
