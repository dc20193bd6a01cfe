"""What surrounds a reduced function: how it is compiled, and the check that shows its failure."""

import ast
import contextlib
import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from compilewatch_common.signatures import DEVICE_FAULT, Failure
from compilewatch_common.syntax import parse_python
from compilewatch_common.vocabulary import Layer, Way
from compilewatch_worker.oracle import numerics
from compilewatch_worker.oracle.layers import LAYER_BY_BACKEND

WAYS: tuple[Way, ...] = ("compile", "export", "aoti")
"""Those in which a function of tensors can stand for the original."""
WAITS_FOR_GPU = "torch.cuda.synchronize()"
_DYNAMIC = "dynamic=True"
_DYNAMIC_EXPORT = "dynamic_shapes=[[torch.export.Dim.AUTO] * x.dim() for x in args]"
_EXPORT_OPTIONS = {r"strict\s*=\s*True": "strict=True", r"dynamic_shapes": _DYNAMIC_EXPORT}
_EXPORT_STEPS = {
    r"run_decompositions": "program = program.run_decompositions()",
    r"export\.save|\bsave\(": 'torch.export.save(program, "a.pt2")\nprogram = torch.export.load("a.pt2")',
}
_LAST_STEP: dict[Way, str] = {
    "export": "return program.module()(*args)",
    "aoti": "package = torch._inductor.aoti_compile_and_package(program)\n"
    "return torch._inductor.aoti_load_package(package)(*args)",
}
_DRAWS = re.compile(r"rand|uniform|normal|bernoulli|dropout|multinomial|poisson|exponential|rrelu|gumbel")
_FACTS = {
    "requires_grad": "[t.requires_grad for t in tensors]",
    "aliasing": "[[torch._C._is_alias_of(a, b) for a in tensors] for b in tensors]",
}
"""What `assert_close` does not compare."""


class Check(NamedTuple):
    """How a script is to check its own result."""

    dtypes: list[str]
    """Those of its inputs."""
    is_strict: bool
    """Use the judge's own tolerance, and not a wider one."""


@dataclass(frozen=True)
class Frame:
    way: Way
    failure: Failure
    backend: str | None = None
    options: tuple[str, ...] = ()
    """Keyword arguments for `torch.compile` or `torch.export.export`."""
    steps: tuple[str, ...] = ()
    """What is done to an exported program."""

    @classmethod
    def of(cls, code: str, way: Way, failure: Failure, layer: Layer | None, is_dynamic: bool) -> "Frame":
        """Read from a script how it compiles. The backend is the simplest that shows the failure."""
        if way != "compile":
            options = tuple(text for pattern, text in _EXPORT_OPTIONS.items() if re.search(pattern, code))
            steps = tuple(text for pattern, text in _EXPORT_STEPS.items() if re.search(pattern, code))
            return cls(way, failure, None, options, steps)
        given = _compile_options(code)
        backend = next((name for name, its in LAYER_BY_BACKEND.items() if its == layer), None)
        wanted = ("fullgraph",) if backend else ("fullgraph", "mode", "options")
        options = tuple(f"{name}={given[name]!r}" for name in wanted if given.get(name))
        backend = backend or str(given.get("backend", "inductor"))
        return cls(
            way, failure, None if backend == "inductor" else backend, options + (_DYNAMIC,) * is_dynamic
        )

    @property
    def is_dynamic(self) -> bool:
        return bool({_DYNAMIC, _DYNAMIC_EXPORT}.intersection(self.options))

    @property
    def details(self) -> list[tuple[str, object]]:
        return [("option", text) for text in (*self.options, *self.steps)]

    def without(self, dropped: Collection[tuple[str, object]]) -> "Frame":
        options = tuple(text for text in self.options if ("option", text) not in dropped)
        steps = tuple(text for text in self.steps if ("option", text) not in dropped)
        return replace(self, options=options, steps=steps)


def made_dynamic(frame: Frame) -> Frame:
    return replace(frame, options=(*frame.options, _DYNAMIC if frame.way == "compile" else _DYNAMIC_EXPORT))


