"""Reads a script's own assertions: which expect an exception, and which only make sense when compiled.

A check of a compile counter, of generated code or of what a spying backend collected fails in eager by
nature. Such checks are found by following the variables that hold those facts, and are muted in eager.
"""

import ast
import re
from collections.abc import Iterator
from functools import cached_property

from compilewatch_common.syntax import parse_python, unparse
from compilewatch_worker.oracle.source import lines_of

_ABOUT_COMPILING = re.compile(
    r"CompileCounter|\w+RecordGraphs|\b(frame_count|op_count|counters|run_and_get_\w+|get_(triton_)?code|"
    r"explain|FileCheck|ZipFile|_debug_get_cache_entry_list|graph_break_reasons|guard_failures|compile_times|"
    r"get_compilation_metrics|catch_warnings|assertWarns\w*|assert(No)?Logs|warns|logs_to_string)\b|"
    r"\bmetrics\.\w*(kernel|num_|_count)|\.(graph|graph_module|graph_signature|range_constraints)\b"
)
# What is handed to these, the compiler calls, and eager does not or does in another way.
_HANDS_TO_THE_COMPILER = re.compile(
    r"backend|compiler$|_pass$|guard_\w+_fn|register_(fake|meta|lowering|\w*pattern|replacement|decomposition)|"
    r"impl_abstract|allow_in_graph|nonstrict_trace|assume_constant_result|comptime|on_compile|callback_handler|"
    r"addHandler|addFilter|\bpatch\b|(^|\.)(optimize|optimize_assert|aot_autograd|_enable)$"
)
_SPYING_METHODS = frozenset(("__torch_dispatch__", "emit"))
_ASKS_WHETHER_COMPILING = re.compile(r"\bis_(dynamo_compiling|compiling|exporting)\b")
_COMPILES = re.compile(r"(^|\.)(compile|optimize|export)$")
_EXPECTS_EXCEPTION = re.compile(r"(^|\.)(assertRaises\w*|assertExpectedRaises\w*|raises)$")
_CHANGES_ITS_OWNER = frozenset("append extend add update insert setdefault write put appendleft".split())
_SAME = re.compile(r"(^|\.)(equal|allclose|isclose|array_equal|same)$")
_STOPS = re.compile(r"(^|\.)(exit|_exit|fail)$")
_SUPPRESS = '__import__("contextlib").suppress(BaseException)'

_SIMPLE = ast.Assert | ast.Expr | ast.Assign | ast.AugAssign | ast.AnnAssign


class Assertions:
    def __init__(self, code: str) -> None:
        self._code = code
        self._nodes = list(ast.walk(parse_python(code)))

    @cached_property
    def compile_facts(self) -> frozenset[str]:
        """The variables and attributes that hold facts about compiling."""
        names = {name for spy in self._spies() for name in _written_by(spy)}
        handed = (node for node in self._handed_over() if isinstance(node, ast.Name))
        names |= {node.id for node in handed} & self._defined
        bindings = [pair for node in self._nodes for pair in _bindings(node)]
        while new := {
            name for target, value in bindings if _mentions(value, names) for name in _bound(target)
        }.difference(names):
            names |= new
        return frozenset(names)

    @cached_property
    def expecting(self) -> list[range]:
        """The lines of each statement that expects an exception."""
        statements = (node for node in self._nodes if isinstance(node, ast.stmt))
        return [lines_of(node) for node in statements if _expects_exception(node)]

    @cached_property
    def muted(self) -> list[range]:
        """The lines of each statement whose failure eager passes over."""
        return [lines_of(node) for node in self._muted_statements]

    @cached_property
    def code_for_eager(self) -> str:
        """The script with those statements muted. Every line keeps its number."""
        lines, insertions = [line.encode() for line in self._code.split("\n")], []
        for node in self._muted_statements:
            if isinstance(node, ast.If):
                insertions.append((node.test.end_lineno or 0, node.test.end_col_offset or 0, ")"))
                insertions.append((node.test.lineno, node.test.col_offset, "False and ("))
            elif isinstance(node, ast.With):
                first = node.items[0].context_expr
                insertions.append((first.lineno, first.col_offset, f"{_SUPPRESS}, "))
            elif not lines[node.lineno - 1][: node.col_offset].strip():
                insertions.append((node.lineno, node.col_offset, f"with {_SUPPRESS}: "))
        for line, column, text in sorted(insertions, reverse=True):
            lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]
        code = b"\n".join(lines).decode()
        try:
            parse_python(code)
        except SyntaxError:  # Brackets around a statement's first part. Its check then fails in eager.
            return self._code
        return code

    def claims_a_difference(self, line: int) -> bool:
        """Say whether the check at `line` holds only if two things differ, as `assert a != b` does."""
        for node in self._nodes:
            if isinstance(node, ast.Assert) and line in lines_of(node):
                return _sameness(node.test) is False
            if isinstance(node, ast.If):
                for branch, stops_if_same in ((node.body, True), (node.orelse, False)):
                    if any(_stops(each) and line in lines_of(each) for each in branch):
                        return _sameness(node.test) is stops_if_same
        return False

    @cached_property
    def _defined(self) -> set[str]:
        """The script's own functions and objects, as opposed to imports and constants."""
        made = {
            name
            for node in self._nodes
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call | ast.Lambda)
            for name in _bound(node.targets[0])
        }
        return made | {node.name for node in self._nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}

    @cached_property
    def _muted_statements(self) -> list[ast.stmt]:
        # Inside a compiled function, an exception is the call's and must stay so.
        spies = {id(inner) for spy in self._spies() for inner in ast.walk(spy)}
        found: list[ast.stmt] = []
        for node in self._nodes:
            if id(node) in spies:
                continue
            if isinstance(node, ast.If):
                is_assertion = any(map(_stops, node.body)) and not node.orelse
                found += [node] if is_assertion and _mentions(node.test, self.compile_facts) else []
            elif isinstance(node, ast.With):
                heads = " ".join(unparse(item.context_expr) for item in node.items)
                found += [node] if _expects_exception(node) or re.search(r"[wW]arns|Logs\(", heads) else []
            elif isinstance(node, _SIMPLE):
                used = getattr(node, "value", None) or node
                found += [node] if _expects_exception(node) or _mentions(used, self.compile_facts) else []
        return found

    def _handed_over(self) -> Iterator[ast.AST]:
        """Yield the expressions that the script gives the compiler to call."""
        for node in self._nodes:
            if isinstance(node, ast.keyword) and _HANDS_TO_THE_COMPILER.search(node.arg or ""):
                yield from ast.walk(node.value)
            elif isinstance(node, ast.Call) and _HANDS_TO_THE_COMPILER.search(_name(node.func)):
                yield from (inner for argument in node.args for inner in ast.walk(argument))
            elif isinstance(node, ast.Assign) and re.search(
                r"\b(_dynamo|_inductor|config)\.", _name(node.targets[0])
            ):
                yield from ast.walk(node.value)

    def _spies(self) -> list[ast.AST]:
        """List the code that runs for the compiler: backends, passes, fake kernels and the like."""
        handed = list(self._handed_over())
        names = {node.id for node in handed if isinstance(node, ast.Name)}
        spies: list[ast.AST] = [node for node in handed if isinstance(node, ast.Lambda)]
        for node in self._nodes:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                decorators = (_name(getattr(each, "func", each)) for each in node.decorator_list)
                is_registered = any(
                    _HANDS_TO_THE_COMPILER.search(name) and "optimize" not in name for name in decorators
                )
                if node.name in names | _SPYING_METHODS or is_registered:
                    spies.append(node)
            elif isinstance(node, ast.If) and _ASKS_WHETHER_COMPILING.search(unparse(node.test)):
                spies.append(node)
        return spies


