"""Scripts whose bugs are no wrong tensor and no exception, each with what must be said of it.

They use the `faulty` and `each` backends of `faulty.PREAMBLE`. `sound` is a backend that changes nothing.
"""

from typing import NamedTuple

from tests.worker.harness import faulty

PREAMBLE = faulty.PREAMBLE + "sound = torch.compile(backend='eager')\n"


class Kind(NamedTuple):
    script: str
    verdict: str
    words: str = ""
    """A part of the signature or the reason."""
    meta: dict | None = None


_TICKER = """
class Ticker(torch.nn.Module):
    ticks = 0
    def forward(self, t):
        self.ticks += 1
        return t.relu()
"""
_BROKEN_TWICE = (
    "def f(x):\n    for _ in (1,):\n        x = x + 1\n    torch._dynamo.graph_break()\n    return x * 2\n"
)
_STRICT = _BROKEN_TWICE + "strict = torch.compile(f, backend='eager', fullgraph={})\n"
_LATE_HOOK = """
net = sound(torch.nn.Sequential(torch.nn.Linear(8, 2)))
{before}
taps = []
net._orig_mod[0].register_forward_hook(lambda layer, args, out: taps.append(out.sum()))
net(x)
"""
_CHECKPOINT = """
from torch.utils.checkpoint import checkpoint
checkpoint({}(lambda t: t.sin().cos()), x.requires_grad_(), use_reentrant=False).sum().backward()
"""
_LOOKS = """
import weakref
def in_a_cycle(outputs, arguments):
    cycle = [arguments]
    cycle.append(cycle)
    return outputs
def main():
    given = torch.ones(3)
    watch = weakref.ref(given)
    {}(lambda t: t * 2)(given)
    del given
    print(watch() is None)
main()
"""
_OWN_DRAW = """
class Thin(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t):
        ctx.mask = torch.rand_like(t) > 0.5
        return t * ctx.mask
    @staticmethod
    def backward(ctx, g):
        return g * {mask}
thin = torch.compile(lambda t: t * (torch.rand_like(t) > 0.5), backend=lambda graph, _: lambda t: [Thin.apply(t)])
thin(torch.ones(64, requires_grad=True)).sum().backward()
"""
_RANDOM = "torch._dynamo.reset()\nimport torch._inductor.config as config\nconfig.fallback_random = {}\n"
_WARNING = """
import warnings
def noisy(graph, inputs):
    warnings.warn("cannot trace the builtin")
    return graph
with warnings.catch_warnings(record=True):
    torch.compile(lambda x: x * 2, backend={})(x)
"""
_BUSY = "def busy(seconds):\n    stop = time.process_time() + seconds\n    while time.process_time() < stop: pass\n"
_UNITTEST = """
import unittest
from torch._dynamo.testing import CompileCounter
class Case(unittest.TestCase):
    def test_it(self):
        counter = CompileCounter()
        fast = torch.compile(lambda x: x * 2, backend=counter, dynamic=False)
        fast(x)
        self.assertEqual(counter.frame_count, 1)
        fast(x[{}:])
        self.assertEqual(counter.frame_count, 1)
unittest.main()
"""
_THREADS = """
import threading
f = {}(lambda t: t * 2)
threads = [threading.Thread(target=lambda n: [f(torch.ones(n + i)) for i in range(3)], args=(n,)) for n in (2, 9)]
[each.start() for each in threads]
"""
_CHILD = """
import multiprocessing
def work():
    {}(lambda t: t * 2)(x)
if __name__ == "__main__":
    multiprocessing.get_context("{}").Process(target=work).start()
"""
_RANKS = """
import torch.distributed as dist
def rank_main(rank):
    dist.init_process_group("gloo", "tcp://127.0.0.1:29511", rank=rank, world_size=2)
    def summed(t):
        t = t * 2
        dist.all_reduce(t)
        return t + 1
    (each(lambda t: t + rank) if {} else sound)(summed)(x + rank)
    dist.destroy_process_group()
if __name__ == "__main__":
    torch.multiprocessing.start_processes(rank_main, nprocs=2, start_method="fork")
"""
_WRONG = "each(lambda t: t + 1)"
_NET = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.calls = torch.nn.BatchNorm1d(4), 0
    def forward(self, t):
        self.calls += 1
        return {"out": torch.nn.functional.dropout(self.norm(t)) + self.calls}
