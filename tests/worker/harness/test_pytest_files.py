"""`check` on a library's own tests."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest

from compilewatch.pytest_files import may_hold_tests
from tests.support.processes import compilewatch
from tests.support.suites import write_project

OTHERS = """
import unittest, pytest, torch

def test_plain():
    assert 1 + 1 == 2

@pytest.mark.skip(reason="not <today>")
def test_skipped():
    pass

class Cases(unittest.TestCase):
    def test_wrong(self):
        torch.compile(torch.sinh, backend=lambda graph, _: lambda x: (x,))(torch.ones(2))

    def test_own_mistake(self):
        self.assertEqual(torch.compile(torch.neg, backend="eager")(torch.ones(1)).item(), 5)
"""
CASES = """
import torch

def wrong(graph, inputs):
    return lambda x: (x + 1,)

class Base:
    def test_inherited(self):
        torch.compile(torch.sin, backend=wrong)(torch.ones(2))

def test_imported():
    torch.compile(torch.cos, backend="eager")(torch.ones(2))
"""
HABITS = """
import os, pytest, torch
from torch._dynamo.testing import CompileCounter
from cases import wrong

def frames_for(*sizes):
    tally = CompileCounter()
    for size in sizes:
        torch.compile(lambda x: x * 2, backend=tally, dynamic=False)(torch.ones(size))
    return vars(tally)

@pytest.mark.parametrize("count", [2, 3])
def test_counts(count):
    assert frames_for(2, 3)["frame_count"] == count

def test_wrong_after_counting():
    assert frames_for(2)["frame_count"] == 1
    torch.compile(torch.sin, backend=wrong)(torch.ones(2))

def test_demands_what_its_backend_does():
    torch.testing.assert_close(torch.compile(torch.neg, backend=wrong)(torch.ones(2)), torch.full((2,), 2.0))

@pytest.mark.picked
def test_variable():
    assert [os.getenv(f"CW_{name}") for name in ("GIVEN", "PASSED", "WITHHELD")] == ["a=b", "mine", None]
    frames_for(2)

if __name__ == "__main__":
    pytest.main([__file__])
"""


def verdicts(done):
    return {
        row["bug"].rpartition("/")[2]: row["verdict"] for row in map(json.loads, done.stdout.splitlines())
    }


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("test_a.py", "def test_a(): ...", True),
        ("a_test.py", "class TestA:\n    def test_a(self): ...", True),
        ("a.py", "def test_a(): ...", False),
        ("test_a.py", "def test_a(): ...\ntest_a()", False),
        ("test_a.py", "def test_a(): ...\nif __name__ == '__main__':\n    unittest.main()", True),
        ("test_a.py", "def test_a(x): ...\ntorch.compile(test_a)(1)", False),
        ("test_a.py", "from cases import *", True),
    ],
    ids=["function", "class", "other name", "calls it", "has a runner", "compiles it", "imports them"],
)
def test_which_files_give_a_row_for_each_test(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert may_hold_tests(tmp_path / name) == expected


@pytest.mark.torch
def test_a_folder_gives_each_test_its_verdict_and_a_junit_report(lab, judge, tmp_path):
    judge("")
    write_project(tmp_path, test_others=OTHERS, test_broken="import absent\ndef test_a(): ...")
    options = ["--torch", "2.13", "--config", lab, "--json", "--junit", "out/report.xml"]
    done = compilewatch("check", "tests", *options, cwd=tmp_path)
    rows = {row["bug"]: row["verdict"] for row in map(json.loads, done.stdout.splitlines())}
    assert rows == {
        "tests/test_broken.py": "skip",
        "tests/test_layers.py::test_layer[sinh]": "pass",
        "tests/test_layers.py::test_layer[tanh]": "pass",
        "tests/test_others.py::test_plain": "skip",
        "tests/test_others.py::test_skipped": "skip",
        "tests/test_others.py::Cases::test_wrong": "fail",
        "tests/test_others.py::Cases::test_own_mistake": "skip",
    }, done.stdout + done.stderr
    report = ElementTree.parse(tmp_path / "out/report.xml").find("testsuite")
    assert (done.returncode, report.get("tests"), report.get("skipped")) == (1, "7", "4")
    [failed] = report.findall("testcase[failure]")
    assert (failed.get("classname"), failed.get("name")) == ("tests.test_others.Cases", "test_wrong")


@pytest.mark.torch
def test_pytest_decides_what_the_tests_are_even_under_a_project_that_holds_the_data(lab, judge, tmp_path):
    judge("")
    script = "import torch\ntorch.compile(torch.neg, backend='eager')(torch.ones(1))"
    files = {"cases": CASES, "test_imports": "from cases import test_imported", "test_habits": HABITS}
    write_project(tmp_path, **files, test_inherits="from cases import Base\nclass TestChild(Base): ...")
    (tmp_path / "test_script.py").write_text(script)
    above = lab.with_name("pyproject.toml")
    above.write_text("[tool.pytest.ini_options]\npython_files = 'none'")
    try:
        options = ["--torch", "2.13", "--config", lab, "--json", "-k", "not layer", "-m", "not picked"]
        done = compilewatch("check", "tests", "test_script.py", *options, cwd=tmp_path)
    finally:
        above.unlink()
    assert verdicts(done) == {
        "test_habits.py::test_counts[2]": "pass",
        "test_habits.py::test_counts[3]": "fail",
        "test_habits.py::test_wrong_after_counting": "fail",
        "test_habits.py::test_demands_what_its_backend_does": "pass",
        "test_imports.py::test_imported": "pass",
        "test_inherits.py::TestChild::test_inherited": "fail",
        "test_script": "pass",
    }, done.stdout + done.stderr


@pytest.mark.torch
def test_variables_are_passed_on_when_asked_and_named_when_withheld(lab, judge, tmp_path, monkeypatch):
    judge("")
    write_project(tmp_path, cases=CASES, test_habits=HABITS)
    for name in ("CW_PASSED", "CW_WITHHELD", "CW_UNASKED"):
        monkeypatch.setenv(name, "mine")
    options = ["--torch", "2.13", "--config", lab, "--json", "--env", "CW_GIVEN=a=b", "--env", "CW_PASSED"]
    done = compilewatch("check", "tests/test_habits.py", "-m", "picked", *options, cwd=tmp_path)
    assert verdicts(done) == {"test_habits.py::test_variable": "pass"}, done.stdout + done.stderr
    assert re.findall(r"--env (CW_\w+)", done.stderr) == ["CW_WITHHELD"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--env", "CW_UNSET"], "CW_UNSET is not set here"),
        (["--env", "=secret"], "give NAME or NAME=VALUE"),
        (["--env", "HOME=/"], "sets HOME for each run"),
        (["-k", "layer"], "only scripts were given"),
    ],
)
def test_options_that_cannot_work_are_refused_before_any_run(tmp_path, options, words):
    done = compilewatch("check", "script.py", "--python", sys.executable, *options, cwd=tmp_path)
    assert (done.returncode, words in done.stderr, "secret" in done.stderr) == (125, True, False)
