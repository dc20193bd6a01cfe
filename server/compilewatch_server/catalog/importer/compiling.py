"""Whether a program compiles anything, and whether it goes on to call it."""

import ast
import re
from collections.abc import Iterable
from functools import lru_cache

from compilewatch_server.catalog.importer.program import Definition, Program, dotted

MENTION = re.compile(r"\bcompile\b|\.optimize\(|\bclass Repro\b")


def compiles(program: Program, nodes: Iterable[ast.AST]) -> bool:
    """Tell whether any of these nodes of the program compiles something."""
    spellings = _spellings(program)
    return any(_is_compile(node, spellings) for node in nodes)


def calls_compiled(program: Program) -> bool:
    """Tell whether code that can run does something with what it compiled."""
    spellings = _spellings(program)
    nodes = program.live_nodes
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    unused: set[ast.AST] = set()
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(func=function) as call) if name not in read:
                if dotted(function) in spellings or _is_bare_decorator(function, spellings):
                    unused.update(ast.walk(call))
            case ast.Expr(ast.Call(func=function) as call) if dotted(function) in spellings:
                unused.update(ast.walk(call))
    return any(_is_compile(node, spellings) and node not in unused for node in nodes)


def idle_definitions(program: Program) -> list[Definition]:
    """List the functions and classes that no other code names."""
    return [definition for definition in program.definitions if definition.name not in program.read]


@lru_cache(maxsize=1)
def _spellings(program: Program) -> set[str]:
    spellings = {"torch.compile", "torch.compiler.compile", "torch._dynamo.optimize", "dynamo.optimize"}
    spellings |= {"_dynamo.optimize", "torchdynamo.optimize"}
    for node in program.imports:
        for alias in node.names:
            if isinstance(node, ast.Import) and alias.name == "torch" and alias.asname:
                spellings.add(f"{alias.asname}.compile")
            elif isinstance(node, ast.ImportFrom) and (node.module, alias.name) == ("torch", "compile"):
                spellings.add(alias.asname or alias.name)
    return spellings


def _is_bare_decorator(node: ast.expr, spellings: set[str]) -> bool:
    """Tell whether this is `torch.compile(backend=...)`, still waiting for its function."""
    return isinstance(node, ast.Call) and dotted(node.func) in spellings and not node.args


def _is_compile(node: ast.AST, spellings: set[str]) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(attr="compile"), args=[]):  # A module's own method.
            return True
        case ast.Attribute(attr="compile" | "optimize") | ast.Name():
            return dotted(node) in spellings
    return False
