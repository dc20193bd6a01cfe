"""Which devices a bug was reported on. Its code decides: `collect_env` lists GPUs that it never touches."""

import ast
import re

from compilewatch_common.syntax import dotted
from compilewatch_common.vocabulary import ACCELERATORS, AnyDevice
from compilewatch_server.catalog.importer.children import with_children
from compilewatch_server.catalog.importer.compiling import MENTION
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.wording import phrases, says_it_fails, says_it_works

_NAMES = f"({'|'.join(ACCELERATORS)})"
_DEVICE = re.compile(rf"{_NAMES}(:\d*)?")
_NEEDS_DEVICE = re.compile(
    rf"(?!torch\.\w+$).*\.{_NAMES}|"
    rf"torch\.{_NAMES}\.(synchronize|set_device|current_\w+|Stream|Event|\w+Graph|\w+Tensor)"
)
_ASKS = re.compile(r"torch\.(backends\.)?\w+\.(is_available|device_count)")
_CLAUSE_END = phrases(r"[.;,!?]\s|\n|\b(?:but|while|whereas)\b")
_CPU = phrases(r"(?<![+\w])cpus?\b(?![(:])")
_LIKEWISE = phrases(r"\b(also|too|as well|same|both)\b")


def devices_of(program: Program, prose: str) -> list[AnyDevice]:
    """Name the accelerator that the code is written for, and the CPU if it is said to fail there too."""
    written = [_written_for(each) for each in with_children(program)]
    needed = next((each for each in written if "cpu" not in each), None)
    if needed is None:
        return max(written, key=len)
    remarks = [each for each in _CLAUSE_END.split(prose) if _CPU.search(each)]
    is_seen_on_cpu = any(says_it_fails(each) or _LIKEWISE.search(each) for each in remarks)
    return [*needed, "cpu"] if is_seen_on_cpu and not any(map(says_it_works, remarks)) else needed


def _written_for(program: Program) -> list[AnyDevice]:
    """Choose the accelerator that the code needs, or else the CPU, with CUDA if it uses that where it can."""
    optional: set[ast.AST] = set()
    harmless: set[ast.AST] = set()
    for node in program.nodes:
        match node:
            case ast.If(test) | ast.IfExp(test) if (
                node not in optional and _asks(test) and not _is_guard(node)
            ):
                optional.update(ast.walk(node))
            case ast.If(ast.Compare(comparators=[ast.Constant(str(text))])) if (
                text in ACCELERATORS and node not in harmless
            ):
                harmless.update(ast.walk(node))
            case ast.Compare(comparators=values):
                harmless.update(values)
    uses = {
        node: name for node in program.live_nodes if node not in harmless and (name := _device_used(node))
    }
    needed = {name for node, name in uses.items() if node not in optional}
    if needed:
        return [next(each for each in ACCELERATORS if each in needed)]
    return ["cpu", "cuda"] if "cuda" in uses.values() else ["cpu"]


def _asks(test: ast.expr) -> bool:
    values = test.values if isinstance(test, ast.BoolOp) else [test]
    calls = [value.left if isinstance(value, ast.Compare) else value for value in values]
    return any(isinstance(call, ast.Call) and _ASKS.fullmatch(dotted(call.func)) for call in calls)


def _is_guard(node: ast.If | ast.IfExp) -> bool:
    """Tell whether code compiles only if the accelerator is there."""
    branches = (node.body, node.orelse) if isinstance(node, ast.If) else ([], [])
    compiles = [
        any(MENTION.search(dotted(part)) for each in its for part in ast.walk(each)) for its in branches
    ]
    return compiles == [True, False]


def _device_used(node: ast.AST) -> str | None:
    match node:
        case ast.Constant(str(text)) if found := _DEVICE.fullmatch(text):
            return found[1]
        case ast.Call(func=function) if found := _NEEDS_DEVICE.fullmatch(dotted(function)):
            return found[1] or found[2]
    return None
