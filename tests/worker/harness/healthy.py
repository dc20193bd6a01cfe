"""Programs with no bug in them, chosen to tempt the oracle into an alarm."""

PREAMBLE = """
import collections, dataclasses, random, time
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
"""

HEALTHY = {
    "dropout": "torch.compile(lambda x: F.dropout(x, 0.5) + 1)(torch.ones(64))",
    "dropout_backward": """
net = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5))
torch.compile(net)(torch.randn(4, 8)).square().sum().backward()
""",
    "randn_inside_then_more_inputs": """
f = torch.compile(lambda x: (x + torch.randn(16), x * 2))
for _ in range(3):
    f(torch.randn(16))
""",
    "one_random_bit": "f = torch.compile(lambda: torch.rand(1) > 0.5)\n[f() for _ in range(8)]",
    "random_shape": "torch.compile(lambda x: x[torch.rand(64) > 0.5])(torch.arange(64.0))",
    "random_output_feeds_next_call": """
noise = torch.compile(lambda: torch.rand(32))()
torch.compile(lambda x: (x * 10).floor().long())(noise)
""",
    "reseeded_check_of_random_values": """
f = lambda x: x + torch.rand(16)
x = torch.ones(16)
torch.manual_seed(1); want = f(x)
torch.manual_seed(1); got = torch.compile(f)(x)
torch.testing.assert_close(got, want)
""",
    "numpy_random_inside": "torch.compile(lambda x: x + torch.from_numpy(np.random.rand(8)))(torch.ones(8))",
    "python_random_inside": "torch.compile(lambda x: x * random.random())(torch.ones(8))",
    "unseeded_inputs": "torch.compile(torch.exp)(torch.from_numpy(np.random.default_rng().random(8)))",
    "own_generator": """
g = torch.Generator().manual_seed(3)
torch.compile(lambda x: x + torch.rand(8, generator=g))(torch.ones(8))
""",
    "empty": """
junk = [torch.rand(999) for _ in range(9)]; del junk
torch.compile(lambda x: (torch.empty(999), torch.empty_like(x, dtype=torch.int64)))(torch.ones(999))
""",
    "half_filled_empty": """
def f(x):
    out = torch.empty(2, 500)
    out[0] = x * 2
    return out
torch.compile(f)(torch.rand(500))
""",
    "bfloat16_reduction": "torch.compile(lambda x: (x * 1.1 + 0.3).sum(1))(torch.randn(16, 4096).bfloat16())",
    "float16_reduction": "torch.compile(lambda x: (x * 1.1).softmax(1).var(1) * x.sum())(torch.randn(16, 999).half())",
    "bfloat16_cancellation": """
torch.compile(lambda x: ((x * 3.3 + 100) - 100).mean(0))(torch.randn(64, 64).bfloat16())
""",
    "bfloat16_argmax": "torch.compile(lambda x: (x * 1.7 + 30).argmax(1))(torch.randn(256, 64).bfloat16())",
    "float16_overflow_in_eager_only": "torch.compile(lambda x: x * x / x)(torch.full((8,), 300.0).half())",
    "long_float32_sum": "torch.compile(lambda x: (x - x.mean()).sum())(torch.rand(2_000_000) + 100)",
    "autocast_loss": """
net, x = nn.Sequential(nn.Linear(64, 64), nn.GELU()), torch.randn(8, 64)
with torch.autocast("cpu", dtype=torch.bfloat16):
    loss = torch.compile(lambda: (net(x) * 1.3).float().mean())()
loss.backward()
""",
    "batch_norm_training": """
net = torch.compile(nn.BatchNorm1d(8))
for _ in range(3):
    net(torch.randn(16, 8)).sum().backward()
""",
    "training_loop": """
net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1, bias=False))
fast, optimizer = torch.compile(net), torch.optim.Adam(net.parameters(), lr=0.3)
for _ in range(40):
    optimizer.zero_grad()
    F.mse_loss(fast(torch.randn(32, 8)), torch.randn(32, 1)).backward()
    optimizer.step()
""",
    "compiled_optimizer_step": """
net = nn.Linear(4, 4)
optimizer = torch.optim.AdamW(net.parameters())
net(torch.randn(2, 4)).sum().backward()
torch.compile(optimizer.step)()
""",
    "unused_output_gradient": """
a, b = torch.randn(4, requires_grad=True), torch.randn(4, requires_grad=True)
torch.compile(lambda a, b: (a.sin(), b.cos()), backend="aot_eager")(a, b)[0].sum().backward()
""",
    "ties_in_sort": "torch.compile(lambda x: (x.sort(), (x * 1).topk(5), x.argsort()))(torch.randint(3, (200,)))",
    "dict_output": "torch.compile(lambda x: {'a': x + 1, 'b': [x * 2, None, 3], 'n': x.shape})(torch.ones(4))",
    "dataclass_output": """
@dataclasses.dataclass
class Pair:
    low: torch.Tensor
    label: str
torch.compile(lambda x: Pair(x - 1, "x"))(torch.ones(4))
""",
    "generator": """
def steps(x):
    for i in range(3):
        yield x * i
list(torch.compile(steps, backend="eager")(torch.ones(4)))
torch.compile(lambda x: sum(steps(x)), backend="aot_eager")(torch.ones(4))
""",
    "nan_and_infinity": "torch.compile(lambda x: (x.log(), 1 / x))(torch.tensor([-1.0, 0.0, 1.0]))",
    "views_and_mutation": """
def f(x):
    x.add_(1)
    return x.view(2, 2), x.t()[1:], x
torch.compile(f, backend="aot_eager")(torch.ones(4))
""",
    "clock": "torch.compile(lambda x: (x + 1, time.time(), time.time_ns()), backend='eager')(torch.ones(2))",
    "timed_loop": """
f, stop = torch.compile(torch.relu, backend="eager"), None
while stop is None or time.time() < stop:
    f(torch.randn(2))
    stop = stop or time.time() + 0.2
""",
    "item": "torch.compile(lambda x: (x * 1.1).sum().item())(torch.randn(999).bfloat16())",
    "complex_and_sparse": """
f = torch.compile(lambda z, s: (torch.fft.fft(z).conj(), s * 2), backend="eager")
f(torch.randn(8, dtype=torch.cfloat), torch.eye(3).to_sparse())
""",
    "cond": "torch.compile(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))(torch.ones(3))",
    "compiled_module_is_real": """
import copy
fast = torch.compile(nn.Linear(2, 2), backend="eager")
assert isinstance(fast._orig_mod, nn.Linear) and "_orig_mod.weight" in fast.state_dict()
copy.deepcopy(fast)(torch.ones(2))
""",
    "threads": """
torch.set_num_threads(2)
torch.compile(lambda x: x.exp().sum(1))(torch.rand(512, 512))
""",
}
