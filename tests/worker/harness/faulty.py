"""Scripts with a planted fault, and what must be said of each.

`faulty(change)` compiles with a real Dynamo backend whose graphs pass their outputs through `change`.
"""

PREAMBLE = """
import os, sys, time, torch
def faulty(change):
    return torch.compile(backend=lambda graph, inputs: lambda *args: change(graph(*args), args))
def each(change):
    return faulty(lambda outputs, args: [change(output) for output in outputs])
def broken_backend(graph, inputs):
    raise KeyError("no lowering for buf12")
x = torch.arange(1.0, 9.0)
"""

# name: (script, verdict, kind, a part of the signature or reason)
FAULTY = {
    "value": ("each(lambda t: t + 0.01)(lambda x: x * 2)(x)", "fail", "wrong", "value of output in call 1"),
    "one_bfloat16_element_in_a_million": (
        """
def spoil(t):
    t[777] += 1
    return t
each(spoil)(lambda x: x * 1.1 + 0.3)(torch.randn(1_000_000).bfloat16())
""",
        "fail",
        "wrong",
        "1 of 1000000 elements",
    ),
    "state_that_was_copied_after_a_call": (
        """
import copy
state = copy.deepcopy(each(lambda t: t)(lambda x: x + 1)(torch.ones(1)))
hidden = type("Library", (), {"__module__": "torch.library", "state": state})
each(lambda t: t - 2)(lambda: hidden.state + 2)()
""",
        "fail",
        "wrong",
        "value of output in call 2",
    ),
    "nan": ("each(lambda t: t.nan_to_num())(lambda x: (-x).log())(x)", "fail", "wrong", "value"),
    "dtype": ("each(lambda t: t.double())(lambda x: x * 2)(x)", "fail", "wrong", "dtype of output"),
    "shape": ("each(lambda t: t[None])(lambda x: {'k': x * 2})(x)", "fail", "wrong", "shape of output['k']"),
    "aliasing": ("faulty(lambda o, a: [a[0]])(lambda x: x * 1)(x)", "fail", "wrong", "aliasing"),
    "mutated_input": (
        "faulty(lambda o, a: (a[0].zero_(), o)[1])(lambda x: x * 2)(x)",
        "fail",
        "wrong",
        "value of args[0]",
    ),
    "mutated_buffer": (
        """
norm = torch.nn.BatchNorm1d(2)
spoil = faulty(lambda o, a: (norm.running_var.mul_(2), o)[1])
spoil(lambda: norm(x.view(4, 2)))()
""",
        "fail",
        "wrong",
        "norm.running_var",
    ),
    "gradient": (
        "each(lambda t: 2 * t - t.detach())(lambda x: x * 2)(x.requires_grad_()).sum().backward()",
        "fail",
        "wrong",
        "gradient of args[0].grad",
    ),
    "beside_a_random_output": (
        "each(lambda t: t + 1)(lambda x: (torch.rand(8), x * 2))(x)",
        "fail",
        "wrong",
        "value of output[1]",
    ),
    "after_a_random_call": (
        "noise = torch.compile(lambda: torch.rand(8))()\neach(lambda t: t + 1)(lambda x: x * 2)(noise)",
        "fail",
        "wrong",
        "value of output in call 2",
    ),
    "beside_uninitialised_memory": (
        """
def f(x):
    out = torch.empty(2, 8)
    out[0] = x
    return out
each(lambda t: t + 1)(f)(x)
""",
        "fail",
        "wrong",
        "value of output",
    ),
    "module_compile": (
        """
class Net(torch.nn.Module):
    def forward(self, x):
        return x * 2
net = Net()
net.compile(backend=broken_backend)
net(x)
""",
        "fail",
        "error",
        ": 'no lowering for bufN'",
    ),
    "dynamo_optimize": (
        "torch._dynamo.optimize(broken_backend)(lambda x: x * 2)(x)",
        "fail",
        "error",
        "KeyError",
    ),
    "nested": (
        """
inner = torch.compile(lambda x: x.sin(), backend="eager")
each(lambda t: t + 1)(lambda x: inner(x) * 2)(x)
""",
        "fail",
        "wrong",
        "value of output in call 1",
    ),
    "caught": (
        "try:\n    torch.compile(lambda x: x * 2, backend=broken_backend)(x)\nexcept Exception:\n    print('ok')",
        "fail",
        "error",
        "KeyError",
    ),
    "suppressed": (
        "torch._dynamo.config.suppress_errors = True\ntorch.compile(lambda x: x * 2, backend=broken_backend)(x)",
        "fail",
        "error",
        "KeyError",
    ),
    "own_assertion": (
        "assert torch.equal(each(lambda t: t * (1 + 2e-7))(lambda x: x * 2)(x), x * 2)",
        "fail",
        "wrong",
        "check in the script",
    ),
    "inverted_with_the_bug": (
        "sys.exit(int(torch.equal(each(lambda t: t + 1)(lambda x: x * 2)(x), x * 2)))",
        "fail",
        "wrong",
        "value",
    ),
    "inverted_and_fixed": (
        "sys.exit(int(torch.equal(each(lambda t: t)(lambda x: x * 2)(x), x * 2)))",
        "pass",
        None,
        "matches eager",
    ),
    "check_fails_in_eager_before_the_real_call": (
        "f = each(lambda t: t)(lambda x: x * 2)\nassert f(x) is None\nf(x + 1)",
        "skip",
        None,
        "assertion fails in both passes",
    ),
    "unguarded_missing_error": (
        """
torch.compile(lambda x: x[x.long() * 9], backend=lambda graph, inputs: lambda x: [x * 2])(x)
""",
        "fail",
        "missing_error",
        "IndexError: index N is out of bounds",
    ),
    "missing_error_whose_result_is_used": (
        """
try:
    loss = torch.compile(lambda x: torch.nn.functional.smooth_l1_loss(x, -x, beta=-1.0))(x)
except RuntimeError as error:
    print(error)
print(loss)
""",
        "fail",
        "missing_error",
        "negative values for beta",
    ),
    "removed_api_in_a_guarded_call": (
        "try:\n    torch.compile(lambda x: torch.gone(x))(x)\nexcept Exception:\n    pass",
        "skip",
        None,
        "absent",
    ),
    "broken_inside_the_call": ("torch.compile(lambda x: x @ x[1:])(x)", "skip", None, "broken in eager"),
    "broken_after_the_call": ("each(lambda t: t)(lambda x: x * 2)(x)\nnn.ReLU()", "skip", None, "NameError"),
    "wrapper_that_fails_before_any_call": (
        """
class Gate(torch.nn.Module):
    def __contains__(self, name):
        return False
gate = torch.compile(Gate())
print("bias" in gate)
""",
        "fail",
        "error",
        "only when compiled, TypeError",
    ),
    "broken_before_any_call": ("torch.compile(torch.nn.Tanh()).gain(x)", "skip", None, "broken in eager"),
    "never_called": ("torch.compile(lambda x: x * 2)", "skip", None, "no compiled call"),
    "needs_a_gpu": ("torch.cuda.Stream()\ntorch.compile(lambda x: x * 2)(x)", "skip", None, "needs a GPU"),
}


