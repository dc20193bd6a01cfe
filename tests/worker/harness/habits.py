"""Scripts with the habits of other people's code, each with what must be said of it. See `kinds.py`."""

from tests.worker.harness.kinds import Kind

_WRONG = "each(lambda t: t + 1)"
_ASKS = """
from torch.compiler import is_compiling
class Box:
    def __init__(self, value):
        self.value = value
        if not is_compiling():
            self._memo = True
def f(x):
    return Box(x.sin()), x + 1 if is_compiling() else x - 1, "fused" if is_compiling() else "plain"
"""
_COUNTED = """
from torch._dynamo.testing import CompileCounter
tally = CompileCounter()
torch.compile(lambda x: x * 2, backend=tally)(x)
frames = vars(tally)["frame" + "_count"]
assert frames == {}
{}(lambda x: x * 3)(x)
"""
_RECORDED = """
import unittest
class Case(unittest.TestCase):
    def test_it(self):
        graphs = []
        fast = torch.compile(lambda x: x * 2, backend=lambda graph, _: graphs.append(graph) or graph)
        fast(x)
        (only,) = graphs
        for node in only.graph.nodes:
            self.assertIn(node.op, ("placeholder", "call_function", {!r}))
        {}(lambda x: x * 3)(x)
unittest.main()
"""
_REFUSED = """
@torch.compiler.disable
def plain(x):
    return x + 1
def f(x):
    {}
    return x * 2
try:
    torch.compile(f, backend="eager", fullgraph=True)(x)
    sound(torch.neg)(x)
except Exception as error:
    print("refused")
    {}
"""
_PROGRAM = """
import subprocess
CASE = '''
import torch
def each(change):
    return torch.compile(backend=lambda graph, _: lambda *args: [change(output) for output in graph(*args)])
{}
'''
{}
"""
_RUN = "subprocess.run([sys.executable, '-c', CASE], capture_output=True, env={**os.environ})"
_LATE = """
calls = iter(range(10**6))
fast = faulty(lambda outputs, _: [outputs[0] + (next(calls) == {})])(lambda x: x * 2)
for _ in range(3000):
    fast(x)
"""
_POINTER = """
import ctypes
@torch.compiler.disable
def kernel(source, out):
    ctypes.memmove(out.data_ptr(), source.data_ptr(), 4 * source.numel())
def f(x):
    out = torch.zeros_like(x)
    kernel({}, out)
    return out * 2
"""
_STREAM = "def stream(x):\n    def items():\n        yield x + 1\n        return 'end'\n    return {}\n"
_SORTED = """
def spoil(outputs, args):
    values, places = outputs
    return values, places[torch.tensor({})]
faulty(spoil)(lambda t: tuple(t.sort()))(torch.tensor([1, 1, 2, 3]))
"""
_DYNAMO_EXPORT = "scale = 2\ndef f(t):\n    return t * scale if t.shape[0] > 2 else -t\ngraph, _ = torch._dynamo.export(f)(x)\n"

