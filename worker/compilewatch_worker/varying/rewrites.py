"""Derives variants from a script's source. They keep the Python that a tape loses."""

import ast
from collections.abc import Iterator

from compilewatch_common.operators import operators_in
from compilewatch_common.similarity import EVERYDAY
from compilewatch_common.syntax import parse_python, unparse
from compilewatch_worker.varying import relatives


def with_dynamic_shapes(code: str) -> Iterator[tuple[str, str]]:
    """Yield the script with `dynamic=True`, unless it says `dynamic` itself."""
    tree = parse_python(code)
    calls = [n for n in ast.walk(tree) if isinstance(n, ast.Call) and unparse(n.func) == "torch.compile"]
    for node in ast.walk(tree):
        for place, decorator in enumerate(getattr(node, "decorator_list", [])):
            if unparse(decorator) == "torch.compile":
                calls.append(ast.Call(decorator, [], []))
                node.decorator_list[place] = calls[-1]  # type: ignore[attr-defined]
    if calls and not any(keyword.arg in ("dynamic", None) for call in calls for keyword in call.keywords):
        for call in calls:
            call.keywords.append(ast.keyword("dynamic", ast.Constant(True)))
        yield "the whole script with dynamic=True", unparse(tree)


def with_siblings(code: str) -> Iterator[tuple[str, str]]:
    """Yield the script with one operator replaced wherever it is named."""
    for name in sorted(operators_in(code) - EVERYDAY):
        for other in relatives.siblings(name):
            tree = parse_python(code)
            for node in ast.walk(tree):
                if isinstance(node, ast.Attribute) and node.attr == name:
                    node.attr = other
            yield f"the whole script with {other} in place of {name}", unparse(tree)
