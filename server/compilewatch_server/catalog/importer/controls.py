"""Removing the calls that a report shows raising for comparison, so that the script reaches its bug."""

import ast

from compilewatch_common.syntax import dotted, unparse
from compilewatch_server.catalog.importer.compiling import compiles, only_wraps
from compilewatch_server.catalog.importer.program import (
    Definition,
    Program,
    names_read,
    names_written,
)
from compilewatch_server.catalog.importer.wording import says_it_is_meant_to_fail

_Simple = ast.Expr | ast.Assign | ast.Assert


def without_marked_controls(program: Program, notes: list[str]) -> Program:
    """Drop the unguarded calls whose comment, beside or above them, says that they are meant to fail."""
    lines = ["", *program.code.split("\n")]
    marked = []
    for statement in program.tree.body:
        above = lines[statement.lineno - 1]
        beside = lines[statement.end_lineno or 0].encode()[statement.end_col_offset :].decode()
        comment = beside if "#" in beside else above if above.startswith("#") else ""
        if says_it_is_meant_to_fail(comment) and _runs_something(program, statement):
            marked.append(statement)
    if not marked or not _compiled_calls(rest := _without(program, marked)):
        return program
    notes += [f"Left out `{unparse(call)[:60]}`, a control that is meant to fail." for call in marked]
    return rest


def without_compiled_calls(program: Program) -> Program:
    """Keep a control's definitions and inputs, for another example to use, and drop what it runs."""
    return _without(program, _compiled_calls(program))


def without_eager_call(program: Program, notes: list[str]) -> Program:
    """Drop unguarded eager calls ahead of the compiled one, and what uses their results.

    Eager's exception would end the script there. Nothing is lost, as a run makes the eager call itself.
    """
    compiling = (call for call in program.calls if call.args and compiles(program, [call.func]))
    originals = {dotted(call.args[0]) for call in compiling} - {""}
    compiled: set[str] = set()
    lost: set[str] = set()
    dropped: list[ast.stmt] = []
    has_run = False
    for statement in program.tree.body:
        read, written = names_read([statement]), names_written(statement)
        called = {dotted(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)}
        if compiles(program, ast.walk(statement)) or called & compiled:
            if read & lost:
                return program
            has_run |= "" in called or bool(called & compiled)
            compiled |= written
            originals -= written
        elif isinstance(statement, _Simple) and (read & lost or (called & originals and not has_run)):
            dropped.append(statement)
            lost |= written
            continue
        elif read & lost:
            return program
        lost -= written
    if dropped:
        notes.append("Dropped the eager call, whose exception would end the script before the compiled one.")
    return program.edited((statement, "") for statement in dropped)


def _runs_something(program: Program, statement: ast.stmt) -> bool:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return isinstance(statement, _Simple) and not all(only_wraps(program, call) for call in calls)


def _compiled_calls(program: Program) -> list[ast.stmt]:
    """List the top-level statements that run compiled code."""
    compiled = {item.name for item in program.definitions if compiles(program, ast.walk(item))}
    found = []
    for statement in program.tree.body:
        if names_read([statement]) & compiled or compiles(program, ast.walk(statement)):
            compiled |= names_written(statement)
            is_block = not isinstance(statement, _Simple | Definition)
            found += [statement] * (is_block or _runs_something(program, statement))
    return found


def _without(program: Program, statements: list[ast.stmt]) -> Program:
    """Drop the statements, and those that use their results."""
    dropped, lost = set(statements), set[str]()
    for statement in program.tree.body:
        if statement in dropped or (isinstance(statement, _Simple) and names_read([statement]) & lost):
            dropped.add(statement)
            lost |= names_written(statement)
        else:
            lost -= names_written(statement)
    return program.edited((statement, "") for statement in dropped)
