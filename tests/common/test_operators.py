import pytest

from compilewatch_common.catalog import load_catalog
from compilewatch_common.operators import operator_name, operators_in
from compilewatch_common.resources import BUNDLED_CATALOG


@pytest.mark.parametrize(
    ("spelt", "name"),
    [
        ("aten.amin.default", "amin"),
        ("torch.ops.aten.add_.Tensor", "add"),
        ("aten::_softmax", "softmax"),
        (" torch.nn.functional.interpolate ", "interpolate"),
        ("F.layer_norm", "layer_norm"),
        ("nn.LayerNorm", "layer_norm"),
        ("BatchNorm2d", "batch_norm2d"),
        ("RReLU", "rrelu"),
        ("GELU", "gelu"),
        ("__rtruediv__", "div"),
        ("linalg_vector_norm", "vector_norm"),
    ],
)
def test_an_operator_has_one_name_however_it_is_spelt(spelt, name):
    assert operator_name(spelt) == name


def test_a_scripts_operators_are_read_without_its_own_names_or_its_setting_up():
    script = """
import os, torch
from torch.nn.functional import gelu as activate
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(4)
    def helper(self, x):
        return activate(self.norm(x) @ x).amin(0)
torch.manual_seed(0)
os.getcwd()
Net().eval().helper(torch.randn(4, 4))
torch.compile(torch.ops.aten.sinh.default)
"""
    assert operators_in(script) == {"layer_norm", "gelu", "matmul", "amin", "sinh"}


@pytest.mark.parametrize("text", ["def f(:", "RuntimeError: x.sum() failed here", "\0", "(" * 5000])
def test_what_is_no_script_has_no_operators(text):
    assert operators_in(text) == set()


def test_the_catalog_has_the_operators_that_people_search_for():
    found = {name for bug in load_catalog([BUNDLED_CATALOG]).bugs.values() for name in operators_in(bug.code)}
    assert {"amin", "interpolate", "layer_norm"} <= found
