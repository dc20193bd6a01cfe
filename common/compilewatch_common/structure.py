"""Describes what a script does, in terms that do not depend on its own names, shapes or order.

| feature | example |
|---|---|
| a name from torch, Python or another library | `unfold`, `mark_unbacked`, `round`, `bfloat16` |
| a keyword argument | `out=`, `dynamic=True` |
| a construct of the language | `try/except`, `a class attribute`, `/ 1` |
| a step from one operation to the next | `softmax>transpose` |
"""

import ast
import builtins
from collections.abc import Iterator

from compilewatch_common.operators import family, operator_name
from compilewatch_common.syntax import dotted, parse_python

STEP = ">"
_MOST_FEATURES = 300
_OUTSIDE = 0.4
"""The strength of an operation outside every function, where it mostly makes an input or checks a result."""
_SCAFFOLD = frozenset(
    """
    compile print manual_seed assert_close allclose equal rand randn tensor Tensor module init super name
    SystemExit Exception range len eval nn functional func shape size
    """.split()
)
"""Names that any repro may have, whatever its bug."""
_ARITHMETIC: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
}
_CONSTRUCTS: dict[type[ast.AST], str] = {
    ast.Try: "try/except",
    ast.While: "a while loop",
    ast.Global: "a global variable",
    ast.Nonlocal: "a nonlocal variable",
    ast.Yield: "a generator",
    ast.YieldFrom: "a generator",
    ast.Delete: "a del statement",
    ast.Match: "a match statement",
    ast.AsyncFunctionDef: "a coroutine",
    ast.Dict: "a dict",
    ast.DictComp: "a dict",
    ast.Set: "a set",
    ast.SetComp: "a set",
    ast.Slice: "a slice",
    ast.In: "a membership test",
    ast.NotIn: "a membership test",
    ast.If: "a branch",
    ast.IfExp: "a branch",
}
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def structure_of(code: str) -> dict[str, float]:
    """Return a script's features, each with a strength of up to 1. The script is not run."""
    try:
        script = _Script(parse_python(code))
    except SyntaxError:
        return {}
    found: dict[str, float] = {}
    for feature, strength in script.features():
        if feature in found or len(found) < _MOST_FEATURES:
            found[feature] = max(strength, found.get(feature, 0))
    return found


def plain_name(spelt: str) -> str:
    """Spell a name as a feature does: `Conv2d` is `conv`, and `add_` is `add`."""
    return family(operator_name(spelt))


