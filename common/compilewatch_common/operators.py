"""Operators' names: one spelling for each, and those that a script's text mentions."""

import ast
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated

from pydantic import StringConstraints

from compilewatch_common.syntax import parse_python

MOST_NAMES = 300
_NAME = r"[a-z][a-z0-9_]{0,63}"
Name = Annotated[str, StringConstraints(pattern=f"^{_NAME}$")]

_PAIRS = """
truediv:div itruediv:div rtruediv:div rdiv:div true_divide:div divide:div multiply:mul subtract:sub
iadd:add radd:add isub:sub rsub:sub imul:mul rmul:mul ipow:pow rpow:pow rmatmul:matmul floordiv:floor_divide
mod:remainder and:bitwise_and or:bitwise_or xor:bitwise_xor invert:bitwise_not concat:cat concatenate:cat
clip:clamp upsample:interpolate re_lu:relu r_re_lu:rrelu p_re_lu:prelu leaky_re_lu:leaky_relu re_lu6:relu6
si_lu:silu multihead_attention:multi_head_attention_forward
"""
ALIASES = dict(pair.split(":") for pair in _PAIRS.split())
# Calls that set a script up or check it, and methods that Python's own types have too.
_NOT_OPERATORS = frozenset(
    """
    compile optimize export module reset manual_seed seed no_grad enable_grad inference_mode eval train
    backward grad requires_grad parameter parameters named_parameters sequential module_list module_dict
    register_buffer state_dict load_state_dict zero_grad assert_close allclose equal is_available device
    generator patch tensor size dim numel stride tolist numpy cpu cuda init forward apply append extend items
    keys values get pop update format join startswith endswith strip exit main raises run_tests deepcopy
    rand randn randint set_grad_enabled set_default_dtype set_default_device is_contiguous
    """.split()
)
_LIBRARY_PREFIX = re.compile(r"^(linalg|special|fft)_(?=.)")


def operator_name(spelt: str) -> str:
    """Give an operator its usual name: `aten.add_.Tensor` is `add`, and `LayerNorm` is `layer_norm`."""
    parts = re.sub(r"^(torch\.)?(ops\.)?(aten|prims)(\.|::)", "", spelt.strip()).split(".")
    name = parts[-1] if parts[0] in ("torch", "F", "nn", "Tensor") else parts[0]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower().strip("_")
    name = _LIBRARY_PREFIX.sub("", name)
    return ALIASES.get(name, name)


def operator_names(spelt: Iterable[str]) -> list[str]:
    """Return the usual names, sorted, without any that is no plain word."""
    return _plain(map(operator_name, spelt))


def dtype_names(spelt: Iterable[str]) -> list[str]:
    return _plain(name.removeprefix("torch.") for name in spelt)


def family(name: str) -> str:
    """Name what an operator has in common with its twins for other numbers of dimensions."""
    return re.sub(r"_?[123]d$", "", name)


@lru_cache(maxsize=8192)
def operators_in(code: str) -> frozenset[str]:
    """Find the operators that a script calls or passes on, without running it."""
    try:
        nodes = list(ast.walk(parse_python(code)))
    except SyntaxError:
        return frozenset()
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    own |= {n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)}
    imported = (alias for node in nodes if isinstance(node, ast.Import) for alias in node.names)
    others = {(a.asname or a.name).partition(".")[0] for a in imported if not a.name.startswith("torch")}
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    passed = [node.args[0] for node in nodes if isinstance(node, ast.Call) and _compiles(node)]
    paths = [_path(each) for each in (*called, *passed) if isinstance(each, ast.Attribute)]
    found = [
        path[path.index("aten") + 1] if "aten" in path[:-1] else path[-1]
        for path in paths
        if path[0] in ("torch", "F", "nn") or not (path[0] in others or path[-1] in own or path[-2] == "self")
    ]
    found += [
        alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("torch.")
        for alias in node.names
        if any(getattr(each, "id", None) == (alias.asname or alias.name) for each in called)
    ]
    found += ["matmul" for node in nodes if isinstance(node, ast.MatMult)]
    return frozenset(operator_names(found)) - _NOT_OPERATORS


def _compiles(call: ast.Call) -> bool:
    return bool(call.args) and getattr(call.func, "attr", "") == "compile"


def _path(node: ast.expr) -> list[str]:
    """List the names in `a.b.c`. The first is empty where the chain does not start at a name."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return [getattr(node, "id", ""), *reversed(names)]


def _plain(names: Iterable[str]) -> list[str]:
    return sorted({name for name in names if re.fullmatch(_NAME, name)})[:MOST_NAMES]
