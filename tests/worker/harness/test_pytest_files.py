"""`check` on a library's own tests."""

import json
from xml.etree import ElementTree

import pytest

from compilewatch.pytest_files import holds_tests
from compilewatch_common.resources import BUNDLED_CATALOG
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


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("test_a.py", "def test_a(): ...", True),
        ("a_test.py", "class TestA:\n    def test_a(self): ...", True),
        ("a.py", "def test_a(): ...", False),
        ("test_a.py", "def test_a(): ...\ntest_a()", False),
        ("test_a.py", "def test_a(): ...\nif __name__ == '__main__':\n    unittest.main()", False),
        ("test_a.py", (BUNDLED_CATALOG / "pt194501.py").read_text(), False),
    ],
    ids=["function", "class", "other name", "calls it", "has a runner", "script"],
)
def test_which_files_give_a_row_for_each_test(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert holds_tests(tmp_path / name) == expected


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
