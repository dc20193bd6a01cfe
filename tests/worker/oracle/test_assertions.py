import pytest

from compilewatch_worker.oracle.assertions import Assertions

SPY = """
seen = []
def spy(graph, inputs):
    local = len(inputs)
    seen.append(graph)
    return graph
fast = torch.compile(f, backend=spy)
out = fast(x)
"""


def muted(code):
    return [
        line for block in Assertions(code).muted for line in code.split("\n")[block.start - 1 : block.start]
    ]


def test_what_a_backend_collects_is_a_fact_and_what_the_compiled_function_returns_is_not():
    facts = Assertions(SPY + "first = seen[0]\nsize = out.shape").compile_facts
    assert facts == {"spy", "seen", "first"}


@pytest.mark.parametrize(
    "check",
    [
        "assert len(seen) == 1",
        "assert counter.frame_count == 1",
        "self.assertEqual(torch._dynamo.utils.counters['stats']['unique_graphs'], 1)",
        "assert torch._inductor.metrics.generated_kernel_count == 1",
        "_, codes = run_and_get_code(fast, x)",
        "if not seen: raise SystemExit(1)",
        "with pytest.raises(Unsupported): fast(x)",
        "self.assertRaises(Unsupported, fast, x)",
        "with self.assertWarns(UserWarning): fast(x)",
    ],
)
def test_a_check_about_compiling_is_muted_and_an_ordinary_one_is_not(check):
    assert muted(f"{SPY}assert out.sum() > 0\n{check}\ntorch.testing.assert_close(out, f(x))") == [check]


def test_muted_checks_let_eager_go_on_and_every_line_keeps_its_number():
    code = """import sys, unittest
class counter: frame_count = 0
text = "é"; other = 1
assert counter.frame_count == 1, (
    "one frame"
)
if "é" and counter.frame_count != 1 or other:
    sys.exit(1)
with unittest.TestCase().assertRaises(KeyError):
    pass
line = sys._getframe().f_lineno
"""
    scope = {}
    exec(Assertions(code).code_for_eager, scope)
    assert scope["line"] == 11


def test_a_script_without_such_checks_runs_as_it_is():
    code = "metrics = train()\nassert metrics.loss < 1\nassert torch.equal(torch.compile(f)(x), f(x))\n"
    assert Assertions(code).code_for_eager == code


@pytest.mark.parametrize(
    ("check", "claims"),
    [
        ("assert not torch.allclose(a, b)", True),
        ("assert a.dtype != b.dtype", True),
        ("if torch.equal(a, b): sys.exit('not reproduced')", True),
        ("assert torch.allclose(a, b)", False),
        ("if not torch.equal(a, b): raise ValueError", False),
        ("assert not a.isnan().any()", False),
        ("assert a.sum() != 0", False),
    ],
)
def test_only_a_check_that_two_things_differ_claims_a_difference(check, claims):
    assert Assertions(check).claims_a_difference(1) is claims