net, rows = Net(), torch.randn(3, 4)
"""

KINDS = {
    # Python's side effects
    "hook_ignored": Kind(_LATE_HOOK.format(before="net(x)"), "fail", "structure of taps[0]"),
    "hook_run": Kind(_LATE_HOOK.format(before=""), "pass"),
    "callback_run_only_when_compiled": Kind(
        "seen = []\nfast = faulty(lambda o, a: (seen.append(1), o)[1])(lambda x: x * 2)\nfast(x)\nfast(x)",
        "fail",
        "structure of seen[1] in call 2",
    ),
    "hook_sees_another_gradient": Kind(
        """
def main():
    seen, w = [], x.clone().requires_grad_()
    middle = w.detach().requires_grad_() * 1
    middle.register_hook(lambda g: seen.append(float(g.sum())) or g * 0)
    each(lambda t: 2 * t - t.detach())(lambda t: t * 2)(middle).sum().backward()
main()
""",
        "fail",
        "seen[0] in the backward",
    ),
    "cached_function_runs_again": Kind(
        """
import functools
misses = 0
@functools.cache
def scale():
    global misses
    misses += 1
    return 2
fast = sound(lambda x: x * scale())
fast(x), fast(x)
""",
        "fail",
        "value of misses in call 2",
    ),
    "times_and_addresses": Kind(
        """
log, began = [], time.perf_counter()
def f(x):
    log.append((int(100 * (time.perf_counter() - began)), str(time.time())))
    return x * 2
def g(x):
    y = x + 1
    log.append({id(y): f"{object()} at {y.data_ptr()}"})
    return y
sound(f)(x), sound(g)(x)
""",
        "pass",
        "a call reads a clock",
    ),
    "large_variable": Kind(
        "table = list(range(100_000))\nsound(lambda x: x * 2)(x)",
        "pass",
        "side effects on it were not compared",
    ),
    "spying_backend": Kind(
        """
graphs, runs = [], []
def spy(graph, inputs):
    graphs.append((graph, inputs))
    return lambda *args: (runs.append(1), graph(*args))[1]
fast = torch.compile(lambda x: x.sin() + len(graphs) * 0, backend=spy)
fast(x), fast(x)
assert len(runs) == 2
print(graphs[0][0].code)
""",
        "pass",
    ),
    "flag_set_only_when_compiling": Kind(
        "was = []\ndef f(x):\n    if torch.compiler.is_compiling():\n        was.append(1)\n    return x * 2\n"
        "sound(f)(x)\nassert was",
        "pass",
    ),
    # torch's state for the thread
    "autocast_leaks": Kind(
        "faulty(lambda o, a: (torch.autocast_increment_nesting(), o)[1])(lambda x: x * 2)(x)",
        "fail",
        "state of autocast nesting",
    ),
    "state_leaks_from_a_call_that_raises": Kind(
        """
def leaky(graph, inputs):
    def run(*args):
        torch.set_default_dtype(torch.float64)
        return graph(*args)
    return run
try:
    torch.compile(lambda x, i: x[i], backend=leaky)(x, torch.tensor([99]))
except IndexError:
    pass
