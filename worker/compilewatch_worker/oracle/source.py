"""What can be read from a script without running it."""

import ast
import re
from functools import lru_cache

from compilewatch_common.bugs import Bug
from compilewatch_common.syntax import parse_python

_SETS_VARIABLES = re.compile(
    r"\benviron\s*(\[[^\]\n]*\]\s*\+?=(?!=)|\.(update|setdefault|pop)\b|\|=)|\bputenv\("
)
_WATCHES_MEMORY = re.compile(
    r"weakref|\bgc\.|getrefcount|tracemalloc|memory_(allocated|info)|ru_maxrss|__del__"
)
_WATCHES_TIME = re.compile(r"\b(time\.\w+\(|perf_counter|timeit|alarm\(|setitimer|timeout\s*=)")
_TAKES_ADDRESSES = re.compile(r"\b(id|hash)\(|data_ptr|getpid|get_ident")
_READS_GENERATED_CODE = re.compile(
    r"run_and_get_\w*(code|kernel)|get_(triton_)?code|\bmetrics\.|cuda_?graph|output_code"
)
_CLOSING_CALLS = frozenset(("print", "exit", "_exit", "SystemExit", "flush", "format", "str", "repr"))


def own_code(bug: Bug) -> str:
    """Return a script or, for a test, its file without the other tests, whose habits are not this one's."""
    return _without_other_tests(bug.code, bug.meta.test) if bug.meta.test else bug.code


@lru_cache(maxsize=16)
def _without_other_tests(code: str, test: str) -> str:
    name, lines = test.partition("[")[0].rpartition("::")[2], code.split("\n")
    for node in _test_functions(code):
        if node.name not in name:  # A generated test's name holds that of its template.
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            last = lines_of(node)[-1]
            lines[first - 1 : last] = [
                f"{lines[node.lineno - 1][: node.col_offset]}pass",
                *[""] * (last - first),
            ]
    return "\n".join(lines)


@lru_cache(maxsize=16)
def _test_functions(code: str) -> list[ast.FunctionDef]:
    body = parse_python(code).body
    members = [each for node in body if isinstance(node, ast.ClassDef) for each in node.body]
    return [
        node for node in body + members if isinstance(node, ast.FunctionDef) and node.name.startswith("test")
    ]


def sets_variables(code: str) -> bool:
    """Say whether a script sets environment variables, and so must start before torch is imported."""
    return bool(_SETS_VARIABLES.search(code))


def watches_memory(code: str) -> bool:
    """Say whether a script looks at how long objects live, so that the harness must keep none."""
    return bool(_WATCHES_MEMORY.search(code))


def watches_time(code: str) -> bool:
    """Say whether a script reads a clock or sets a time limit, so that slow compiling may show in it."""
    return bool(_WATCHES_TIME.search(code))


def takes_addresses(code: str) -> bool:
    """Say whether a script reads numbers that differ from process to process."""
    return bool(_TAKES_ADDRESSES.search(code))


def reads_generated_code(code: str) -> bool:
    """Say whether a script looks at what Inductor made, which is not the same on two devices."""
    return bool(_READS_GENERATED_CODE.search(code))


def lines_of(node: ast.stmt | ast.ExceptHandler) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def is_raise_statement(code: str, line: int) -> bool:
    nodes = ast.walk(parse_python(code))
    return any(isinstance(node, ast.Raise) and line in lines_of(node) for node in nodes)


def has_work_after(code: str, lines: list[int]) -> bool:
    """Say whether a script that stopped with these lines on its stack left more than printing undone."""
    tree = parse_python(code)
    return any(_has_work_after(tree, line) for line in lines)


def _has_work_after(parent: ast.AST, line: int) -> bool:
    for _, block in ast.iter_fields(parent):
        for index, node in enumerate(block if isinstance(block, list) else []):
            if isinstance(node, ast.stmt | ast.ExceptHandler) and line in lines_of(node):
                if _has_work_after(node, line) or isinstance(node, ast.For | ast.While):
                    return True
                # What follows a definition is not what follows a line inside it.
                return not _is_in_definition(node, line) and any(map(_does_work, block[index + 1 :]))
    return False


def _is_in_definition(node: ast.AST, line: int) -> bool:
    return any(isinstance(inner, ast.FunctionDef) and line in lines_of(inner) for inner in ast.walk(node))


def _does_work(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.Assert | ast.Raise):
        return False
    calls = (inner.func for inner in ast.walk(node) if isinstance(inner, ast.Call))
    return any(getattr(name, "id", getattr(name, "attr", "")) not in _CLOSING_CALLS for name in calls)
