"""Making a script's source smaller, with no torch."""

import ast
import random

import pytest

from compilewatch_common.catalog import load_catalog
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_worker.explaining.cuts import Cut, context_cuts, operand_cuts, written


def results(code, find):
    return {written(code, [cut]).strip() for cut in find(list(ast.walk(ast.parse(code))))}


def test_an_operation_gives_way_to_its_data_and_never_to_a_module_or_a_constant():
    found = results("import torch\ny = torch.sin(x).sum(0) * 2", operand_cuts)
    assert {each.rpartition("= ")[2] for each in found} == {
        "torch.sin(x).sum(0)",
        "torch.sin(x) * 2",
        "x.sum(0) * 2",
    }


def test_a_block_a_keyword_and_one_of_many_layers_can_go_but_the_backend_stays():
    found = results("with a:\n    f(A(), B(), C(), dim=1, backend='eager')", context_cuts)
    assert "f(A(), B(), C(), dim=1, backend='eager')" in found
    assert "with a:\n    f(A(), C(), dim=1, backend='eager')" in found
    assert (len(found), all("backend" in each for each in found)) == (5, True)


def test_an_import_goes_with_its_last_use_and_one_for_its_effect_stays():
    code = "import os, registers_an_operator\nos.getcwd()\n"
    assert written(code, [Cut(2)]) == "import registers_an_operator\n"


def test_a_sum_of_many_terms_is_cut_without_recursion():
    code = "y = " + " + ".join(["x"] * 400)
    assert written(code, [next(operand_cuts(list(ast.walk(ast.parse(code)))))]).count("x") == 399


@pytest.mark.parametrize("seed", range(3))
def test_any_cuts_of_a_bundled_bug_can_be_written_and_add_no_node(seed):
    chance = random.Random(seed)
    for bug in chance.sample(list(load_catalog([BUNDLED_CATALOG]).bugs.values()), 40):
        nodes = list(ast.walk(ast.parse(bug.code)))
        cuts = [cut for cut in (*operand_cuts(nodes), *context_cuts(nodes)) if chance.random() < 0.5]
        assert len(list(ast.walk(ast.parse(written(bug.code, cuts))))) <= len(nodes), bug.id