class _Script:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        nodes = list(ast.walk(tree))
        self._imported = dict(each for node in nodes for each in _imports(node))
        self._classes = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
        self._inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
        self._own = {name for node in nodes if (name := self._defined_by(node))}
        self._made_by: dict[str, str] = {}
        """The operation that last gave each variable its value."""

    def features(self) -> Iterator[tuple[str, float]]:
        """Visit each statement in turn, with no recursion, since a tree may be very deep."""
        for path in self._imported.values():
            if path[0] != "torch":
                yield path[0], 1
        waiting: list[tuple[ast.AST, float, bool]] = [(self._tree, _OUTSIDE, False)]
        while waiting:
            node, strength, is_done = waiting.pop()
            if is_done and isinstance(node, ast.Assign):
                self._made_by |= dict.fromkeys(map(dotted, node.targets), self._source(node.value))
                continue
            if name := self._operation(node):
                yield name, 1 if self._is_special(node) else strength
                sources = (self._source(each) for each in _operands(node))
                yield from ((f"{source}{STEP}{name}", strength) for source in sources if source)
            yield from ((each, 1) for each in self._settings(node))
            yield from ((each, strength) for each in _constructs(node))
            if isinstance(node, ast.Assign):
                waiting.append((node, strength, True))
            inside = 1 if isinstance(node, _Function) else strength
            waiting += [(child, inside, False) for child in reversed(_children(node))]

    def _defined_by(self, node: ast.AST) -> str | None:
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.arg(name) | ast.Name(name, ast.Store()):
                return name
            case ast.Attribute(attr=name, ctx=ast.Store()) if not self._path(node):
                return f".{name}"
        return None

    def _path(self, node: ast.AST) -> list[str]:
        """Spell out an imported name in full. Any other expression has no path."""
        first, *rest = dotted(node).split(".")
        return [*self._imported[first], *rest] if first in self._imported else []

    def _operation(self, node: ast.AST) -> str:
        """Name what a call, an attribute or arithmetic does, unless the script defines that itself."""
        match node:
            case ast.BinOp(op=op) | ast.AugAssign(op=op):
                return _ARITHMETIC[type(op)]
            case ast.Call(func=ast.Attribute() | ast.Name() as function):
                name = self._name(function, is_called=True)
            case ast.Attribute() | ast.Name() if node not in self._inner:
                name = self._name(node, is_called=False)
            case _:
                return ""
        return "" if name in _SCAFFOLD else name

    def _name(self, node: ast.Attribute | ast.Name, *, is_called: bool) -> str:
        if path := self._path(node):
            name = path[path.index("aten") + 1] if "aten" in path[:-1] else path[-1]
            if path[:-1] == ["torch", "export"] and name in ("save", "load"):
                return f"export.{name}"
            # A layer is named as its function is, and any other class keeps its spelling.
            return name if name[:1].isupper() and "nn" not in path else plain_name(name)
        if isinstance(node, ast.Name):
            return node.id if node.id not in self._own and hasattr(builtins, node.id) else ""
        is_own = f".{node.attr}" in self._own or dotted(node.value) in ("self", *self._classes)
        is_inherited = is_called and "_" in node.attr.strip("_") and node.attr not in self._own
        return "" if is_own and not is_inherited else plain_name(node.attr)

    def _is_special(self, node: ast.AST) -> bool:
        """Tell whether a name is from one of torch's subpackages, which matter wherever they are used."""
        path = self._path(node.func if isinstance(node, ast.Call) else node)
        return len(path) > 2 and path[0] == "torch"

    def _source(self, node: ast.AST) -> str:
        if isinstance(node, ast.Name):
            return self._made_by.get(node.id, "")
        return self._operation(node) if isinstance(node, ast.Call | ast.BinOp) else ""

    def _settings(self, node: ast.AST) -> Iterator[str]:
        """List what changes how the code is compiled, wherever it stands."""
        match node:
            case ast.keyword(str(name), ast.Constant(bool() | str() as value)) if value != "inductor":
                yield f"{name}={str(value)[:30]}"
            case ast.keyword(str(name), value) if not isinstance(value, ast.Constant):
                yield f"{name}="
            case ast.withitem(ast.Call() as call) if name := self._operation(call):
                yield f"with {name}"
            case ast.FunctionDef(name) if name.startswith("__") and name != "__init__":
                yield name if name.endswith("__") else "a private name"
            case ast.ClassDef(body=body) if any(isinstance(each, ast.Assign) for each in body):
                yield "a class attribute"
            case ast.Attribute(ast.Name(owner), ctx=ast.Store()) if owner in self._classes:
                yield "a write to a class"


def _constructs(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Call(ast.Attribute(attr=name)) if name.endswith("_") and not name.endswith("__"):
            yield "an in-place operation"
        case ast.AugAssign():
            yield "an in-place operation"
        case ast.Subscript(ctx=ast.Store()):
            yield "a write to an item"
        case ast.Compare(ast.Name(left), _, [ast.Name(right)]) if left == right:
            yield "a comparison with itself"
        case ast.BinOp(_, op, ast.Constant(value)) if _is_identity(op, value):
            yield "arithmetic that changes nothing"
        case _ if type(node) in _CONSTRUCTS:
            yield _CONSTRUCTS[type(node)]


def _is_identity(op: ast.operator, value: object) -> bool:
    return value == (0 if isinstance(op, ast.Add | ast.Sub) else 1)


def _imports(node: ast.AST) -> Iterator[tuple[str, list[str]]]:
    """List the names that an import binds, each with the path that it stands for."""
    match node:
        case ast.Import(aliases):
            for alias in aliases:
                path = alias.name.split(".")
                yield (alias.asname, path) if alias.asname else (path[0], path[:1])
        case ast.ImportFrom(str(module), aliases):
            yield from ((alias.asname or alias.name, [*module.split("."), alias.name]) for alias in aliases)


def _operands(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(function, arguments):
            return [function.value, *arguments] if isinstance(function, ast.Attribute) else arguments
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            return [left, right]
    return []


def _children(node: ast.AST) -> list[ast.AST]:
    """List the parts of a node that are still to be read. A call has stood for its function's name."""
    match node:
        case ast.Call(ast.Name(), arguments, keywords):
            return [*arguments, *keywords]
        case ast.Call(ast.Attribute(owner), arguments, keywords):
            return [owner, *arguments, *keywords]
        case ast.arg():
            return []
        case ast.FunctionDef():
            return [*node.decorator_list, node.args, *node.body]
    return list(ast.iter_child_nodes(node))
