"""Finds the `torch_bug` markers in a project's Python files, without running them."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from compilewatch.pytest_files import own_files
from compilewatch.terminal import say
from compilewatch_common.bugs import MAX_SCRIPT_BYTES
from compilewatch_common.errors import BadFile
from compilewatch_common.files import read_text
from compilewatch_common.syntax import parse_python

_MARKER = "torch_bug"


def find_markers(paths: Iterable[Path]) -> dict[str, list[str]]:
    """Map the text that names each bug to the places where a marker has it."""
    found: dict[str, list[str]] = {}
    for path in paths:
        for file in (each for each in own_files(path) if each.suffix == ".py" and each.is_file()):
            for text, line in _in_file(file):
                found.setdefault(text, []).append(f"{file}:{line}")
    return found


def _in_file(file: Path) -> Iterator[tuple[str, int]]:
    if _MARKER.encode() not in file.read_bytes():
        return
    try:
        tree = parse_python(read_text(file, MAX_SCRIPT_BYTES))
    except SyntaxError as error:
        raise BadFile(file, error.lineno, error.msg) from error
    values = {
        target.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    }

    def resolved(node: ast.expr | None) -> ast.expr | None:
        return values.get(node.id, node) if isinstance(node, ast.Name) else node

    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if _MARKER in (getattr(resolved(call.func), "attr", None), getattr(call.func, "id", None)):
            named = resolved(
                next(iter([*call.args, *(k.value for k in call.keywords if k.arg == "bug")]), None)
            )
            if isinstance(named, ast.Constant):
                yield str(named.value), call.lineno
            else:
                say(f"{file}:{call.lineno}: this marker's bug is not written out, so give it with --bug")
