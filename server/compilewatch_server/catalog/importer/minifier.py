"""Rewriting a minifier's script, which is tied to one build, as a plain `torch.compile` call."""

import ast
import re

from compilewatch_server.catalog.importer.program import Program, bound_name, dotted

_SIGN = re.compile(r"run_repro|compile_fx_inner|run_fwd_maybe_bwd|minifier|isolate_fails|same_two_models")
_BACKEND = re.compile(r"""(?:backend=|compiler_name=|optimize\()["'](?!dynamo_)(\w+)""")
_ONE_BUILD_ONLY = re.compile(
    r"[\w.]+\.load_config\(|import torch\._inductor\.(overrides|inductor_prims)|isolate_fails_code_str"
    r"|os\.environ\[.(TORCHDYNAMO_REPRO|\w+_CACHE_DIR)"
)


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
    edits: list[tuple[ast.stmt | ast.expr, str]] = [
        (node, "")
        for node in body
        if node.lineno > last.lineno or _ONE_BUILD_ONLY.match(lines[node.lineno - 1])
    ]
    for call in program.calls:
        if dotted(call.func) == "reader.storage" and call.args:
            edits.append((call.args[0], "None"))
        elif isinstance(call.func, ast.Call) and dotted(call.func.func) == "make_fx" and call.func.args:
            edits.append((call, ast.unparse(call.func.args[0])))
    backend = _BACKEND.search(program.code)
    option = f', backend="{backend[1]}"' if backend and backend[1] != "inductor" else ""
    reading = ["reader = InputReader(save_dir=None)", "load_args(reader)", "args = reader.args"] * has_reader
    run = [f"torch.compile(mod{option})(*args)"]
    if "no_grad" in "\n".join(lines[last.end_lineno :]):
        run = ["with torch.no_grad():", f"    {run[0]}"]
    plain = program.edited(edits).followed_by(reading + run)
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
