"""Letting a script reach its compiled call when the complaint is that only eager raises."""

import ast

from compilewatch_server.catalog.importer.compiling import compiles
from compilewatch_server.catalog.importer.program import Program, dotted, names_read


def without_eager_call(program: Program, notes: list[str]) -> Program:
    """Drop unguarded eager calls ahead of the compiled one, and what uses their results.

    Eager's exception would end the script there. Nothing is lost, as a run makes the eager call itself.
    """
    originals = {
        dotted(call.args[0]) for call in program.calls if dotted(call.func) == "torch.compile" and call.args
    } - {""}
    compiled: set[str] = set()
    lost: set[str] = set()
    dropped: list[ast.stmt] = []
    has_run = False
    for statement in program.tree.body:
        read, written = names_read([statement]), _written(statement)
        called = {dotted(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)}
        if compiles(program, ast.walk(statement)) or called & compiled:
            if read & lost:
                return program
            has_run |= "" in called or bool(called & compiled)
            compiled |= written
            originals -= written
        elif isinstance(statement, ast.Expr | ast.Assign | ast.Assert) and (
            read & lost or (called & originals and not has_run)
        ):
            dropped.append(statement)
            lost |= written
            continue
        elif read & lost:
            return program
        lost -= written
    if dropped:
        notes.append("Dropped the eager call, whose exception would end the script before the compiled one.")
    return program.edited((statement, "") for statement in dropped)


def _written(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
