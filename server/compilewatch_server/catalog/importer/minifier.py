"""Rewriting a minifier's script, which is tied to one build, as a plain `torch.compile` call."""

import ast
import re

from compilewatch_common.syntax import dotted, unparse
from compilewatch_server.catalog.importer.program import Program, bound_name

_SIGN = re.compile(r"run_repro|compile_fx_inner|run_fwd_maybe_bwd|minifier|isolate_fails|same_two_models")
_BACKEND = re.compile(r"""(?:backend=|compiler_name=|optimize\()["'](?!dynamo_)(\w+)""")
_MODES = {"no_grad": "torch.no_grad()", "autocast=True": 'torch.autocast("cuda")'}
_ONE_BUILD_ONLY = re.compile(
    r"[\w.]+\.load_config\(|import torch\._inductor\.(overrides|inductor_prims)|isolate_fails_code_str"
    r"|os\.environ(\[|\.pop\().(TORCHDYNAMO_REPRO|TORCH_(LOGS|TRACE|COMPILE_DEBUG)|\w+_DIR)"
    r"|if .__compile_source__. in|[\w.]+\.kernel_side_table\.reset_table\("
    r"|torch\.[\w.]+\.(debug_dir_root|repro_after|repro_level|trace\.\w+) ="
)
_SETTING = re.compile(r"torch\.[\w.]*config\.[\w.]+ = ")


def is_minified(program: Program) -> bool:
    return any(item.name == "Repro" for item in program.definitions) and bool(_SIGN.search(program.code))


def without_minifier(program: Program, notes: list[str]) -> Program:
    if not is_minified(program):
        return program
    body = program.tree.body
    built = next((node for node in body if _assigns(node, "mod")), None)
    has_reader = any(item.name == "load_args" for item in program.definitions)
    inputs = [node for node in body if _assigns(node, "args") or getattr(node, "name", "") == "load_args"]
    if built is None or not inputs:
        return program
    last = max(built, inputs[-1], key=lambda node: node.lineno)
    lines = program.code.split("\n")
    kept = Program("\n".join(lines[: last.end_lineno]) + "\n")
    body = kept.tree.body
    edits: list[tuple[ast.stmt | ast.expr, str]] = [
        (node, "") for node in body if _ONE_BUILD_ONLY.match(lines[node.lineno - 1])
    ]
    # The minifier writes out settings that other builds may lack.
    settings = (node for node in body if _SETTING.match(lines[node.lineno - 1]))
    edits += [(node, f"with suppress(AttributeError): {unparse(node)}") for node in settings]
    for call in kept.calls:
        if dotted(call.func) == "reader.storage" and call.args:
            edits.append((call.args[0], "None"))
        elif dotted(call.func) == "reader.symint" and call.args:
            edits.append((call, f"reader.symint({unparse(call.args[0])})"))
        elif isinstance(call.func, ast.Call) and dotted(call.func.func) == "make_fx" and call.func.args:
            edits.append((call, unparse(call.func.args[0])))
    backend = _BACKEND.search(program.code)
    option = f', backend="{backend[1]}"' if backend and backend[1] != "inductor" else ""
    option += ", dynamic=True" * bool(re.search("tracing_mode=.symbolic", program.code))
    reading = ["reader = InputReader(save_dir=None)", "load_args(reader)", "args = reader.args"] * has_reader
    run = [f"torch.compile(mod{option})(*args)"]
    ending = "\n".join(lines[last.end_lineno :])
    if modes := [mode for sign, mode in _MODES.items() if sign in ending]:
        run = [f"with {', '.join(modes)}:", f"    {run[0]}"]
    plain = Program(re.sub(r"\n{4,}", "\n\n\n", kept.edited(edits).code)).followed_by(reading + run)
    notes.append(
        "Rewrote the minifier's script to call torch.compile, on random inputs and without its pickles."
    )
    return plain.edited(
        (node, "")
        for node in plain.imports
        if isinstance(node, ast.ImportFrom)
        and not any(alias.name == "*" or bound_name(alias) in plain.read for alias in node.names)
    )


def _assigns(node: ast.stmt, name: str) -> bool:
    return isinstance(node, ast.Assign) and dotted(node.targets[0]) == name
