"""Turns the files and folders that `check` is given into one bug for each script and each test."""

import ast
import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from compilewatch.terminal import say
from compilewatch_common.bugs import MAX_SCRIPT_BYTES, Bug, Metadata, load_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.files import parse_toml, read_text
from compilewatch_common.jobs import OnProgress
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.projects import PYTEST_CONFIGS, without_torch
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


def may_hold_tests(argument: Path) -> bool:
    """Say whether a path is a folder, a node id, or a file that is named as tests are and runs none itself.

    A footer that hands the file to a runner, such as `pytest.main()`, does not make it a script.
    """
    path, selection = _split(argument)
    if path.is_dir() or selection:
        return True
    tree = _parsed(path) if path.match("test_*.py") or path.match("*_test.py") else None
    if tree is None:
        return False
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    tests = {node.name for node in functions if node.name.startswith("test")}
    definitions = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    outer = (each for each in tree.body if not isinstance(each, definitions))
    calls = [node for each in outer for node in ast.walk(each) if isinstance(node, ast.Call)]
    run = [call.func for call in calls] + [
        each for call in calls if _last_name(call.func) == "compile" for each in call.args
    ]
    return tests.isdisjoint(map(_last_name, run))


def _last_name(node: ast.expr) -> str:
    return getattr(node, "id", getattr(node, "attr", ""))


def script_row(path: Path) -> Row:
    """Load a file as one script."""
    return path.stem, _or_why_not(lambda: load_bug(path))


@dataclass
class Finder:
    """Has pytest list tests on the build, and gives the worker their trees."""

    worker: Worker
    setup: Setup
    progress: OnProgress
    keywords: str = ""
    markers: str = ""
    _picked_over: set[Path] = field(default_factory=set)
    """The paths with tests that `-k`, `-m` or a plug-in has left out."""
    _listed: dict[Path, list[Row]] = field(default_factory=dict)

    def rows(self, argument: Path) -> list[Row]:
        """Return a row for each test that an argument names or, for a file with none, one for the script."""
        path, selection = _split(argument)
        if path not in self._listed:
            self._listed[path] = self._tests(path)
        rows = [(name, bug) for name, bug in self._listed[path] if _is_selected(name, selection)]
        has_tests = any(isinstance(bug, Bug) or _is_skipped(bug) for _, bug in rows)
        if has_tests or (path in self._picked_over and not selection):
            return rows
        if path.is_dir() or selection:
            return rows or [(str(argument), Outcome(verdict="skip", reason="pytest finds no test here"))]
        return [script_row(argument)]

    def _tests(self, argument: Path) -> list[Row]:
        path = argument.resolve()
        root, is_project = _root(path)
        texts = {
            file: _text(file)
            for file in own_files(path)
            if file.suffix == ".py" and target_inside(root, file)
        }
        tree = Tree(
            root, _entries(root, path, is_project, "".join(texts.values())), self.worker.settings.own_paths
        )
        load = cache(lambda name: _or_why_not(lambda: _loaded(root / name, root, self.setup)))
        # A file with a block may need packages or variables of its own even to be imported.
        apart = [
            str(file.relative_to(root)) for file, text in texts.items() if _needs_own_listing(file, text)
        ]
        rows: list[Row] = []
        for name in [str(path.relative_to(root)), *apart] if path.is_dir() else [str(path.relative_to(root))]:
            bug = _or_why_not(lambda: _project(root, self.setup)) if (root / name).is_dir() else load(name)
            if isinstance(bug, Outcome):
                rows.append((name, bug))
                continue
            found = self._listing(tree, name, bug.meta, apart if (root / name).is_dir() else [])
            if isinstance(found, Outcome):
                rows.append((name, found))
                continue
            if found.left_out:
                self._picked_over.add(argument)
            rows += self._unlisted(found, str(argument))
            rows += [(test, self._test(load(test.partition("::")[0]), test, tree)) for test in found.tests]
        return rows

    def _listing(self, tree: Tree, path: str, meta: Metadata, ignored: list[str]) -> Listing | Outcome:
        project, needs = str(tree.root), meta.model_copy(update={"files": [], "test": None})
        self.worker.projects.trees[project] = tree
        picks = {"keywords": self.keywords, "markers": self.markers}
        task = ListTests(project=project, meta=needs, paths=[path], ignored=ignored, **picks)
        [(_, found)] = self.worker.attempt_all(self.setup, [task], self.progress)
        return found if isinstance(found, Listing) else Judge.read(found)

    def _unlisted(self, found: Listing, argument: str) -> Iterator[Row]:
        skip = Outcome(verdict="skip", environment=self.worker.environment or Environment(), log=found.log)
        for words, causes in (
            ("its tests could not be listed", found.errors),
            (SKIPPED_BY_PYTEST, found.skipped),
        ):
            for name, cause in causes.items():
                yield name or argument, skip.model_copy(update={"reason": f"{words}: {cause}"})

    def _test(self, file: Bug | Outcome, test: str, tree: Tree) -> Bug | Outcome:
        if isinstance(file, Outcome):
            return file
        meta = file.meta.model_copy(update={"test": test})
        bug = Bug(id=f"{tree.root}/{test}", script=file.script, meta=meta, files=file.files)
        self.worker.projects.trees[bug.id] = tree
        return bug


def _is_selected(name: str, selection: str) -> bool:
    """Say whether a row is of the test or class that follows `::` in a node id, or of its whole file."""
    rest = name.partition("::")[2]
    return (
        not (selection and rest) or rest == selection or rest.startswith((f"{selection}[", f"{selection}::"))
    )


def _is_skipped(outcome: Outcome) -> bool:
    """Say whether a file has no tests for a reason that running it as a script would not get past."""
    return outcome.verdict == "infra" or outcome.reason.startswith(SKIPPED_BY_PYTEST)


def _needs_own_listing(file: Path, text: str) -> bool:
    return "# /// script" in text and may_hold_tests(file)


def _text(file: Path) -> str:
    with contextlib.suppress(BadFile):
        return read_text(file, MAX_SCRIPT_BYTES)
    return ""


def _or_why_not(load: Callable[[], Bug]) -> Bug | Outcome:
    try:
        return load()
    except BadFile as problem:
        say(f"error: {problem}")
        return Outcome(verdict="skip", reason=str(problem))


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


def _project(root: Path, setup: Setup) -> Bug:
    """Make an empty script that needs what a project depends on, if the build is one that we install."""
    needed = []
    if isinstance(setup.torch, BuildSpec) and (root / "pyproject.toml").is_file():
        config = parse_toml(read_text(root / "pyproject.toml", MAX_SCRIPT_BYTES), root / "pyproject.toml")
        needed = without_torch(config.get("project", {}).get("dependencies", []))
    return Bug(id="project", script="", meta=Metadata(dependencies=needed))


def _loaded(file: Path, root: Path, setup: Setup) -> Bug:
    """Load a test file, with its project's packages beside its own."""
    if not target_inside(root, file):
        raise BadFile(file, None, "this is hidden or leads out of the project, so a run may not read it")
    bug = load_bug(file)
    needed = [*_project(root, setup).meta.dependencies, *bug.meta.dependencies]
    meta = bug.meta.model_copy(update={"dependencies": needed})
    return Bug(id=bug.id, script=bug.script, meta=meta, files=bug.files)