""",
        "fail",
        "state of default dtype",
    ),
    "state_set_in_both": Kind("sound(lambda x: (torch.set_grad_enabled(False), x * 2)[1])(x)", "pass"),
    "input_kept_alive": Kind(
        "import weakref\nwatch = weakref.ref(x)\nfaulty(lambda o, a: (setattr(os, 'kept', a), o)[1])(lambda t: t * 2)(x)\ndel x",
        "fail",
        "lifetime of watch",
    ),
    "input_kept_until_a_collection": Kind(_LOOKS.format("faulty(in_a_cycle)"), "fail", "lifetime of watch"),
    "input_freed_before_a_look": Kind(_LOOKS.format("sound"), "pass"),
    "weak_reference_called_in_a_whole_graph": Kind(
        "import weakref\nwatch = weakref.ref(x)\n"
        "torch.compile(lambda t: t + watch(), backend='eager', fullgraph=True)(x)\nprint(watch())",
        "pass",
    ),
    "input_freed": Kind(
        "import weakref\nwatch = weakref.ref(x)\nsound(lambda t: t * 2)(x)\ndel x\nassert not watch()", "pass"
    ),
    # Random numbers
    "backward_draws_again": Kind(_OWN_DRAW.format(mask="(torch.rand_like(g) > 0.5)"), "fail", "random draw"),
    "backward_keeps_the_draw": Kind(_OWN_DRAW.format(mask="ctx.mask"), "pass", "compared only by statistics"),
    "other_draws_under_fallback_random": Kind(
        _RANDOM.format(True) + "each(lambda t: t.flip(0))(lambda x: x + torch.rand(8))(x * 0)",
        "fail",
        "value of output",
    ),
    "same_draws_under_fallback_random": Kind(
        "torch.compile(lambda x: x + torch.rand(8), options={'fallback_random': True})(x)", "pass"
    ),
    # Checkpoints, which end a recomputation with an exception
    "checkpoint_around_a_call": Kind(_CHECKPOINT.format("sound"), "pass"),
    "wrong_gradient_under_a_checkpoint": Kind(
        _CHECKPOINT.format("each(lambda t: 2 * t - t.detach())"), "fail", "gradient"
    ),
    # Budgets
    "too_many_graphs": Kind(
        _TICKER + "fast = sound(Ticker())\n[fast(x) for _ in range(4)]",
        "fail",
        "breaks max_graphs",
        {"max_graphs": 3},
    ),
    "graphs_within_budget": Kind(
        _TICKER + "fast = sound(Ticker())\n[fast(x) for _ in range(4)]", "pass", "", {"max_graphs": 4}
    ),
    "recompile_limit": Kind(
        _TICKER + "fast = sound(Ticker())\n[fast(x) for _ in range(12)]", "pass", "recompile limit"
    ),
    "too_many_breaks": Kind(
        _BROKEN_TWICE + "sound(f)(x)", "fail", "graph breaks: 1", {"max_graph_breaks": 0}
    ),
    "breaks_within_budget": Kind(_BROKEN_TWICE + "sound(f)(x)", "pass", "", {"max_graph_breaks": 1}),
    "explained_breaks": Kind(
        _BROKEN_TWICE + "assert torch._dynamo.explain(f)(x).graph_break_count == 0",
        "fail",
        "check in the script",
    ),
    "warning": Kind(
        _WARNING.format("noisy"), "fail", "breaks reported_warning", {"reported_warning": "cannot trace"}
    ),
    "no_warning": Kind(_WARNING.format("'eager'"), "pass", "", {"reported_warning": "cannot trace"}),
    "slow_code": Kind(
        _BUSY + "faulty(lambda o, a: (busy(0.01), o)[1])(lambda x: x @ x)(torch.ones(64, 64))",
        "fail",
        "breaks max_slowdown",
        {"max_slowdown": 20},
    ),
    "waiting_is_not_slow_code": Kind(
        "faulty(lambda o, a: (time.sleep(0.1), o)[1])(lambda x: x @ x)(torch.ones(512, 512))",
        "pass",
        "",
        {"max_slowdown": 4},
    ),
    # Refusals, and the script's own assertions
    "refusal_given": Kind(
        _STRICT.format(True) + "strict(x)\nstrict(x)", "pass", "", {"expects_refusal": "Unsupported"}
    ),
    "refusal_missing": Kind(
        _STRICT.format(False) + "strict(x)",
        "fail",
        "breaks expects_refusal",
        {"expects_refusal": "Unsupported"},
    ),
    "another_refusal": Kind(
        "torch.compile(lambda x: x * 2, backend=broken_backend)(x)",
        "fail",
        "KeyError",
        {"expects_refusal": "Unsupported"},
    ),
    "expected_exception": Kind(
        _STRICT.format(True)
        + "import unittest\nwith unittest.TestCase().assertRaises(RuntimeError):\n    strict(x)\n"
        "sound(torch.neg)(x)",
        "pass",
    ),
    "expected_exception_missing": Kind(
        _STRICT.format(False) + "import unittest\nunittest.TestCase().assertRaises(RuntimeError, strict, x)",
        "fail",
        "expects RuntimeError",
    ),
    "expected_exception_is_the_bug": Kind(
        _STRICT.format(True) + "import unittest\nunittest.TestCase().assertRaises(RuntimeError, strict, x)",
        "fail",
        "Unsupported",
        {"reported_kind": "error"},
    ),
    "difference_after_an_expected_exception": Kind(
        _STRICT.format(True)
        + "import unittest\nwith unittest.TestCase().assertRaises(RuntimeError):\n    strict(x)\n"
        f"{_WRONG}(lambda x: x * 3)(x)",
        "fail",
        "value of output in call 2",
    ),
    "counter_check_holds": Kind(_UNITTEST.format(0), "pass"),
    "counter_check_fails": Kind(_UNITTEST.format(1), "fail", "2 != 1"),
    "counter_check_is_broken": Kind(
        "sound(torch.neg)(x)\nassert torch._dynamo.utils.counters.nope", "skip", "nope"
    ),
    "check_fails_in_both": Kind(
        "assert sound(lambda x: x * 2)(x).sum() == 0", "skip", "fails in both passes"
    ),
    "comparison_fails_in_both": Kind(
        "torch.testing.assert_close(sound(lambda x: x * 2)(x), x)", "skip", "fails in both passes"
    ),
    "insists_on_an_exception": Kind(
        "try:\n    sound(lambda x: x * 2)(x)\nexcept RuntimeError:\n    sys.exit(0)\nsys.exit('not reproduced')",
        "pass",
    ),
    "insists_on_a_dtype": Kind("assert sound(lambda x: x * 2)(x).dtype != x.dtype", "pass"),
    # Threads and processes
    "threads": Kind(_THREADS.format("sound"), "pass", "threads share"),
    "wrong_in_a_thread": Kind(_THREADS.format(_WRONG), "fail", "value of output in a call in a thread"),
    "pool_of_threads": Kind(
        "from concurrent.futures import ThreadPoolExecutor\nf = sound(lambda t, n: t * n)\n"
        "list(ThreadPoolExecutor(3).map(lambda n: f(x + n, n % 2), range(12)))",
        "pass",
    ),
    "check_fails_in_a_thread": Kind(
        "import threading\ndef work():\n    assert torch.equal(each(lambda t: t * (1 + 2e-7))(lambda x: x * 2)(x), x * 2)\n"
        "threading.Thread(target=work).start()",
        "fail",
        "check in the script",
    ),
    "forked_child": Kind(_CHILD.format("sound", "fork"), "pass"),
    "wrong_in_a_forked_child": Kind(_CHILD.format(_WRONG, "fork"), "fail", "in a process"),
    "wrong_in_a_spawned_child": Kind(_CHILD.format(_WRONG, "spawn"), "fail", "in a process"),
    "crash_in_a_child": Kind(
        _CHILD.format("each(lambda t: __import__('ctypes').string_at(0))", "fork"), "fail", "SIGSEGV"
    ),
    "wrong_in_a_loader": Kind(
        f"f = {_WRONG}(lambda t: t * 2)\n"
        "list(torch.utils.data.DataLoader([x, x + 1], num_workers=2, collate_fn=lambda rows: f(rows[0])))",
        "fail",
        "in a process",
    ),
    "two_ranks": Kind(_RANKS.format(False), "pass"),
    "wrong_on_one_rank": Kind(_RANKS.format(True), "fail", "in a process"),
    # Export
    "exported_module_trains": Kind(
        _NET + "module = torch.export.export(net, (rows,)).module()\n"
        "for _ in range(2):\n    module(rows * 2)['out'].sum().backward()\nassert net.calls < 2",
        "pass",
    ),
    "exported_then_compiled": Kind(
        _NET + "sound(torch.export.export(net.eval(), (rows,)).module())(rows)", "pass"
    ),
    "edited_graph": Kind(
        """
