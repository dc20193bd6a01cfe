"""Which devices a repro runs on. Only its code counts: `collect_env` lists GPUs that it never touches."""

import ast
import re

from compilewatch_common.vocabulary import Device
from compilewatch_server.catalog.importer.program import Program, dotted

_CUDA = re.compile(r"cuda(:\d*)?")
_OTHER = re.compile(r"(hpu|xpu|mps|npu|mlu)(:\d+)?")
_NEEDS_CUDA = re.compile(
    r"(?!torch\.cuda$).*\.cuda|torch\.cuda\.(synchronize|set_device|current_\w+|Stream|Event|CUDAGraph|\w+Tensor)"
)
_ASKS = re.compile(r"torch\.(cuda|accelerator)\.(is_available|device_count)")


def devices_of(program: Program) -> list[Device]:
    """Choose CUDA if the code needs it, both devices if it uses CUDA only where it can, else the CPU."""
    optional: set[ast.AST] = set()
    harmless: set[ast.AST] = set()
    for node in program.nodes:
        match node:
            case ast.If(test) | ast.IfExp(test) if _asks_for_cuda(test) and node not in optional:
                optional.update(ast.walk(node))
            case ast.If(ast.Compare(comparators=[ast.Constant("cuda")])) if node not in harmless:
                harmless.update(ast.walk(node))
            case ast.Compare(comparators=values):
                harmless.update(values)
    uses = [node for node in program.live_nodes if _uses_cuda(node) and node not in harmless]
    if any(node not in optional for node in uses):
        return ["cuda"]
    return ["cpu", "cuda"] if uses else ["cpu"]


def without_other_accelerators(program: Program, notes: list[str]) -> Program:
    """Move a repro from a device that no channel has to the CPU, where most compiler stages are the same."""
    if "is_available" in program.code:
        return program
    formatted = {part for node in program.nodes if isinstance(node, ast.JoinedStr) for part in ast.walk(node)}
    constants = (node for node in program.nodes if isinstance(node, ast.Constant) and node not in formatted)
    found = {n: n.value for n in constants if isinstance(n.value, str) and _OTHER.fullmatch(n.value)}
    if found:
        notes.append(f"Replaced the device {min(found.values())} with the CPU; the bug may not show there.")
    return program.edited((node, '"cpu"') for node in found)


def _asks_for_cuda(test: ast.expr) -> bool:
    values = test.values if isinstance(test, ast.BoolOp) else [test]
    calls = [value.left if isinstance(value, ast.Compare) else value for value in values]
    return any(isinstance(call, ast.Call) and _ASKS.fullmatch(dotted(call.func)) for call in calls)


def _uses_cuda(node: ast.AST) -> bool:
    match node:
        case ast.Constant(str(text)):
            return bool(_CUDA.fullmatch(text))
        case ast.Call(func=function):
            return bool(_NEEDS_CUDA.fullmatch(dotted(function)))
    return False
