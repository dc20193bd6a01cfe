"""Each way to compile, on the real build and on one with a fault planted in torch for that way."""

import contextlib
import zipfile

import pytest

from compilewatch_common.overlays import pack
from compilewatch_common.settings import load_settings
from compilewatch_common.targets import CommitOverlay
from compilewatch_worker.running.worker import Setup, Worker
from tests.support.wheels import FAULT

pytestmark = pytest.mark.torch

_SWAPPING = """
def _swapping(make, old, new, program=lambda result: result):
    def made(*args, **kwargs):
        result = make(*args, **kwargs)
        for node in program(result).graph.nodes:
            if node.target == getattr(torch.ops.aten, old).default:
                node.target = getattr(torch.ops.aten, new).default
        return result
    return made
"""
_KERNEL = "\n{}.py_kernels[DispatchKey.CompositeExplicitAutograd] = {}\n"
PLANTED = {
    "torch/_inductor/lowering.py": FAULT,
    "torch/export/_trace.py": _SWAPPING + "_export = _swapping(_export, 'tan', 'sin')",
    "torch/export/exported_program.py": _SWAPPING
    + "_decompose_exported_program = _swapping(_decompose_exported_program, 'atan', 'sin')",
    "torch/export/pt2_archive/_package.py": _SWAPPING
    + "load_pt2 = _swapping(load_pt2, 'erf', 'sin', lambda it: it.exported_programs.get('model') or "
    "torch.fx.symbolic_trace(torch.nn.Identity()))",
    "torch/_dynamo/compiled_autograd.py": """
_sound = call_accumulate_grad
def call_accumulate_grad(variable, old, new, hooks):
    return _sound(variable, old, new * 2, hooks)
""",
    "torch/_higher_order_ops/cond.py": _KERNEL.format("cond_op", "lambda p, t, f, xs: (f if p else t)(*xs)"),
    "torch/_higher_order_ops/while_loop.py": _KERNEL.format(
        "while_loop_op", "lambda c, b, xs, more: b(*xs, *more)"
    ),
    "torch/_higher_order_ops/scan.py": _KERNEL.format(
        "scan_op", "lambda f, init, xs, more: scan_op_dense(f, init, [x.flip(0) for x in xs], more)"
    ),
    "torch/_higher_order_ops/flex_attention.py": """
_sound = math_attention
math_attention = lambda query, *rest, **more: _sound(query * 2, *rest, **more)
""",
}

PREAMBLE = """
import io, torch
from torch._higher_order_ops import scan, while_loop
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.gain = function, torch.nn.Parameter(torch.full((2, 8), 2.0))
    def forward(self, t):
        return self.function(t) * self.gain
x = torch.linspace(0.1, 1, 8)
"""
# name: (script, way)
WAYS = {
    "export": ("torch.export.export(Apply(torch.tan), (x,))", "export"),
    "strict_export": ("torch.export.export(Apply(torch.tan), (x,), strict=True)", "export"),
    "exported_module": ("torch.export.export(Apply(torch.tan), (x * 0,)).module()(x)", "export"),
    "decompositions": ("torch.export.export(Apply(torch.atan), (x,)).run_decompositions()", "export"),
    "save_and_load": (
        "torch.export.save(torch.export.export(Apply(torch.erf), (x,)), 'a.pt2')\ntorch.export.load('a.pt2')",
        "export",
    ),
    "inductor": (
        "from torch.fx.experimental.proxy_tensor import make_fx\n"
        "torch._inductor.compile(make_fx(lambda t: t.sinh())(x), [x])(x)",
        "inductor",
    ),
    "compiled_autograd": (
        "with torch._dynamo.compiled_autograd._enable(torch.compile(backend='eager')):\n"
        "    x.requires_grad_().sin().sum().backward()",
        "compiled_autograd",
    ),
    "cond": ("torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,))", "higher_order"),
    "while_loop": (
        "while_loop(lambda i, t: i < 3, lambda i, t: (i + 1, t * 2), (torch.tensor(0), x))",
        "higher_order",
    ),
    "scan": ("scan(lambda c, t: (c / 2 + t, {'y': c * t}), torch.zeros(()), x)", "higher_order"),
    "flex_attention": (
        "q, bias = torch.randn(1, 4, 16, 8), torch.randn(4)\n"
        "mask = create_block_mask(lambda b, h, i, j: i > j, None, None, 16, 16, device='cpu')\n"
        "flex_attention(q, q[:, :2], q[:, 2:], lambda s, b, h, i, j: s + bias[h] * j, mask, enable_gqa=True)",
        "higher_order",
    ),
}
SLOW_WAYS = {
    "package": (
        "torch._inductor.aoti_compile_and_package(torch.export.export(Apply(torch.sinh), (x,)))",
        "aoti",
    ),
    "loaded_package": (
        "file = torch._inductor.aoti_compile_and_package(torch.export.export(Apply(torch.sinh), (x,)), "
        "package_path='a.pt2')\nmodel = torch._inductor.aoti_load_package(file)\n"
        "model.load_constants({'gain': torch.full((2, 8), 3.0)}, check_full_update=True)\nmodel(x)",
        "aoti",
    ),
}


@pytest.mark.parametrize(
    "ways", [WAYS, pytest.param(SLOW_WAYS, marks=pytest.mark.scenario)], ids=["quick", "aoti"]
)
def test_a_fault_planted_in_torch_is_caught_and_the_script_passes_without_it(
    ways, lab, build, torch_wheel, judge_all, task
):
    tasks = {name: task(PREAMBLE + script, {"timeout": 900}) for name, (script, _) in ways.items()}
    sound = dict(zip(ways, judge_all(list(tasks.values())), strict=True))
    assert {name: outcome.log for name, outcome in sound.items() if outcome.verdict != "pass"} == {}
    assert all(outcome.graphs for outcome in sound.values())

    with zipfile.ZipFile(torch_wheel) as wheel:
        files = {path: pack(wheel.read(path) + b"\n" + fault.encode()) for path, fault in PLANTED.items()}
    with contextlib.closing(Worker(load_settings(lab))) as worker:
        overlay = CommitOverlay(sha="planted", files=files)
        found = {
            id(t): o for t, o in worker.attempt_all(Setup(build, "cpu", overlay), list(tasks.values()), print)
        }
    faulty = {name: found[id(each)] for name, each in tasks.items()}
    assert {name: (o.kind, o.way, o.signature and o.signature.split()[-1]) for name, o in faulty.items()} == {
        name: ("wrong", way, f"[{way}]") for name, (_, way) in ways.items()
    }, {name: outcome.reason for name, outcome in faulty.items()}
