"""Adds a check to a script whose failure only the judge sees, so that plain Python shows it too."""

import ast
import textwrap
from collections.abc import Iterator

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.signatures import DEVICE_FAULT, Failure
from compilewatch_worker.explaining import framing
from compilewatch_worker.explaining.editing import Script, with_code
from compilewatch_worker.explaining.trials import Trial
from compilewatch_worker.oracle.budgets import SAMPLE_CALL
from compilewatch_worker.oracle.source import lines_of

_COUNTS = """from torch._dynamo.utils import counters

assert {count} <= {most}, {count}"""
_HEARS_WARNINGS = """import io
import logging
import sys

heard = io.StringIO()
logging.getLogger("torch").addHandler(logging.StreamHandler(heard))
sys.stderr = heard"""
_HAS_NOT_WARNED = """sys.stderr = sys.__stderr__
assert {text!r} not in heard.getvalue(), heard.getvalue()"""
_STARTS_CLOCK = f"""import time
import torch

torch.compile(torch.neg)(torch.ones(8))  # This pays for the compiler's start.
started = time.perf_counter()
{SAMPLE_CALL}
sample, started = time.perf_counter() - started, time.perf_counter()"""
_WAS_QUICK = 'assert time.perf_counter() - started < max(1, {most:g} * sample), "it compiles too slowly"'
_GIVES_UP = "import faulthandler\n\nfaulthandler.dump_traceback_later({seconds:g}, exit=True)"
_USUAL_SECONDS = 300
_LEAVES = """def leaves(*values):
    for value in values:
        if isinstance(value, torch.nn.Module):
            yield from value.parameters()
        elif isinstance(value, torch.Tensor) and value.is_leaf and value.requires_grad:
            yield value"""
_STATES = {
    "grad mode": "torch.is_grad_enabled()",
    "inference mode": "torch.is_inference_mode_enabled()",
    "forward grad mode": "torch._C._is_fwd_grad_enabled()",
    "forward grad level": "torch.autograd.forward_ad._current_level",
    "CPU autocast": 'torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")',
    "CUDA autocast": 'torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")',
    "autocast cache": "torch.is_autocast_cache_enabled()",
    "autocast nesting": "torch.autocast_increment_nesting(), torch.autocast_decrement_nesting()",
    "torch function": "torch._C._is_torch_function_enabled()",
    "function modes": "torch._C._len_torch_function_stack()",
    "dispatch modes": "torch._C._len_torch_dispatch_stack()",
    "functorch level": "torch._C._functorch.maybe_current_level()",
    "saved tensor hooks": "torch._C._autograd._saved_tensors_hooks_is_enabled()",
    "default dtype": "torch.get_default_dtype()",
    "deterministic algorithms": "torch.are_deterministic_algorithms_enabled()",
}
"""How a script reads each of the settings that `harness/thread_state.py` compares."""


def with_checks(bug: Bug, trial: Trial) -> list[Bug]:
    """List a failing script as it is, and then with each check that might show its failure."""
    assert trial.judgement.failure
    codes = [] if bug.meta.test else _checked(Script(bug), trial, trial.judgement.failure)
    checked = [each for code in codes if (each := with_code(bug, code))]
    # A script that hangs has failed, but plain Python would never say so.
    return [*checked, bug] if trial.judgement.failure.kind == "timeout" else [bug, *checked]


def _checked(script: Script, trial: Trial, failure: Failure) -> Iterator[str]:
    if around := _around(failure, script.bug.meta):
        head, tail = around
        yield "\n\n".join(filter(None, (head, script.bug.code.rstrip(), tail))) + "\n"
    statements = [
        each for line in (trial.call.lines if trial.call else ()) if (each := script.statement_at(line))
    ]
    if not statements:
        return
    if failure.kind == "missing_error":
        yield _until(
            script, statements[-1], script.inside(statements[-1], framing.must_raise(failure, "..."))
        )
    if trial.call and trial.call.made:
        yield from _run_exported(script, statements[0], failure)
    if failure.kind == "error":
        blocks = [node for node in script.nodes if isinstance(node, ast.Try)]
        catching = [node for node in blocks if any(each.lineno in lines_of(node) for each in statements)]
        yield script.changed(script.before(it.body[0], "raise") for node in catching for it in node.handlers)
    if state := next(
        (text for name, text in _STATES.items() if f"state of {name} in" in failure.signature), None
    ):
        outer = next(node for node in script.tree.body if statements[-1].lineno in lines_of(node))
        check = (
            f'state = {state}\n{script.text(outer)}\nassert ({state}) == state, "torch\'s state has changed"'
        )
        yield _until(script, outer, check)
    elif failure.kind == "wrong" and trial.judgement.way == "compile":
        yield from _run_twice(script, statements[-1], failure)


