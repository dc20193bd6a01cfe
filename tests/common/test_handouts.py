import ast

from markdown_it import MarkdownIt

from compilewatch_common import handouts
from compilewatch_common.explanations import MAX_EVIDENCE, Culprit, Element, Explanation

REPRO = """import torch
count = 0
def f(x):
    global count
    count += 1
    return x.sinh()
torch.testing.assert_close(torch.compile(f)(torch.ones(2)), f(torch.ones(2)), check_stride=True)
"""
FOUND = Explanation(
    verdict="fail",
    kind="wrong",
    reason="it differs",
    repro=REPRO,
    checks_itself=True,
    operators=["sinh"],
    culprit=Culprit(layer="inductor"),
)


def test_the_regression_test_is_a_test_case_of_pytorchs_that_keeps_the_scripts_globals():
    text = handouts.text_files(FOUND, "2.13.0")["test_regression.py"]
    compile(text, "test", "exec")
    [case] = [node for node in ast.parse(text).body if isinstance(node, ast.ClassDef)]
    assert (case.body[0].name, ast.unparse(case.body[0].body[0])) == ("test_sinh_wrong", "global count")
    assert "from torch._inductor.test_case import run_tests, TestCase" in text
    assert "self.assertEqual(" in text
    assert "exact_stride=True" in text


def test_a_test_without_an_assertion_says_so():
    silent = FOUND.model_copy(update={"checks_itself": False})
    assert "# Add an assertion" in handouts.text_files(silent, "2.13.0")["test_regression.py"]


def test_strangers_text_stays_text_in_the_issue():
    hostile = "``` `` @someone <img src=x>\n\n# Heading"
    changes = {
        "reason": hostile,
        "graph": hostile,
        "elements": [Element(index=0, eager=hostile, compiled="1")],
    }
    page = MarkdownIt().render(handouts.text_files(FOUND.model_copy(update=changes), hostile)["issue.md"])
    assert "<img" not in page
    assert page.count("<h1>") == 1


def test_evidence_is_cut_and_a_large_repro_is_left_out_with_a_note():
    large = Explanation(
        **dict(FOUND, code="x\0" * MAX_EVIDENCE, files={"inputs.npz": "A" * 400_000})
    ).bounded()
    assert (len(large.code), "\0" in large.code, large.repro, large.files) == (MAX_EVIDENCE, False, "", {})
    assert "were not kept" in large.notes[0]
    assert list(handouts.text_files(large, "2.13.0")) == handouts.names(large) == ["generated_code.txt"]
