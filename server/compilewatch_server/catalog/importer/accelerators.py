"""Moving a repro from a device that no channel has to the CPU, where most compiler stages are the same."""

import ast
import re

from compilewatch_common.syntax import dotted
from compilewatch_server.catalog.importer.program import Program

_NAME = "(hpu|xpu|mps|npu|mlu|mtia)"
_DEVICE = re.compile(rf"{_NAME}(:\d+)?")
_METHOD = re.compile(rf".*\.{_NAME}")
_FUNCTION = re.compile(rf"torch\.(?:backends\.)?{_NAME}\.(\w+)")


def without_other_accelerators(program: Program, notes: list[str]) -> Program:
    """Put the CPU in place of such a device, unless the script falls back to another by itself."""
    kept: set[ast.AST] = set()
    for node in program.nodes:
        if node not in kept and (isinstance(node, ast.JoinedStr) or _falls_back(node)):
            kept.update(ast.walk(node))
    nodes = [node for node in program.nodes if isinstance(node, ast.stmt | ast.expr) and node not in kept]
    if not (devices := sorted(filter(None, map(_device_named, nodes)))):
        return program
    notes.append(f"Replaced the device {devices[0]} with the CPU; the bug may not show there.")
    edits = ((node, _on_the_cpu(node)) for node in nodes)
    moved = program.edited((node, text) for node, text in edits if text is not None)
    return Program(re.sub(rf"\.{_NAME}\(\d*\)", ".cpu()", moved.code))


def _device_named(node: ast.AST) -> str | None:
    match node:
        case ast.Constant(str(text)) if found := _DEVICE.fullmatch(text):
            return found[0]
        case ast.Call(func=method) if found := _METHOD.fullmatch(dotted(method)):
            return found[1]
    return None


def _falls_back(node: ast.AST) -> bool:
    """Tell whether this asks for such a device, and names the CPU or CUDA in one of its branches."""
    if not isinstance(node, ast.If | ast.IfExp) or not any(map(_function_called, ast.walk(node.test))):
        return False
    names = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
    return bool(node.orelse and names & {"cpu", "cuda"})


def _on_the_cpu(node: ast.AST) -> str | None:
    """Write what takes a node's place, or None if it stays."""
    match node:
        case ast.Constant() if _device_named(node):
            return '"cpu"'
        case ast.Call() if _function_called(node) in ("is_available", "is_built"):
            return "True"
        case ast.Expr():  # It goes if it only seeds, awaits or describes the device.
            calls = [n for n in ast.walk(node) if isinstance(n, ast.Call) and dotted(n.func) != "print"]
            return "" if calls and all(map(_function_called, calls)) else None
    return None


def _function_called(node: ast.AST) -> str | None:
    found = _FUNCTION.fullmatch(dotted(node.func)) if isinstance(node, ast.Call) else None
    return found[2] if found else None
