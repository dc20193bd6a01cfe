"""Reads and writes Python syntax trees of any depth. A sum of 400 terms is a tree of 400 levels."""

import ast
import copy
import warnings

_LEVELS_AT_ONCE = 100
"""`ast.unparse` takes up to four frames for each level, and Python allows 1,000."""


def parse_python(code: str) -> ast.Module:
    """Parse code without warnings about a stranger's escape sequences. Raise only `SyntaxError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (RecursionError, MemoryError) as error:
        raise SyntaxError("nested too deeply") from error
    except ValueError as error:
        raise SyntaxError(str(error)) from error


def dotted(node: ast.AST) -> str:
    """Spell a chain of attributes as `a.b.c`, or as `.b.c` if it starts at an expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def unparse(tree: ast.AST) -> str:
    """Write a tree as `ast.unparse` does. An expression that lies very deep gets a pair of brackets."""
    top = copy.copy(tree)
    waiting, cuts = [(top, 0)], []

    def copied(child: object, level: int) -> object:
        if not isinstance(child, ast.AST):
            return child
        own = copy.copy(child)
        is_cut = level >= _LEVELS_AT_ONCE and isinstance(
            own, ast.BinOp | ast.Call | ast.Attribute | ast.IfExp
        )
        waiting.append((own, 0 if is_cut else level))
        if not is_cut:
            return own
        cuts.append((ast.Name(""), own))
        return cuts[-1][0]

    while waiting:
        node, level = waiting.pop()
        for name, value in ast.iter_fields(node):
            is_list = isinstance(value, list)
            setattr(
                node, name, [copied(v, level + 1) for v in value] if is_list else copied(value, level + 1)
            )
    for stand_in, part in reversed(cuts):
        stand_in.id = f"({ast.unparse(part)})"
    return ast.unparse(top)
