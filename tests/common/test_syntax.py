"""Code of any depth that Python runs can be read."""

import ast

import pytest

from compilewatch.markers import find_markers
from compilewatch_common.bugs import parse_bug
from compilewatch_common.catalog import bug_files
from compilewatch_common.errors import BadFile
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.similarity import Traits
from compilewatch_common.syntax import parse_python, unparse
from compilewatch_server.catalog.importer.naming import fingerprint
from compilewatch_worker.oracle.assertions import Assertions

DEEP = {
    "sum": " + ".join(["x"] * 400),
    "long sum": " - ".join(["x"] * 2000),
    "calls": "x" + ".neg()" * 600,
    "attributes": "x" + ".T" * 1500,
    "choices": "x if x else " * 400 + "x",
}


def test_an_ordinary_tree_is_written_as_python_writes_it():
    for path in bug_files([BUNDLED_CATALOG])[::10]:
        tree = parse_python(path.read_text())
        assert unparse(tree) == ast.unparse(tree)


@pytest.mark.parametrize("expression", DEEP.values(), ids=DEEP)
def test_a_deep_tree_is_written_with_its_meaning(expression):
    compiled = (compile(text, "", "eval") for text in (expression, unparse(parse_python(expression))))
    assert len({(each.co_code, each.co_names) for each in compiled}) == 1


@pytest.mark.parametrize("expression", DEEP.values(), ids=DEEP)
def test_every_reader_takes_a_deep_script(expression, tmp_path):
    code = f"""import pytest, torch
@pytest.mark.torch_bug(7)
def f(x):
    if {expression}:
        return abs({expression})
y = {expression}
assert counter.frame_count == {expression}
"""
    (tmp_path / "test_deep.py").write_text(code)
    assert Assertions(code).muted == [7]
    assert list(find_markers([tmp_path])) == ["7"]
    assert fingerprint(code) == fingerprint(f"{code}# A comment.\n")
    assert "abs" in Traits.of(parse_bug("deep", code.replace("abs", "torch.abs"), ""), None, None).operators


def test_code_that_is_too_deep_for_python_is_refused_by_name(tmp_path):
    (tmp_path / "deep.py").write_text("torch_bug = " + " + ".join(["x"] * 100_000))
    with pytest.raises(BadFile, match=r"deep\.py: .*nested too deeply"):
        find_markers([tmp_path])