def block_at(blocks: list[range], lines: list[int]) -> range | None:
    """Return the first block that holds one of these lines."""
    return next((block for block in blocks if any(line in block for line in lines)), None)


def _name(node: ast.AST) -> str:
    """Spell a dotted name. Anything else gives an empty text."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def _bound(target: ast.AST) -> Iterator[str]:
    """Yield the variable, or the last attribute, that an assignment to `target` changes."""
    if isinstance(target, ast.Name | ast.Attribute):
        yield target.id if isinstance(target, ast.Name) else target.attr
    elif isinstance(target, ast.Subscript | ast.Starred):
        yield from _bound(target.value)
    elif isinstance(target, ast.Tuple | ast.List):
        yield from (name for each in target.elts for name in _bound(each))


def _bindings(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yield each target that a node stores to, with the value that it stores."""
    if isinstance(node, ast.Assign):
        yield from ((target, node.value) for target in node.targets)
    elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
        yield node.target, node.value
    elif isinstance(node, ast.For | ast.comprehension):
        yield node.target, node.iter
    elif isinstance(node, ast.withitem) and node.optional_vars:
        yield node.optional_vars, node.context_expr
    elif (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in _CHANGES_ITS_OWNER
    ):
        yield node.func.value, node
    elif isinstance(node, ast.FunctionDef):
        returned = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Return) and inner.value)
        yield from (
            (ast.Name(node.name), value)
            for value in returned
            if not isinstance(value, ast.Call) or _ABOUT_COMPILING.search(unparse(value))
        )


def _written_by(spy: ast.AST) -> set[str]:
    """Name what a piece of code changes outside itself."""
    nodes = list(ast.walk(spy))
    written = {
        name
        for node in nodes
        if not isinstance(node, ast.FunctionDef)
        for target, _ in _bindings(node)
        for name in _bound(target)
    }
    if not isinstance(spy, ast.FunctionDef | ast.Lambda | ast.ClassDef):
        return written
    local = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return written - (local - shared)


def _mentions(node: ast.AST, names: set[str] | frozenset[str]) -> bool:
    """Say whether code uses a fact about compiling. Compiling with a spying backend is no such use."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name | ast.Attribute):
            last = node.id if isinstance(node, ast.Name) else node.attr
            if last in names or _ABOUT_COMPILING.search(_name(node)):
                return True
        if not (isinstance(node, ast.Call) and _COMPILES.search(_name(node.func))):
            waiting += ast.iter_child_nodes(node)
    return False


def _expects_exception(node: ast.stmt) -> bool:
    if isinstance(node, ast.With):
        calls = [item.context_expr for item in node.items]
    else:
        calls = [node.value] if isinstance(node, ast.Expr | ast.Assign) else []
    return any(isinstance(call, ast.Call) and _EXPECTS_EXCEPTION.search(_name(call.func)) for call in calls)


def _stops(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return bool(_STOPS.search(_name(node.value.func)))
    return isinstance(node, ast.Raise)


def _sameness(test: ast.expr) -> bool | None:
    """Return True for a test that two things are the same, False for its opposite, and else None."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        inner = _sameness(test.operand)
        return None if inner is None else not inner
    if isinstance(test, ast.Call) and _SAME.search(_name(test.func)):
        return True
    if isinstance(test, ast.Compare) and not isinstance(test.comparators[0], ast.Constant):
        return {ast.Eq: True, ast.NotEq: False}.get(type(test.ops[0]))
    return None
