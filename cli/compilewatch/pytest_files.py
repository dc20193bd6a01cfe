"""Turns the test files and folders that `check` is given into one bug for each test."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from compilewatch.options import say
from compilewatch_common.bugs import MAX_SCRIPT_BYTES, Bug, load_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.files import parse_toml, read_text
from compilewatch_common.jobs import OnProgress
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.projects import PYTEST_CONFIGS, defined_tests, is_named_as_tests, without_torch
from compilewatch_common.syntax import parse_python
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Judge, Listing, ListTests
from compilewatch_worker.builds.trees import Tree, target_inside
from compilewatch_worker.oracle.verdict import SKIPPED_BY_PYTEST
from compilewatch_worker.running.worker import Setup, Worker
from compilewatch_worker.system.readable import is_open

Row = tuple[str, Bug | Outcome]
"""A name, with the bug to judge or else why there is none."""
_MARKS_A_PROJECT = (*PYTEST_CONFIGS, "setup.py")
_RUNNERS = ("main", "run_tests")


def holds_tests(argument: Path) -> bool:
    """Say whether a path is a folder, a node id, or a file that defines tests and runs none by itself."""
    path, selection = _split(argument)
    if path.is_dir() or selection:
        return True
    tree = _parsed(path) if is_named_as_tests(path) else None
    if tree is None or not (tests := defined_tests(tree)):
        return False
    definitions = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    outer = (each for each in tree.body if not isinstance(each, definitions))
    calls = (node.func for each in outer for node in ast.walk(each) if isinstance(node, ast.Call))
    return not any(getattr(call, "id", getattr(call, "attr", "")) in (*tests, *_RUNNERS) for call in calls)


def rows_of_tests(worker: Worker, setup: Setup, argument: Path, progress: OnProgress) -> list[Row]:
    """Have pytest list the tests on the build, and give the worker their tree."""
    path, selection = _split(argument)
    path = path.resolve()
    root, is_project = _root(path)
    files = {str(file.relative_to(root)): file for file in _test_files(path)}
    loaded = {name: _loaded(file, root, setup) for name, file in files.items()}
    bugs = {name: bug for name, bug in loaded.items() if isinstance(bug, Bug)}
    rows: list[Row] = [(name, bug) for name, bug in loaded.items() if name not in bugs]
    entries = _entries(root, path, is_project, "".join(bug.script for bug in bugs.values()))
    tree = Tree(root, entries, worker.settings.own_paths)
    # Files that need the same packages and variables are listed together.
    groups: dict[str, list[str]] = {}
    for name, bug in bugs.items():
        key = bug.meta.model_dump_json(include={"dependencies", "env", "models"})
        groups.setdefault(key, []).append(name)
    for names in groups.values():
        needs = bugs[names[0]].meta.model_copy(update={"files": [], "test": None})
        worker.projects.trees[str(root)] = tree
        task = ListTests(project=str(root), meta=needs, files=names)
        [(_, found)] = worker.attempt_all(setup, [task], progress)
        if not isinstance(found, Listing):
            rows += [(name, Judge.read(found)) for name in names]
            continue
        skip = Outcome(verdict="skip", environment=worker.environment or Environment(), log=found.log)
        unlisted = {"its tests could not be listed": found.errors, SKIPPED_BY_PYTEST: found.skipped}
        for words, causes in unlisted.items():
            for name, cause in causes.items():
                rows.append((name or str(argument), skip.model_copy(update={"reason": f"{words}: {cause}"})))
        for test in found.tests:
            name, _, rest = test.partition("::")
            is_selected = (
                not selection or rest == selection or rest.startswith((f"{selection}[", f"{selection}::"))
            )
            if name in bugs and is_selected:
                meta = bugs[name].meta.model_copy(update={"test": test})
                bug = Bug(id=f"{root}/{test}", script=bugs[name].script, meta=meta, files=bugs[name].files)
                rows.append((test, bug))
                worker.projects.trees[bug.id] = tree
    return rows or [(str(argument), Outcome(verdict="skip", reason="pytest finds no test here"))]


def _split(argument: Path) -> tuple[Path, str]:
    path, _, selection = str(argument).partition("::")
    return Path(path), selection


def _parsed(path: Path) -> ast.Module | None:
    try:
        return parse_python(read_text(path, MAX_SCRIPT_BYTES))
    except (BadFile, SyntaxError):
        return None


def own_files(path: Path) -> Iterator[Path]:
    """Yield a file, or those under a folder that are in no hidden folder or virtual environment."""
    if not path.is_dir():
        yield path
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if _is_own(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names))


def _test_files(path: Path) -> Iterator[Path]:
    for file in own_files(path):
        if file == path or (is_named_as_tests(file) and (not (tree := _parsed(file)) or defined_tests(tree))):
            yield file


def _root(path: Path) -> tuple[Path, bool]:
    """Find pytest's root folder, and say whether a project's own file marks it."""
    folders = [each for each in (path, *path.parents[:-1]) if each.is_dir() and each != Path.home()]
    folders = folders or [path.parent]
    for folder in folders:
        if any((folder / name).is_file() for name in _MARKS_A_PROJECT):
            return folder, True
    if Path.cwd() in folders:
        return Path.cwd(), False
    root = folders[0]
    while (root / "__init__.py").exists() or (
        root.parent in folders and (root.parent / "conftest.py").exists()
    ):
        root = root.parent
    return root, False


def _entries(root: Path, path: Path, is_project: bool, code: str) -> tuple[Path, ...]:
    """Choose what the tests may read: a whole project or, elsewhere, only Python and what the tests name."""
    if is_project:
        return tuple(Path(child.name) for child in root.iterdir() if _is_own(child))
    folders = [each for each in path.parents if each.is_relative_to(root)]
    code += "".join(
        each.read_text(errors="replace") for folder in folders for each in folder.glob("conftest.py")
    )
    children = (child for folder in folders for child in folder.iterdir())
    near = (child for child in children if _is_own(child) and child not in (path, *folders))
    wanted = [
        each
        for each in near
        if each.suffix == ".py" or os.access(each / "__init__.py", os.F_OK) or _is_named(each, code)
    ]
    given = [child for child in path.iterdir() if _is_own(child)] if path == root else [path]
    return tuple(each.relative_to(root) for each in (*wanted, *given))


def _is_named(path: Path, code: str) -> bool:
    is_quoted = any(f"{before}{path.name}{after}" in code for before in "\"'/" for after in "\"'/")
    return is_quoted or f"from {path.name}" in code


def _is_own(path: Path) -> bool:
    return is_open(path) and path.name != "__pycache__"


def _loaded(file: Path, root: Path, setup: Setup) -> Bug | Outcome:
    """Load a test file. A build that we install also gets the packages that its project depends on."""
    try:
        if not target_inside(root, file):
            raise BadFile(file, None, "this is hidden or leads out of the project, so a run may not read it")
        bug, needed = load_bug(file), []
        if isinstance(setup.torch, BuildSpec) and (root / "pyproject.toml").is_file():
            config = parse_toml(read_text(root / "pyproject.toml", MAX_SCRIPT_BYTES), root / "pyproject.toml")
            needed = without_torch(config.get("project", {}).get("dependencies", []))
    except BadFile as problem:
        say(f"error: {problem}")
        return Outcome(verdict="skip", reason=str(problem))
    meta = bug.meta.model_copy(update={"dependencies": [*needed, *bug.meta.dependencies]})
    return Bug(id=bug.id, script=bug.script, meta=meta, files=bug.files)
