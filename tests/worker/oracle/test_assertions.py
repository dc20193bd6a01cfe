import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_worker.oracle.assertions import Assertions
from compilewatch_worker.oracle.source import own_code
from compilewatch_worker.oracle.spies import written_by_spies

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
    return [code.split("\n")[line - 1] for line in Assertions(code).muted]


def test_what_a_backend_collects_is_a_fact_and_what_the_compiled_function_returns_is_not():
    assert written_by_spies(SPY + "size = out.shape") == {"seen"}


def test_one_tests_backend_hides_nothing_in_another():
    code = "def test_one():" + SPY.replace("\n", "\n    ") + "\ndef test_other():\n    fast(seen)\n"
    bugs = [
        Bug(id="bug", script=code, meta=Metadata(test=f"a.py::{name}"))
        for name in ("test_one_cpu[1]", "test_other")
    ]
    assert [written_by_spies(own_code(bug)) for bug in bugs] == [{"seen"}, set()]


@pytest.mark.parametrize(
    "check",
    [
        "assert counter.frame_count == 1",
        "self.assertEqual(torch._dynamo.utils.counters['stats']['unique_graphs'], 1)",
        "assert torch._inductor.metrics.generated_kernel_count == 1",
        "_, codes = run_and_get_code(fast, x)",
        "if not counter.op_count: raise SystemExit(1)",
        "with pytest.raises(Unsupported): fast(x)",
        "self.assertRaises(Unsupported, fast, x)",
        "with self.assertWarns(UserWarning): fast(x)",
    ],
)
def test_a_check_about_compiling_is_muted_and_an_ordinary_one_is_not(check):
    assert muted(f"{SPY}assert out.sum() > 0\n{check}\ntorch.testing.assert_close(out, f(x))") == [check]


def test_eager_goes_on_past_what_is_left_of_a_function_but_not_past_what_it_would_catch():
    code = """def test():
    first()
    for each in range(2):
        check()
        def inner():
            compiled()
    try:
        caught()
    except KeyError:
        pass
    last()
test()
"""
    assert Assertions(code).statements_from([4]) == [3, 4, 5, 7, 11]


def test_a_script_without_such_checks_runs_as_it_is():
    code = "metrics = train()\nassert metrics.loss < 1\nassert torch.equal(torch.compile(f)(x), f(x))\n"
    assert muted(code) == []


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