def script(
    frame: Frame,
    parameters: list[str],
    body: list[str],
    setup: list[str],
    run: list[str],
    check: Check | None,
) -> str:
    """Put a script together."""
    run = ["torch.manual_seed(0)"] * any(map(_DRAWS.search, run + body)) + run
    if frame.way == "compile":
        options = [f'backend="{frame.backend}"'] * bool(frame.backend) + list(frame.options)
        parts = [_block(f"def f({', '.join(parameters)}):", body)]
        eager, compiled = "f", f"torch.compile({', '.join(['f', *options])})"
    else:
        forward = _block(f"def forward({', '.join(['self', *parameters])}):", body)
        export = f"program = torch.export.export({', '.join(['Model()', 'args', *frame.options])})"
        parts = [
            _block("class Model(torch.nn.Module):", [forward]),
            _block("def exported(*args):", [export, *frame.steps, _LAST_STEP[frame.way]]),
        ]
        eager, compiled = "Model()", "exported"
    parts += [
        _block("def run(f):", run),
        _ending(frame.failure, f"run({compiled})", f"run({eager})", check),
    ]
    text = "\n\n\n".join(parts)
    modules = ["numpy as np"] * ("np.load" in text) + ["torch"]
    modules += sorted({match[0] for line in setup if (match := re.match(r"torch\._\w+\.config", line))})
    modules += ["torch.nn.functional as F"] * bool(re.search(r"\bF\.", text))
    head = "\n".join([*(f"import {name}" for name in modules), *([""] if setup else []), *setup])
    return f"{head}\n\n\n{text}\n"


def comparison(failure: Failure, compiled: str, eager: str, dtypes: list[str], is_strict: bool) -> str:
    """Write the check that two results agree, in the respect in which they were found to differ."""
    aspect = failure.signature.split()[0]
    if aspect in _FACTS:
        leaves = "tensors = [t for t in torch.utils._pytree.tree_leaves(result) if torch.is_tensor(t)]"
        facts = _block(f"def {aspect}(result):", [leaves, f"return {_FACTS[aspect]}"])
        both = f"got, expected = {aspect}({compiled}), {aspect}({eager})"
        return f"{facts}\n\n\n{both}\nassert got == expected, (got, expected)"
    rtol, atol = numerics.tolerance_for(max(map(numerics.epsilon_of, dtypes or ["float32"])))
    options = "equal_nan=True" + ", check_stride=True" * (aspect == "strides")
    if not dtypes or any("float" in dtype or "complex" in dtype for dtype in dtypes):
        options = f"rtol={rtol:.2g}, atol={atol if is_strict else rtol:.2g}, {options}"
    return f"torch.testing.assert_close({compiled}, {eager}, {options})"


def must_raise(failure: Failure, statement: str) -> str:
    """Write the check that a statement raises, as it does in eager."""
    message = f'raise AssertionError("eager raises {failure.signature.split()[0].rstrip(":")} here")'
    return f"try:\n    {statement}\nexcept Exception:\n    pass\nelse:\n    {message}"


def _ending(failure: Failure, compiled: str, eager: str, check: Check | None) -> str:
    if check and failure.kind == "wrong":
        return comparison(failure, compiled, eager, *check)
    if check and failure.kind == "error" and DEVICE_FAULT in failure.signature:
        return f"{compiled}\n{WAITS_FOR_GPU}"
    return must_raise(failure, compiled) if check and failure.kind == "missing_error" else compiled


def _block(head: str, lines: list[str]) -> str:
    return head + "\n" + textwrap.indent("\n".join(lines), "    ")


def _compile_options(code: str) -> dict[str, object]:
    """Collect the literal keyword arguments of a script's calls to `compile`."""
    found: dict[str, object] = {}
    for node in ast.walk(parse_python(code)):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "compile":
            for keyword in node.keywords:
                with contextlib.suppress(ValueError, TypeError):
                    found.setdefault(keyword.arg or "", ast.literal_eval(keyword.value))
    return found
