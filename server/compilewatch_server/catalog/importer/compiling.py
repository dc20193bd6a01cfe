"""Whether a program compiles anything, and whether it goes on to call it."""

import ast
import re
from collections.abc import Iterable
from functools import lru_cache

from compilewatch_common.syntax import dotted
from compilewatch_server.catalog.importer.children import child_programs
from compilewatch_server.catalog.importer.imports import STANDARD_IMPORTS
from compilewatch_server.catalog.importer.program import Program, names_read

# These return a function, which is compiled when it is called.
_ON_CALL = "torch.compile torch.compiler.compile torch._dynamo.optimize torchdynamo.optimize".split()
# These compile as soon as they are called themselves.
_AT_ONCE = [
    f"torch{module}.{name}"
    for module, names in {
        "": "cond while_loop",
        "._dynamo": "export",
        "._dynamo.compiled_autograd": "enable _enable",
        "._export": "aot_compile",
        "._higher_order_ops": "associative_scan cond map scan while_loop",
        "._higher_order_ops.associative_scan": "associative_scan",
        "._higher_order_ops.cond": "cond",
        "._higher_order_ops.map": "map",
        "._higher_order_ops.scan": "scan",
        "._higher_order_ops.while_loop": "while_loop",
        "._inductor": "aot_compile aoti_compile_and_package aoti_load_package compile",
        ".export": "export export_for_training load",
        ".nn.attention.flex_attention": "flex_attention",
    }.items()
    for name in names.split()
]
MENTION = re.compile(
    r"\bcompile\b|\.optimize\(|\bclass Repro\b|compiled_autograd\b|_higher_order_ops\b|\baoti?_\w++\("
    r"|\btorch\.export import export as\b"
    r"|\b(?:export|export_for_training|export\.load|cond|while_loop|scan|associative_scan|flex_attention)\("
)


def compiles(program: Program, nodes: Iterable[ast.AST]) -> bool:
    """Tell whether any of these nodes of the program compiles something, in any way."""
    return any(_is_compile(node, program) for node in nodes)


def compile_sites(program: Program) -> int:
    """Count the places in live code that compile something."""
    return sum(_is_compile(node, program) for node in program.live_nodes)


def only_wraps(program: Program, call: ast.Call) -> bool:
    """Tell whether the call is one such as `torch.compile(f)`, which runs nothing yet."""
    wrappers = _spellings(program)[0]
    if isinstance(call.func, ast.Call):  # `torch.compile(backend=...)` was still waiting for its function.
        return dotted(call.func.func) in wrappers and not call.func.args
    return dotted(call.func) in wrappers


def calls_compiled(program: Program) -> bool:
    """Tell whether code that can run does something with what it compiled."""
    nodes, read = program.live_nodes, names_read(program.live)
    unused: set[ast.AST] = set()
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call() as call) if name not in read:
                unused.update(ast.walk(call) if only_wraps(program, call) else ())
            case ast.Expr(ast.Call(func=function) as call) if dotted(function) in _spellings(program)[0]:
                unused.update(ast.walk(call))
    return any(_is_compile(node, program) and node not in unused for node in nodes)


@lru_cache(maxsize=1)
def _spellings(program: Program) -> tuple[set[str], set[str]]:
    """List how the program would write each of `_ON_CALL`, and each way to compile at all."""
    supplied = [Program(STANDARD_IMPORTS[name]) for name in program.unbound & STANDARD_IMPORTS.keys()]
    aliases = {"torch": "torch", "torchdynamo": "torchdynamo"}
    for each in [*supplied, program]:
        aliases |= each.aliases

    def spelled(names: list[str]) -> set[str]:
        pairs = ((name, alias, target) for name in names for alias, target in aliases.items())
        return {
            alias + name[len(target) :]
            for name, alias, target in pairs
            if f"{name}.".startswith(f"{target}.")
        }

    return spelled(_ON_CALL), spelled(_ON_CALL + _AT_ONCE)


@lru_cache(maxsize=8)
def _compiling_children(program: Program) -> set[ast.AST]:
    return {node for node, child in child_programs(program).items() if compiles(child, child.live_nodes)}


def _is_compile(node: ast.AST, program: Program) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(attr="compile") as method, args=[]):  # A module's own method.
            return dotted(method) not in _spellings(program)[1]
        case ast.Constant(str()) | ast.JoinedStr():
            return node in _compiling_children(program)
        case ast.Attribute() | ast.Name():
            return node not in program.inner_names and dotted(node) in _spellings(program)[1]
    return False
