"""Reports with several examples, and with controls."""

import pytest

from compilewatch_server.catalog.importer import draft_from_text, save
from tests.server.catalog.importer.samples import SCRIPT, SET_UP, draft, fenced, report

ROLL, SORT = (SCRIPT.replace("flip", name) for name in ("roll", "sort"))
MEANT_TO_FAIL = [
    "This raises, as expected:",
    "For comparison, this one correctly fails:",
    "The following is supposed to fail:",
    "Control (throws an error):",
]


def test_each_example_gets_a_draft_with_its_own_exception():
    body = f"{fenced(SCRIPT)}KeyError: 1\nLikewise:\n{fenced(ROLL)}ValueError: 2\nAgain:\n{fenced(SCRIPT)}"
    body += f"This works:\n{fenced(SORT)}"
    result = draft_from_text(report(body, "Two faults"), source="-", upstream="pytorch/pytorch#7")
    found = [
        (each.bug.id, each.bug.title, each.bug.code, each.bug.meta.reported_error) for each in result.examples
    ]
    assert found == [
        ("pt7", "Two faults", SCRIPT, "KeyError: 1"),
        ("pt7-2", "Two faults (example 2)", ROLL, "ValueError: 2"),
    ]


def test_a_further_examples_own_assertion_is_not_the_compilers_error():
    checked = f"{ROLL}assert x.sum() > 0, 'sum is off'\n"
    body = f"{fenced(SCRIPT)}Likewise:\n{fenced(checked)}AssertionError: sum is off\n"
    _, second = draft_from_text(report(body, "Two faults"), source="-").examples
    assert (second.bug.meta.reported_kind, second.bug.meta.reported_error) == ("wrong", None)


@pytest.mark.parametrize(("log", "first_kind"), [("", "wrong"), ("KeyError: 1\n", "error")])
def test_one_examples_exception_is_not_taken_for_anothers(log, first_kind):
    checked = f"{ROLL}assert x.sum() > 0, 'sum is off'\n"
    body = f"{fenced(SCRIPT)}{log}Likewise:\n{fenced(checked)}AssertionError: sum is off\n"
    assert [each.bug.meta.reported_kind for each in draft(body).examples] == [first_kind, "wrong"]


def test_a_further_example_may_join_its_issues_bug_once(tmp_path):
    text = report(f"{fenced(SCRIPT)}Likewise:\n{fenced(ROLL)}")
    first, second = draft_from_text(text, source="-", upstream="a/b#7").examples
    assert save(second, tmp_path, [first.bug]).created
    assert not save(second, tmp_path, [first.bug, second.bug]).created


@pytest.mark.parametrize("lead", MEANT_TO_FAIL)
def test_a_control_that_is_meant_to_fail_is_left_out(lead):
    result = draft(f"{lead}\n{fenced(ROLL)}While this one goes through:\n{fenced(SCRIPT)}")
    assert (result.bug.code, result.examples) == (SCRIPT, [])
    assert "Left out a control that is meant to fail." in result.notes


@pytest.mark.parametrize("lead", ["This is expected to fail, but it runs:", "It doesn't raise as expected:"])
def test_an_example_that_should_fail_and_does_not_is_the_bug(lead):
    assert draft(f"{lead}\n{fenced(SCRIPT)}So does:\n{fenced(ROLL)}").bug.code == SCRIPT


def test_an_example_borrows_a_controls_definitions_without_its_call():
    example = "torch.compile(halve, dynamic=True)(x)\n"
    code = draft(f"{MEANT_TO_FAIL[0]}\n{fenced(SCRIPT)}With dynamic shapes:\n{fenced(example)}").bug.code
    assert code == f"{SCRIPT.removesuffix('torch.compile(halve)(x)' + chr(10))}\n\n{example}"


def test_a_control_after_the_bug_is_not_joined_to_it():
    control = fenced("torch.compile(halve, fullgraph=True)(x)\n")
    assert draft(f"{fenced(SCRIPT)}{MEANT_TO_FAIL[0]}\n{control}").bug.code == SCRIPT


@pytest.mark.parametrize(
    "control",
    [
        "torch.compile(halve)(None)  # raises, as expected\n",
        "# This correctly fails.\ngot = torch.compile(halve)(None)\nprint(got)\n",
    ],
)
def test_a_line_that_is_meant_to_fail_does_not_end_the_script(control):
    result = draft(fenced(f"{SET_UP}{control}torch.compile(halve)(torch.ones(0))\n"))
    assert "(None)" not in result.bug.code
    assert "got" not in result.bug.code
    assert result.bug.code.endswith("torch.compile(halve)(torch.ones(0))\n")
    assert any(note.endswith("a control that is meant to fail.") for note in result.notes)


@pytest.mark.parametrize(
    "ending",
    [
        "torch.compile(halve)(None)  # fails as expected\n",
        "torch.compile(halve)(None)  # expected to fail, but does not\ntorch.compile(abs)(1)\n",
    ],
)
def test_the_only_compiled_call_and_the_complaint_itself_stay(ending):
    assert draft(fenced(SET_UP + ending)).bug.code == SET_UP + ending