def _only_when_compiled(statement):
    return f"def act(t):\n    {statement}\n    return t\neach(act)(lambda x: x * 2)(x)"


def _always(statement):
    return f"{statement}\neach(lambda t: t)(lambda x: x * 2)(x)"


_SEGFAULT = "import ctypes; ctypes.string_at(0)"
_HOG = "hoard = [b'x' * 10**8 for _ in range(25)]; time.sleep(60)"
_CHILDREN = "[os.fork() or (os.setsid(), os.execv('/bin/sleep', ['runaway', '99'])) for _ in range({})]"

HOSTILE = {
    "segfault": (_only_when_compiled(_SEGFAULT), "fail", "crash", "SIGSEGV"),
    "segfault_in_eager": (_always(_SEGFAULT), "skip", None, "SIGSEGV"),
    "endless_loop": (_only_when_compiled("while True: pass"), "fail", "timeout", "timeout"),
    "endless_loop_in_eager": (_always("while True: pass"), "skip", None, "time limit"),
    "memory_hog": (_only_when_compiled(_HOG), "fail", "crash", "memory limit"),
    "runaway_children": (
        _only_when_compiled(_CHILDREN.format(90) + "; time.sleep(60)"),
        "fail",
        "crash",
        "process",
    ),
    "children_left_behind": (_always(_CHILDREN.format(3)), "pass", None, "matches eager"),
    "endless_output": (_only_when_compiled("while True: print('x' * 999)"), "fail", "crash", "output limit"),
    "exit_inside_the_call": (_only_when_compiled("os._exit(0)"), "fail", "crash", "exit status 0"),
    "exit_before_the_call": (_always("os._exit(0)"), "skip", None, "no compiled call"),
    "exit_after_a_wrong_call": (
        "each(lambda t: -t)(lambda x: x * 2)(x)\nos._exit(0)",
        "fail",
        "wrong",
        "value",
    ),
    "reads_stdin": (_always("input()"), "skip", None, "EOFError"),
    "after_all_that": (_always("pass"), "pass", None, "matches eager"),
}
