"""Writes one step of a tape as a statement in ordinary torch calls."""

import ast
import re
from collections.abc import Callable, Mapping

from compilewatch_common.syntax import unparse
from compilewatch_worker.explaining.tape import Step

_PAIRS = """
add:+ sub:- mul:* div:/ truediv:/ floordiv:// mod:% pow:** matmul:@ and:& or:| xor:^ lshift:<< rshift:>>
lt:< le:<= gt:> ge:>= eq:== ne:!=
"""
_SYMBOLS = dict(pair.split(":") for pair in _PAIRS.split())
_PREFIXES = {".neg": "-", ".__neg__": "-", ".__invert__": "~"}
_TAKES_SIZES = re.compile(
    r"view|reshape|expand|broadcast_to|unflatten|(layer|rms)_norm|(new_)?(zeros|ones|full|empty)|randn?|arange"
)


def statement(step: Step, names: Mapping[int, str], size: Callable[[int], str]) -> str:
    """Spell a step. `size` spells each number that is a tensor's size."""
    resized = bool(_TAKES_SIZES.fullmatch(step.operator.partition(".")[0]))

    def spelt(text: str) -> str:
        if text.startswith(("'", '"')):
            return text
        if resized:
            text = re.sub(r"(?<![\w.$-])\d+(?![\w.])", lambda match: size(int(match[0])), text)
        return re.sub(r"\$(\d+)", lambda match: names.get(int(match[1]), "unknown"), text)

    args = list(map(spelt, step.arguments))
    kwargs = [f"{key}={spelt(text)}" for key, text in step.keywords.items()]
    code = _expression(step.callee, args, kwargs)
    targets = ["_" if number is None else names[number] for number in step.makes]
    if set(targets) <= {"_"}:
        return code
    return f"{', '.join(targets)}{',' * (step.unpacks and len(targets) == 1)} = {code}"


def _expression(callee: str, args: list[str], kwargs: list[str]) -> str:
    if callee.startswith("@"):
        return f"{args[0]}.{callee[1:]}"
    if not callee.startswith("."):
        return f"{callee.replace('torch.nn.functional.', 'F.')}({', '.join(args + kwargs)})"
    name = callee[1:].strip("_") if callee.endswith("__") else callee[1:]
    if name == "getitem":
        return f"{args[0]}[{_index(args[1])}]"
    if name == "setitem":
        return f"{args[0]}[{_index(args[1])}] = {args[2]}"
    if callee in _PREFIXES:
        return _PREFIXES[callee] + args[0]
    if len(args) == 2 and not kwargs:
        if name in _SYMBOLS:
            return f"{args[0]} {_SYMBOLS[name]} {args[1]}"
        if callee.startswith(".__r") and name[1:] in _SYMBOLS:
            left = f"({args[1]})" if args[1].startswith("-") else args[1]
            return f"{left} {_SYMBOLS[name[1:]]} {args[0]}"
    return f"{args[0]}{callee}({', '.join(args[1:] + kwargs)})"


def _index(text: str) -> str:
    """Write each `slice(a, b, c)` as `a:b:c`."""

    def part(node: ast.expr) -> str:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "slice":
            ends = [unparse(each).replace("None", "") for each in node.args]
            return ":".join(ends).removesuffix(":")
        return unparse(node)

    node = ast.parse(text, mode="eval").body
    return ", ".join(map(part, node.elts)) if isinstance(node, ast.Tuple) and node.elts else part(node)
