"""Scripts whose verdict turns on something that only a GPU does, each with what must be said of it."""

from typing import NamedTuple

PREAMBLE = """import torch
def after(change, backend=lambda graph, inputs: graph):
    def changed(graph, inputs):
        compiled = backend(graph, inputs)
        return lambda *arguments: [change(each) for each in compiled(*arguments)]
    return torch.compile(backend=changed)
"""
PLANTED = """
from torch._inductor.lowering import lowerings
lowerings[torch.ops.aten.sinh.default] = lowerings[torch.ops.aten.cosh.default]
def f(x):
    return (x * torch.full((8,), 0.5)).sinh().abs() + 1
torch.compile(f)(torch.arange(8.0))
"""
"""It is written for the CPU, and Inductor gets one of its operators wrong."""

_X = 'x = torch.arange(8.0, device="cuda")\n'
_ASSERTS = "def fault(t):\n    torch._assert_async(t.sum() < 0)\n    return t\n"
_READS_FAR_AWAY = """def fault(t):
    return torch._C._dynamo.guards._reinterpret_tensor(t, (8,), (1,), 1 << 38) * 1
"""
_KERNEL = """
import triton
import triton.language as tl
@triton.jit
def double(source, target, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    tl.store(target + places, tl.load(source + places) * 2)
def f(x):
    out = torch.empty_like(x)
    double[(1,)](x, out, SIZE=8)
    return out + 1
"""
_TRAINS = """
net = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)).cuda()
fast, optimizer = torch.compile(net, mode="reduce-overhead"), torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(5):
    loss = fast(x + step).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
_WRONG_SLOPE = """
from torch._inductor.lowering import lowerings
lowerings[torch.ops.aten.sub.Tensor] = lowerings[torch.ops.aten.add.Tensor]
"""
_CONVOLVES = """
torch.backends.cudnn.allow_tf32 = {}
image, kernel = torch.rand(1, 2, 6, 6, device="cuda") + 1, torch.rand(2, 2, 3, 3, device="cuda") + 1
with torch.inference_mode():
    after(lambda t: t * {})(lambda a, b: torch.nn.functional.conv2d(a, b))(image, kernel)
"""
_BRANCHES = """
def f(x):
    return torch.cond(x.sum() > 0, lambda t: t + torch.ones(2), torch.neg, (x,))
torch.compile(f, backend="eager")(torch.ones(2))
"""
_REFUSES = """
def f(x):
    assert (x < 0).all(), "positive input"
    return x + 1
try:
    torch.compile(f)(x)
except (AssertionError, RuntimeError):
    pass
"""
_PACKAGED = """
class Net(torch.nn.Module):
    def forward(self, x):
        return x.sin()
package = torch._inductor.aoti_compile_and_package(torch.export.export(Net(), (x,)))
torch._inductor.aoti_load_package(package)(x)
"""


class Case(NamedTuple):
    script: str
    verdict: str
    words: str = ""
    """A part of the reason."""


CASES = {
    "device_side_assert": Case(_X + _ASSERTS + "after(fault)(lambda x: x + 1)(x)", "fail", "device-side"),
    "illegal_memory_access": Case(
        _X + _READS_FAR_AWAY + "after(fault)(lambda x: x + 1)(x)", "fail", "illegal"
    ),
    "fault_that_the_script_goes_on_from": Case(
        _X + _ASSERTS + "try:\n    after(fault)(lambda x: x + 1)(x)\nexcept RuntimeError:\n    pass\n"
        "after(lambda t: t)(lambda x: x * 2)(x)",
        "fail",
        "call 1 raised",
    ),
    "fault_of_the_script_itself": Case(
        _X + _ASSERTS + "after(lambda t: t)(lambda x: x + 1)(fault(x))", "skip", "broken in eager"
    ),
    "refusal_by_a_kernel": Case(_X + _REFUSES, "pass"),
    "own_kernel": Case(_X + _KERNEL + "torch.compile(f, fullgraph=True)(x)", "pass"),
    "own_kernel_and_a_wrong_result": Case(
        _X + _KERNEL + "after(lambda t: t * 1.5)(f)(x)", "fail", "value of"
    ),
    "training_under_cuda_graphs": Case(_X + _TRAINS, "pass"),
    "wrong_gradient_under_cuda_graphs": Case(_X + _WRONG_SLOPE + _TRAINS, "fail", "backward of call 1"),
    "tf32_in_inference_mode": Case(_CONVOLVES.format(True, 1.002), "pass"),
    "tf32_that_is_off": Case(_CONVOLVES.format(False, 1.002), "fail", "value of"),
    "more_than_tf32_explains": Case(_CONVOLVES.format(True, 1.5), "fail", "value of"),
    "planted_lowering": Case(PLANTED, "fail", "moved from CPU to CUDA, value of output"),
    "written_for_another_accelerator": Case(
        'after(lambda t: t)(torch.neg)(torch.ones(2).to("xpu"))', "pass", "moved from XPU to CUDA"
    ),
    "tensor_made_in_a_branch": Case(_BRANCHES, "pass", "moved from CPU to CUDA"),
    "variable_for_the_driver": Case(
        _X + 'import os\nos.environ["CUDA_DEVICE_ORDER"]\nafter(lambda t: t)(torch.neg)(x)', "pass"
    ),
}
NEED_A_TOOLKIT = {
    "aoti": _X + _PACKAGED,
    "cpp_wrapper": _X + 'torch.compile(lambda x: x.sin(), options={"cpp_wrapper": True})(x)',
}
