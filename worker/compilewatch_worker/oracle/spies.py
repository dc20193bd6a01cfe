"""Finds the variables in which a script collects facts about compiling.

A spy is code that the script hands to the compiler, such as a backend, a graph pass or a fake kernel. Eager
never calls it, so what it writes differs between the passes by nature.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from compilewatch_common.syntax import dotted, parse_python, unparse
from compilewatch_worker.oracle.assertions import CAPTURES_WARNINGS

# What is handed to these, the compiler calls, and eager does not or does in another way.
_HANDS_TO_THE_COMPILER = re.compile(
    r"backend|compiler$|_pass$|guard_\w+_fn|register_(fake|meta|lowering|\w*pattern|replacement|decomposition)|"
    r"impl_abstract|allow_in_graph|nonstrict_trace|assume_constant_result|comptime|on_compile|callback_handler|"
    r"addHandler|addFilter|\bpatch\b|(^|\.)(optimize|optimize_assert|aot_autograd|_enable)$"
)
_SPYING_METHODS = frozenset(("__torch_dispatch__", "emit"))
_CHANGES_ITS_OWNER = frozenset("append extend add update insert setdefault write put appendleft".split())


@lru_cache(maxsize=16)
def written_by_spies(code: str) -> frozenset[str]:
    """Name the variables and attributes that spies write to, and those that hold captured warnings."""
    nodes = list(ast.walk(parse_python(code)))
    handed = [inner for node in nodes for argument in _handed_over(node) for inner in ast.walk(argument)]
    names = {node.id for node in handed if isinstance(node, ast.Name)}
    spies: list[ast.AST] = [node for node in handed if isinstance(node, ast.Lambda)]
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            decorators = (dotted(getattr(each, "func", each)) for each in node.decorator_list)
            is_registered = any(
                _HANDS_TO_THE_COMPILER.search(name) and not re.search("optimize|patch", name)
                for name in decorators
            )
            spies += [node] if node.name in names | _SPYING_METHODS or is_registered else []
    # An object that is handed over, such as a counter, keeps its own books.
    made = (
        node.targets[0] for node in nodes if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
    )
    objects = names.intersection(name for target in made for name in _bound(target))
    for node in nodes:
        if (
            isinstance(node, ast.withitem)
            and node.optional_vars
            and CAPTURES_WARNINGS.search(unparse(node.context_expr))
        ):
            objects.update(_bound(node.optional_vars))
    return frozenset(objects.union(*map(_written_by, spies)))


def _handed_over(node: ast.AST) -> list[ast.expr]:
    """List the expressions that a node gives the compiler to call."""
    if isinstance(node, ast.keyword) and _HANDS_TO_THE_COMPILER.search(node.arg or ""):
        return [node.value]
    if isinstance(node, ast.Call) and _HANDS_TO_THE_COMPILER.search(dotted(node.func)):
        return node.args
    if isinstance(node, ast.Assign) and re.search(r"\b(_dynamo|_inductor|config)\.", dotted(node.targets[0])):
        return [node.value]
    return []


def _written_by(spy: ast.AST) -> set[str]:
    """Name what a piece of code changes outside itself."""
    nodes = list(ast.walk(spy))
    stored = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    methods = (node for node in nodes if isinstance(node, ast.Attribute) and node.attr in _CHANGES_ITS_OWNER)
    written = {name for node in (*stored, *(method.value for method in methods)) for name in _bound(node)}
    local = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return written - (local - shared)


def _bound(target: ast.AST) -> Iterator[str]:
    """Yield the variable, or the last attribute, that an assignment to `target` changes."""
    if isinstance(target, ast.Name | ast.Attribute):
        yield target.id if isinstance(target, ast.Name) else target.attr
    elif isinstance(target, ast.Subscript):
        yield from _bound(target.value)
