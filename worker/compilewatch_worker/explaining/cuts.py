"""The ways in which a script's syntax tree can be made smaller. Nothing here runs anything."""

import ast
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from compilewatch_common.syntax import dotted, parse_python, unparse

IMPORT = ast.Import | ast.ImportFrom
_BLOCK = ast.With | ast.If | ast.For | ast.Try
_NO_DATA = ast.Constant | ast.Starred | ast.List | ast.Tuple | ast.Lambda


class Cut(NamedTuple):
    """Takes a node out of a tree."""

    node: int
    """Its number in a walk of the tree."""
    leaves: int | Literal["body"] | None = None
    """What takes its place: the operand with this number, its body, or nothing."""


def operand_cuts(nodes: list[ast.AST]) -> Iterator[Cut]:
    """Yield the cuts that put an operand in place of its operation."""
    modules = {_bound_name(each) for node in nodes if isinstance(node, IMPORT) for each in node.names}
    for number, node in enumerate(nodes):
        for place, part in enumerate(_operands(node)):
            is_owner = dotted(part) == "self" or dotted(part).partition(".")[0] in modules
            if not (is_owner or isinstance(part, _NO_DATA)):
                yield Cut(number, place)


def context_cuts(nodes: list[ast.AST]) -> Iterator[Cut]:
    """Yield the cuts that take away a block around its body, a keyword argument, or one of many items."""
    lists = (node.args if isinstance(node, ast.Call) else getattr(node, "elts", []) for node in nodes)
    items = {each for some in lists if len(some) > 2 for each in some if isinstance(each, ast.Call)}
    for number, node in enumerate(nodes):
        if isinstance(node, _BLOCK):
            yield Cut(number, "body")
        elif node in items or (isinstance(node, ast.keyword) and node.arg != "backend"):
            yield Cut(number)


def written(code: str, cuts: Iterable[Cut]) -> str:
    """Write a script with these cuts, and without the imports that only the cut parts used."""
    tree = parse_python(code)
    nodes, used = list(ast.walk(tree)), _names(tree)
    made = {nodes[cut.node]: cut for cut in cuts}

    def left_of(node: object) -> list[object]:
        if not (isinstance(node, ast.AST) and node in made):
            return [node]
        leaves = made[node].leaves
        if isinstance(leaves, int):
            return [*_operands(node)[leaves : leaves + 1]] or [node]  # Another cut may have taken it.
        return vars(node)["body"] if leaves else []

    for node in reversed(nodes):  # Each child comes before its parent.
        for name, value in ast.iter_fields(node):
            if isinstance(value, list):
                left = [each for item in value for each in left_of(item)]
                setattr(node, name, left or [ast.Pass()] * (name == "body"))
            else:
                setattr(node, name, left_of(value)[0])
    idle = used - _names(tree)
    for statement in (each for each in tree.body if isinstance(each, IMPORT)):
        statement.names = [each for each in statement.names if _bound_name(each) not in idle]
    tree.body = [node for node in tree.body if not isinstance(node, IMPORT) or node.names]
    return unparse(tree) + "\n"


def _operands(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.UnaryOp():
            return [node.operand]
        case ast.Subscript(ctx=ast.Load()):
            return [node.value]
        case ast.Call() if dotted(node.func).rpartition(".")[2] not in ("compile", "export"):
            return [*([node.func.value] if isinstance(node.func, ast.Attribute) else []), *node.args[:1]]
    return []


def _bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
