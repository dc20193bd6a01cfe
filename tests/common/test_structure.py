import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.similarity import Traits, likely_duplicates
from compilewatch_common.structure import structure_of


def script(body):
    return f"import torch\ndef f(x):\n    return {body}\ntorch.compile(f)(torch.randn(3))\n"


def traits(body, title=None):
    return Traits.of(Bug(id="bug", script=script(body), meta=Metadata(title=title)))


def test_names_shapes_and_spelling_do_not_change_a_structure():
    other = """
from torch import compile, flip, rand
from torch.nn import functional as G

@compile
def backwards(scores):
    shares = G.softmax(scores, 1)
    return flip(shares, [2])

print(backwards(rand(4, 5, 6)))
"""
    expected = {"softmax": 1, "flip": 1, "softmax>flip": 1}
    assert structure_of(other) == structure_of(script("x.softmax(0).flip(0)")) == expected


@pytest.mark.parametrize(
    ("code", "feature"),
    [
        ("x != x", "a comparison with itself"),
        ("x / 1", "arithmetic that changes nothing"),
        ("x.add_(2)", "an in-place operation"),
        ("class A:\n    b = 1\nA.b = 2", "a write to a class"),
        ("import torch\nwith torch.device('cpu'): pass", "with device"),
        ("import torch\ntorch.ops.aten.celu.default(x)", "celu"),
        ("from torch import nn\nnn.AvgPool2d(2)", "avg_pool"),
        ("f(dynamic=True)", "dynamic=True"),
    ],
)
def test_a_construct_is_a_feature(code, feature):
    assert feature in structure_of(code)


def test_what_only_makes_an_input_counts_for_less():
    found = structure_of(script("x.cummax(0)") + "torch.eye(3)")
    assert found["eye"] < found["cummax"]


def test_deep_code_is_read_and_broken_code_is_not():
    assert "add" in structure_of("y = x" + " + x" * 900)
    assert structure_of("def f(:") == {}


def test_ordinary_operators_match_only_as_a_whole():
    known = {"plain": traits("x.sin().relu()")}
    assert [each.reason for each in likely_duplicates(traits("x.sin().relu()"), known)] == [
        "has the same structure"
    ]
    assert likely_duplicates(traits("x.sin().relu().cos()"), known) == []
    assert likely_duplicates(known["plain"], known, but="plain") == []


def test_the_operator_that_a_title_names_counts_most():
    known = {name: traits("x.erf().roll(1)", f"{name} is wrong") for name in ("erf", "roll")}
    for name in known:
        assert [each.bug for each in likely_duplicates(traits(f"x.{name}()"), known)] == [name]