def _around(failure: Failure, meta: Metadata) -> tuple[str, str] | None:
    """Return what goes before and after a script that is over a budget, or whose GPU has yet to report."""
    match failure.kind:
        case "recompile":
            return "", _COUNTS.format(count='counters["stats"]["unique_graphs"]', most=meta.max_graphs)
        case "graph_break":
            return "", _COUNTS.format(
                count='sum(counters["graph_break"].values())', most=meta.max_graph_breaks
            )
        case "warning":
            return _HEARS_WARNINGS, _HAS_NOT_WARNED.format(text=meta.reported_warning)
        case "slow_compile":
            return _STARTS_CLOCK, _WAS_QUICK.format(most=meta.max_compile_ratio)
        case "error" if DEVICE_FAULT in failure.signature:
            return "", f"import torch\n\n{framing.WAITS_FOR_GPU}"
        case "timeout":
            return _GIVES_UP.format(seconds=2 * (meta.timeout or _USUAL_SECONDS) + 20), ""
    return None


def _until(script: Script, statement: ast.stmt, text: str) -> str:
    """Replace a statement, and leave out what follows it, which would need its result."""
    later = [(node, "") for node in script.tree.body if node.lineno > lines_of(statement)[-1]]
    return script.changed([(statement, text), *later]).rstrip() + "\n"


def _run_exported(script: Script, statement: ast.stmt, failure: Failure) -> Iterator[str]:
    """Run a program that the script only exports, on its example inputs."""
    for call in (each for each in script.calls("export") if each.lineno in lines_of(statement)):
        given = dict(zip(("mod", "args", "kwargs"), map(script.text, call.args), strict=False))
        given |= {each.arg or "**": script.text(each.value) for each in call.keywords}
        model, args, kwargs = (given.pop(name, "{}") for name in ("mod", "args", "kwargs"))
        options = "".join(f", {name}={value}" for name, value in given.items())
        compiled, eager = "program.module()(*args, **kwargs)", "model(*args, **kwargs)"
        lines = [
            f"model, args, kwargs = {model}, {args}, {kwargs}",
            f"program = {script.text(call.func)}(model, args, kwargs{options})",
            framing.comparison(failure, compiled, eager, [], False) if failure.kind == "wrong" else compiled,
        ]
        yield _until(script, statement, "\n".join(lines).replace("\n", "\n" + " " * statement.col_offset))


def _run_twice(script: Script, statement: ast.stmt, failure: Failure) -> Iterator[str]:
    """Make a function of the script as far as the failing statement, and compare its two ways of running."""
    if statement not in script.tree.body or not isinstance(statement, ast.Assign | ast.Expr):
        return
    result = statement.value
    if isinstance(result, ast.Call) and script.text(result.func) == "print" and result.args:
        result = result.args[-1]
    earlier = script.tree.body[: script.tree.body.index(statement)]
    imports = [node for node in earlier if isinstance(node, ast.Import | ast.ImportFrom)]
    body = ast.Module([node for node in earlier if node not in imports], [])
    names = sorted({n.id for n in ast.walk(body) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)})
    made = f"({script.text(result)})"
    if failure.signature.startswith("gradient"):
        made = f"{made}, [leaf.grad for leaf in leaves(*globals().values())]"
    lines = [f"global {', '.join(names)}"] * bool(names) + ["torch.manual_seed(0)", ast.unparse(body)]
    parts = [
        "\n".join(dict.fromkeys(["import torch", *map(script.text, imports)])),
        *[_LEAVES] * failure.signature.startswith("gradient"),
        "def run():\n" + textwrap.indent("\n".join([*lines, f"return {made}"]), "    "),
        'with torch.compiler.set_stance("force_eager"):\n    expected = run()\n',
    ]
    for is_strict in (False, True):
        yield "\n\n\n".join(parts) + framing.comparison(failure, "run()", "expected", [], is_strict) + "\n"
