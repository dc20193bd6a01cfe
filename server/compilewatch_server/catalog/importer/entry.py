"""Giving an entry point to a repro that stops short of running: a function, a test, a commented-out call."""

import ast
import contextlib
import re

from compilewatch_common.syntax import dotted
from compilewatch_server.catalog.importer.compiling import MENTION, calls_compiled, compiles
from compilewatch_server.catalog.importer.imports import STANDARD_IMPORTS
from compilewatch_server.catalog.importer.program import Function, Program
from compilewatch_server.catalog.importer.wording import says_it_works

_RUNNERS = {"unittest.main", "run_tests", "pytest.main", "common_utils.run_tests"}
_TEST_SUITE = re.compile(r"torch\.(testing\._internal\.common_utils|_dynamo\.test_case|_inductor\.test_case)")
_TEST_MARK = re.compile(
    r"(unittest\.|pytest\.mark\.)?(skip|xfail|expectedFailure|only|requires)", re.IGNORECASE
)
_COMMENTED_ASSIGNMENT = re.compile(r"^# ?((\w++) = .+)", re.MULTILINE)
_COMMENTED = re.compile(r"([ \t]*+)#++ ?([ \t]*+)(@?[\w.]++ ?(?:[(=].*|#.*)?)")
_BARE_NAME = re.compile(r"[\w.]++")
# The bound keeps the work linear in a report's size.
_MOST_COMMENTS = 6
_ARGUMENTS = {"self": "unittest.TestCase()", "device": '"cpu"', "dtype": "torch.float32"}


def with_entry_point(program: Program, notes: list[str]) -> Program:
    """Append calls of the functions and tests that the report defines but never runs."""
    if calls_compiled(program):
        return program
    idle = [definition for definition in program.definitions if definition.name not in program.read]
    calls = [line for definition in idle for line in _invocations(definition)]
    if not calls:
        return program
    completed = _without_test_framework(program).followed_by(calls)
    if not calls_compiled(completed):
        return program
    notes.append(f"The report never runs its code, so the script ends with `{calls[-1]}`.")
    return completed


def with_trigger_restored(program: Program, notes: list[str]) -> Program:
    """Uncomment the assignments whose result the script goes on to use."""

    def restored(comment: re.Match[str]) -> str:
        return comment[1] if comment[2] in program.undefined else comment[0]

    code = _COMMENTED_ASSIGNMENT.sub(restored, program.code)
    if code != program.code:
        with contextlib.suppress(SyntaxError):
            program = Program(code)
            notes.append("Uncommented a line whose result the script uses.")
    return program


def with_compile_restored(program: Program, notes: list[str]) -> Program:
    """Uncomment the decorators and calls that compile, if nothing else does. Of alternatives, take one."""
    if compiles(program, program.nodes):
        return program
    lines = program.code.split("\n")
    matches = ((at, _COMMENTED.fullmatch(line.rstrip())) for at, line in enumerate(lines))
    comments = [(at, match) for at, match in matches if match and MENTION.search(match[3])]
    last = None
    for at, match in comments[:_MOST_COMMENTS]:
        is_alternative = last is not None and all(_is_comment(line) for line in lines[last + 1 : at])
        if is_alternative or says_it_works(match[3].partition("#")[2]):
            continue
        # A bare `torch.compile` can only have been a decorator.
        statement = "@" * bool(_BARE_NAME.fullmatch(match[3])) + match[3]
        changed = [*lines[:at], (match[1] or match[2]) + statement, *lines[at + 1 :]]
        with contextlib.suppress(SyntaxError):
            restored = Program("\n".join(changed))
            is_whole = restored.undefined <= program.undefined | STANDARD_IMPORTS.keys()
            if is_whole and _sites(restored) > _sites(program):
                program, lines, last = restored, changed, at
                notes.append(f"Uncommented `{statement[:60]}`, since nothing else compiles.")
    return program


def _is_comment(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _sites(program: Program) -> int:
    return sum(compiles(program, [node]) for node in program.nodes)


def _invocations(definition: Function | ast.ClassDef) -> list[str]:
    if isinstance(definition, ast.FunctionDef):
        arguments = _arguments(definition, 0)
        return [] if arguments is None else [f"{definition.name}({arguments})"]
    methods = {node.name: node for node in definition.body if isinstance(node, ast.FunctionDef)}
    lines = []
    for name, method in methods.items():
        if name.startswith("test") and (arguments := _arguments(method, 1)) is not None:
            lines += [f"case = {definition.name}()", *["case.setUp()"] * ("setUp" in methods)]
            lines.append(f"case.{name}({arguments})")
    return lines


def _arguments(function: ast.FunctionDef, given: int) -> str | None:
    """Write the arguments to call it with. None if it needs inputs that the report does not give."""
    parameters = function.args.posonlyargs + function.args.args
    required = [
        parameter.arg for parameter in parameters[given : len(parameters) - len(function.args.defaults)]
    ]
    if required and not (function.name.startswith("test") and set(required) <= _ARGUMENTS.keys()):
        return None
    return ", ".join(_ARGUMENTS[name] for name in required)


def _without_test_framework(program: Program) -> Program:
    """Remove PyTorch's test classes, which need extra packages, and runners, which swallow failures."""
    edits: list[tuple[ast.stmt | ast.expr, str]] = []
    marks: set[int] = set()
    for node in program.nodes:
        match node:
            case ast.Expr(ast.Call(func=function)) if dotted(function) in _RUNNERS:
                edits.append((node, ""))
            case ast.ImportFrom(module=str(module)) if _TEST_SUITE.fullmatch(module):
                edits.append((node, ""))
            case ast.ClassDef(bases=[base]) if dotted(base).endswith("TestCase"):
                edits.append((base, "unittest.TestCase"))
            case ast.Call(func=function) if dotted(function) == "self.assertEqual":
                edits.append((function, "torch.testing.assert_close"))
            case ast.FunctionDef(decorator_list=decorators):
                for decorator in decorators:
                    if _TEST_MARK.match(dotted(getattr(decorator, "func", decorator))):
                        marks.update(range(decorator.lineno, (decorator.end_lineno or 0) + 1))
    if marks:
        lines = enumerate(program.code.split("\n"), 1)
        return _without_test_framework(Program("\n".join(line for at, line in lines if at not in marks)))
    return program.edited(edits)
