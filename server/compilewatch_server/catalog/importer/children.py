"""Finding the programs that a script holds as strings, to run them in a child interpreter."""

import ast
import contextlib
import textwrap
from functools import lru_cache

from compilewatch_common.syntax import dotted
from compilewatch_server.catalog.importer.program import Program


@lru_cache(maxsize=8)
def child_programs(program: Program) -> dict[ast.AST, Program]:
    """Parse each string that is a program, if the script starts its own interpreter with `subprocess`."""
    modules = {target.partition(".")[0] for target in program.aliases.values()} | program.unbound
    names_itself = any(dotted(node) in ("sys.executable", "executable") for node in program.nodes)
    if "subprocess" not in modules or not names_itself:
        return {}
    found: dict[ast.AST, Program] = {}
    passed_over: set[ast.AST] = {node.value for node in program.nodes if isinstance(node, ast.Expr)}
    for node in program.nodes:
        if node not in passed_over and "import " in (text := _text(node)):
            with contextlib.suppress(SyntaxError, ValueError):
                found[node] = Program(textwrap.dedent(text))
        if isinstance(node, ast.JoinedStr):
            passed_over.update(node.values)
    return found


def with_children(program: Program) -> list[Program]:
    return [program, *child_programs(program).values()]


def _text(node: ast.AST) -> str:
    """Read a string, with a name in place of whatever is formatted into it."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(values):
            return "".join(_text(part) if isinstance(part, ast.Constant) else "_" for part in values)
    return ""
