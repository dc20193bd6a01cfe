"""Which devices a repro runs on. Its code decides, since `collect_env` lists GPUs that it never touches."""

import ast
import re

from compilewatch_common.syntax import dotted
from compilewatch_common.vocabulary import Device
from compilewatch_server.catalog.importer.children import with_children
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.wording import phrases, says_it_fails, says_it_works

_CUDA = re.compile(r"cuda(:\d*)?")
_NEEDS_CUDA = re.compile(
    r"(?!torch\.cuda$).*\.cuda|torch\.cuda\.(synchronize|set_device|current_\w+|Stream|Event|CUDAGraph|\w+Tensor)"
)
_ASKS = re.compile(r"torch\.(cuda|accelerator)\.(is_available|device_count)")
_NO_USE_ON_CPU = re.compile(r"torch\.(cuda\.(?!manual_seed|is_available|empty_cache)|accelerator\.)")
_CLAUSE_END = phrases(r"[.;,!?]\s|\n|\b(?:but|while|whereas)\b")
_CPU = phrases(r"(?<![+\w])cpus?\b(?![(:])")
_LIKEWISE = phrases(r"\b(also|too|as well|same|both)\b")
_ONLY_CUDA = phrases(
    r"\b(cuda|gpu)[ -](only|specific)|\bonly (\w+ ){0,3}(cuda|gpus?)\b|\bnot on (the |a )?cpu"
    r"|(?<!\] )(?<!-)\b(triton|cudnn|cublas)(?![-=]| version)|cuda.?graph|reduce-overhead|cuda error|\bptx"
)


def devices_of(program: Program, prose: str, notes: list[str]) -> list[Device]:
    """Choose the devices. Code for CUDA gets the CPU too, unless it or the report ties the bug to CUDA.

    That cannot give a wrong "fixed", which a device earns only by having shown the failure itself.
    """
    programs = with_children(program)
    written = [_written_for(each) for each in programs]
    if ["cuda"] not in written:
        return max(written, key=len)
    remarks = [each for each in _CLAUSE_END.split(prose) if _CPU.search(each)]
    is_seen_on_cpu = any(says_it_fails(each) or _LIKEWISE.search(each) for each in remarks)
    is_tied = _ONLY_CUDA.search(f"{prose}\n{program.code}") and not is_seen_on_cpu
    can_move = all(_can_move(node, each) for each in programs for node in each.nodes)
    if is_tied or not can_move or any(map(says_it_works, remarks)):
        return ["cuda"]
    notes.append("The code is written for CUDA, and is run on the CPU too, where the bug may not show.")
    return ["cuda", "cpu"]  # The first is the one that it was reported on.


def _written_for(program: Program) -> list[Device]:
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


def _can_move(node: ast.AST, program: Program) -> bool:
    """Tell whether a node still works once a run has put the CPU in place of `"cuda"` and `.cuda()`."""
    match node:
        case ast.Constant(str(text)):
            # A run leaves a script that names both devices as it is.
            return text not in ("cpu", "cuda:")
        case ast.Call(func=ast.Attribute(attr="cuda")):
            return not (node.args or node.keywords)
        case ast.Attribute() if node not in program.inner_names:
            return not _NO_USE_ON_CPU.match(dotted(node))
        case ast.If(test) | ast.Assert(test):
            return not any(
                isinstance(part, ast.Attribute) and "cuda" in dotted(part) for part in ast.walk(test)
            )
        case ast.alias(name):
            return name != "triton"
    return True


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