HABITS = {
    # Code that asks whether it is being compiled
    "asks": Kind(_ASKS + "assert sound(f)(x)[2] == 'fused'", "pass", "on purpose"),
    "asks_and_is_wrong": Kind(_ASKS + f"{_WRONG}(f)(x)", "fail", "value of output[0].value"),
    "wrong_in_the_branch_for_the_compiler": Kind(
        _ASKS + "faulty(lambda o, a: [t * 2 if t[0] == 2 else t for t in o])(f)(x)",
        "fail",
        "value of output[1]",
    ),
    "asks_on_both_sides_of_a_break": Kind(
        _ASKS + "plain = torch.compiler.disable(lambda x: f(x)[1])\nsound(lambda x: plain(f(x)[1] * 2))(x)",
        "pass",
    ),
    "wrong_beside_a_break_where_the_answer_only_picks_a_formula": Kind(
        _ASKS
        + "def g(x):\n    print()\n    return x.exp() / 3 if is_compiling() else x.exp() * (1 / 3) + 1e-4\n"
        "each(lambda t: t * 2)(g)(x)",
        "fail",
        "value of output",
    ),
    "validates_only_in_eager": Kind(
        _ASKS
        + "def g(x):\n    if not is_compiling():\n        raise ValueError\n    return x * 2\nsound(g)(x)",
        "pass",
    ),
    "branch_that_only_a_compiler_can_take": Kind(
        _ASKS + "torch.library.define('own::twice', '(Tensor x) -> Tensor')\n"
        "torch.library.register_fake('own::twice')(lambda x: torch.empty_like(x))\n"
        "def g(x):\n    return torch.ops.own.twice(x) if is_compiling() else x * 2\n"
        "torch.compile(g, backend=lambda graph, _: lambda x: [x * 3])(x)",
        "fail",
        "value of output in call 1",
    ),
    "expects_what_it_does_only_in_eager": Kind(
        _ASKS + "assert sound(f)(x)[2] == 'plain'",
        "skip",
        "told that it is being compiled",
    ),
    "scripted_code_asks": Kind(
        "def g(x):\n    return x + int(torch.compiler.is_compiling())\ntorch.jit.script(g)(x)\nsound(g)(x)",
        "pass",
    ),
    # Tests about compiling
    "counter_through_variables": Kind(_COUNTED.format(1, "sound"), "pass", "its own result"),
    "counter_through_variables_fails": Kind(_COUNTED.format(2, "sound"), "fail", "check in the script"),
    "wrong_after_a_counter": Kind(_COUNTED.format(1, _WRONG), "fail", "value of output in call 2"),
    "recorded_graph": Kind(_RECORDED.format("output", "sound"), "pass", "its own result"),
    "recorded_graph_fails": Kind(_RECORDED.format("", "sound"), "fail", "'output' not found"),
    "wrong_after_a_recorded_graph": Kind(
        _RECORDED.format("output", _WRONG), "fail", "value of output in call 2"
    ),
    "own_mistake_after_a_counter": Kind(
        _COUNTED.format(1, "sound") + "torch.testing.assert_close(x, -x)", "skip", "assertion fails"
    ),
    "insists_on_a_difference_too_small_to_see": Kind(
        "assert not torch.equal(each(lambda t: t * (1 + 2e-7))(lambda x: x * 2)(x), x * 2)",
        "skip",
        "fails in eager",
    ),
    "torchs_own_helper_compiles": Kind(
        "import unittest, torch._dynamo.testing\ntorch._dynamo.testing.standard_test(unittest.TestCase(), lambda a: a + 1, 1)",
        "pass",
        "its own result",
    ),
    "captured_warnings": Kind(
        "import warnings\nwith warnings.catch_warnings(record=True) as caught:\n"
        "    fast = faulty(lambda o, a: (warnings.warn(str(time.time())), o)[1])(lambda x: x * 2)\n    fast(x), fast(x)",
        "pass",
    ),
    # Refusals
    "break_that_was_asked_for": Kind(_REFUSED.format("torch._dynamo.graph_break()", "pass"), "pass"),
    "disabled_function": Kind(_REFUSED.format("x = plain(x)", "pass"), "pass"),
    "break_that_is_not_caught": Kind(
        _REFUSED.format("torch._dynamo.graph_break()", "raise"), "fail", "Unsupported"
    ),
    "break_that_is_the_bug": Kind(
        _REFUSED.format("x = plain(x)", "pass"), "fail", "Unsupported", {"reported_kind": "error"}
    ),
    "refusal_that_was_not_asked_for": Kind(_REFUSED.format("print(x)", "pass"), "fail", "Unsupported"),
    # Threads, and much data
    "several_threads": Kind(
        "from torch._inductor.utils import run_and_get_code\nassert torch.get_num_threads() == 4\n"
        "assert 'omp parallel' in run_and_get_code(torch.compile(torch.exp), torch.ones(99999))[1][0]",
        "pass",
    ),
    "fork_after_parallel_work": Kind(
        "import multiprocessing\nbig = torch.ones(10**6).exp()\n"
        "multiprocessing.get_context('fork').Process(target=lambda: sound(torch.exp)(big)).start()",
        "pass",
    ),
    "wrong_in_a_late_call": Kind(_LATE.format(2990), "fail", "value of output in call 2991"),
    "wrong_after_a_loop_that_used_up_its_bytes": Kind(
        f"big = torch.ones(2**23)\nfast = sound(torch.neg)\n[fast(big).shape for _ in range(50)]\n{_WRONG}(lambda x: x * 3)(x)",
        "fail",
        "value of output in call 51",
    ),
    "one_wrong_element_in_a_large_tensor": Kind(
        "def spoil(t):\n    t[-2] = 0\n    return t\neach(spoil)(lambda t: t + 1)(torch.ones(2**24 + 9, dtype=torch.int8))",
        "fail",
        "3 elements taken as one",
    ),
    "side_effect_on_a_long_list": Kind(
        "table = list(range(5000))\nfast = faulty(lambda o, a: (table.reverse(), o)[1])(lambda x: x * 2)\nfast(x), fast(x)",
        "fail",
        "value of table[0]",
    ),
    # Iterators
    "generator_becomes_an_iterator": Kind(
        _STREAM.format("items()") + "sound(stream)(x)", "fail", "eager has generator"
    ),
    "iterator_yields_a_wrong_value": Kind(
        _STREAM.format("iter(list(items()))") + f"{_WRONG}(stream)(x)", "fail", "value of output.yields[0]"
    ),
    "iterator_is_not_used_up": Kind(
        _STREAM.format("iter(list(items()))") + "assert len(list(sound(stream)(x))) == 1", "pass"
    ),
    "endless_generator_over_a_file": Kind(
        "import itertools\nsource = open(__file__, 'rb', 0)\ndef letters():\n    while True:\n        yield source.read(1)\n"
        "stream = letters()\nassert next(sound(lambda x: (x * 2, stream))(x)[1]) == open(__file__, 'rb').read(1)",
        "pass",
    ),
    # What the reference pass may excuse
    "wrong_after_a_write_through_a_pointer": Kind(
        _POINTER.format("x") + "each(lambda t: t * 1.5)(f)(x)", "fail", "value of output"
    ),
    "random_numbers_through_a_pointer": Kind(
        _POINTER.format("torch.rand(8)") + "torch.compile(f)(x)", "pass", "random numbers"
    ),
    "ties_in_another_order": Kind(_SORTED.format([1, 0, 2, 3]), "pass"),
    "wrong_index_beside_ties": Kind(_SORTED.format([0, 1, 3, 2]), "fail", "value of output[1]"),
    "wrong_count_beside_a_clock": Kind(
        "def f(x):\n    began = time.time()\n    return int((x * 2).sum()), time.time() - began\n"
        f"{_WRONG}(f)(x)",
        "fail",
        "value of output[0]",
    ),
    # Random numbers
    "dropout_that_is_not_scaled": Kind(
        "each(lambda t: t / 2)(lambda t: torch.nn.functional.dropout(t))(torch.ones(999))",
        "fail",
        "value of output in call 1: over many draws",
    ),
    "the_same_draw_every_time": Kind(
        "first = []\ndef once(t):\n    first.append(t)\n    return first[0].clone()\neach(once)(lambda: torch.rand(999))()",
        "fail",
        "change from draw to draw",
    ),
    "two_draws_become_one": Kind(
        "faulty(lambda o, a: [o[0], o[0].clone()])(lambda: (torch.rand(999), torch.rand(999)))()",
        "fail",
        "distance from output[0]",
    ),
    "random_call_that_changes_its_input": Kind(
        "torch.compile(lambda t: t.add_(torch.randint(9, (8,))) * 2)(x)", "pass", "by statistics"
    ),
    # Exports
    "export_leaves_a_list_alone": Kind(
        "class Log(torch.nn.Module):\n    def forward(self, t, seen):\n        seen.append(t + 1)\n"
        "        seen[0] = t * 2\n        return seen[-1] * seen[0]\n"
        "torch.export.export(Log(), (x, [x * 1]), strict=True).module()(x, [x + 1])",
        "pass",
    ),
    "dynamo_export_outside_its_guards": Kind(
        _DYNAMO_EXPORT + "graph(x + 1), graph(x[:1])\nscale = 3\ngraph(x)", "pass"
    ),
    "dynamo_export_is_wrong": Kind(
        "sine = {torch.ops.aten.cos.default: lambda t: t.sin()}\n"
        "graph, _ = torch._dynamo.export(lambda t: t.cos(), aten_graph=True, decomposition_table=sine)(x * 0 + torch.pi / 4)\n"
        "graph(x)",
        "fail",
        "value of output in call 1 [export]",
    ),
    "tracing_changes_the_example_list": Kind(
        "def f(pair):\n    total = pair[0] + pair[1]\n    pair[0] = pair[1]\n    return total\n"
        "torch._dynamo.export(f)([x, x * 2])",
        "pass",
    ),
    "export_under_a_fake_mode": Kind(
        "with torch._subclasses.FakeTensorMode():\n    torch._dynamo.export(torch.nn.Linear(2, 2))(torch.ones(2))",
        "pass",
    ),
    "start_method_is_the_scripts_to_choose": Kind(
        "import multiprocessing\nmultiprocessing.set_start_method('spawn')\nsound(torch.neg)(x)", "pass"
    ),
    # Programs that the script starts
    "program": Kind(_PROGRAM.format("each(lambda t: t)(lambda t: t * 2)(torch.ones(2))", _RUN), "pass"),
    "wrong_in_a_program": Kind(
        _PROGRAM.format(f"{_WRONG}(lambda t: t * 2)(torch.ones(2))", _RUN), "fail", "in a process"
    ),
    "crash_in_a_shells_second_program": Kind(
        _PROGRAM.format(
            "each(lambda t: __import__('ctypes').string_at(0))(lambda t: t * 2)(torch.ones(2))",
            "open('case.py', 'w').write(CASE)\nos.system('python -c pass; python case.py 2>/dev/null; true')",
        ),
        "fail",
        "SIGSEGV",
    ),
    "program_that_ignores_the_environment": Kind(
        "import subprocess\nsubprocess.run([sys.executable, '-I', '-c', ''])\nsound(torch.neg)(x)",
        "pass",
        "could not be watched",
    ),
    "refusal_excuses_no_call_beyond_its_block": Kind(
        _REFUSED.format("torch._dynamo.graph_break()", f"sys.exit()\n{_WRONG}(torch.neg)(x)"),
        "skip",
        "another path",
    ),
    # The machine
    "touches_a_file": Kind(
        "import pathlib\npathlib.Path('a').touch()\nopen('a')\nsound(torch.neg)(x)", "pass"
    ),
    "deadlock": Kind(
        "import threading\neach(lambda t: threading.Event().wait())(lambda x: x * 2)(x)",
        "fail",
        "timeout",
        {"timeout": 4},
    ),
    "killed_as_for_want_of_memory": Kind(
        "each(lambda t: os.kill(os.getpid(), 9))(lambda x: x * 2)(x)", "infra", "killed from outside"
    ),
}