class Sine(torch.nn.Module):
    def forward(self, t):
        return t.sin()
program = torch.export.export(Sine(), (x,))
list(program.graph.nodes)[1].target = torch.ops.aten.cos.default
program.module()(x)
""",
        "pass",
        "no eager module",
    ),
    "export_leaks_through_a_hook": Kind(
        _NET + "kept = []\nnet.register_forward_hook(lambda module, *_: kept.extend(module.buffers()))\n"
        "torch.export.export(net, (rows,))",
        "fail",
        "left a FakeTensor",
    ),
    "export_refuses": Kind(
        "class Branch(torch.nn.Module):\n    def forward(self, t):\n        return t if t.sum() > 0 else -t\n"
        "torch.export.export(Branch(), (x,))",
        "fail",
        "[export]",
    ),
    "export_of_a_broken_module": Kind(
        "torch.export.export(torch.nn.Linear(3, 3), (x,))", "skip", "broken in eager"
    ),
    "export_with_a_missing_option": Kind(
        "torch.export.export(torch.nn.ReLU(), (x,), gone=1)", "skip", "absent"
    ),
    "forgotten_breakpoint": Kind("breakpoint()\nsound(torch.neg)(x)", "pass"),
    # Honest reasons
    "file_outside": Kind(
        "open('/root/.profile').read()\nsound(torch.neg)(x)", "skip", "outside its own folder"
    ),
    "compiler_writes_outside": Kind(
        "torch.compile(torch.neg, backend=lambda graph, inputs: os.mkdir('/usr/saved_arguments'))(x)",
        "skip",
        "outside its own folder",
    ),
    "network": Kind(
        "import socket\nsocket.create_connection(('127.0.0.1', 9), 1)\nsound(torch.neg)(x)",
        "skip",
        "a socket",
    ),
    "allocation": Kind("sound(torch.neg)(torch.empty(10**10))", "skip", "memory limit"),
    "large_file": Kind(
        "open('f', 'wb').truncate(10**10)\nsound(torch.neg)(x)", "skip", "larger than the limit"
    ),
}
