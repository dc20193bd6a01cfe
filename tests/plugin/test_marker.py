"""The pytest plug-in, in a pytest process of its own that finds a stand-in for torch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version
from uv import find_uv_bin

from compilewatch_server.analysis.lock_entries import Results, is_clear_from
from pytest_compilewatch.lock import RESULTS, expectation
from tests.support.processes import compilewatch
from tests.support.wheels import stand_in

PLUGIN = Path(__file__).parents[2] / "pytest-plugin"
HISTORY = {
    "failing": ["2.13.0", "2.14.1", "2.15.0.dev20260801"],
    "doubtful": ["2.9.1"],
    "passing": ["2.11.0", "2.12.1", "2.15.0.dev20260805", "2.15.0", "2.16.0"],
}
TESTS = """
import pytest

@pytest.mark.torch_bug("pytorch/pytorch#189518")
def test_fails():
    raise ValueError

@pytest.mark.torch_bug("pytorch/pytorch#189518")
def test_passes():
    pass
"""
STRICT, LENIENT, UNMARKED = "1 failed, 1 xfailed", "1 xfailed, 1 xpassed", "1 failed, 1 passed"


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.13.0", "fails"),
        ("2.15.0.dev20260801", "fails"),
        ("2.14.0", "may fail"),
        ("2.13.0.dev20260301", "may fail"),
        ("2.15.0.dev20260701", "may fail"),
        ("2.15.0.dev20260803", "may fail"),
        ("2.15.0a0", "may fail"),
        ("2.9.1", "may fail"),
        ("2.10.0", "may fail"),
        ("2.12.0", "passes"),
        ("2.15.0.dev20260806", "passes"),
        ("2.16.0.dev20261001", "passes"),
        ("3.0.0", "passes"),
    ],
)
def test_what_is_expected_of_a_version(version, expected):
    assert expectation(HISTORY, Version(version)) == expected


def test_a_release_is_in_doubt_once_its_nightlies_have_failed():
    results = {"passing": ["2.15.0"], "failing": ["2.16.0.dev20261001"]}
    assert [expectation(results, Version(each)) for each in ("2.15.1", "2.16.0", "2.17.0")] == [
        "passes",
        "may fail",
        "may fail",
    ]


def test_a_fix_in_a_patch_release_does_not_vouch_for_the_next_nightlies():
    results = {"failing": ["2.13.0"], "passing": ["2.14.1", "2.15.0"]}
    assert [expectation(results, Version(f"2.{n}.0.dev20260801")) for n in (15, 16)] == ["may fail", "passes"]


VERSIONS = st.builds(
    "2.{}.{}".format, st.integers(0, 4), st.sampled_from(["0", "1", "0.dev20260101", "0.dev20260102"])
)


@given(st.dictionaries(VERSIONS, st.sampled_from(RESULTS)), VERSIONS, VERSIONS)
def test_a_workaround_that_can_go_is_expected_on_no_later_release(measured, oldest, later):
    results = {name: [each for each in measured if measured[each] == name] for name in RESULTS}
    oldest, later = sorted(map(Version, (oldest, later)))
    if is_clear_from(Results(**results), oldest) and not later.is_devrelease:
        assert expectation(results, later) == "passes"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "test_a.py").write_text(TESTS)
    entry = {"title": "cumsum", "devices": {"cpu": HISTORY}}
    lock = {"format": "compilewatch-lock", "version": 1, "bugs": {"pytorch/pytorch#189518": entry}}
    (tmp_path / "torch-bugs.lock").write_text(json.dumps(lock), "utf-8-sig")

    def run(version):
        info = tmp_path / "site" / "torch-0.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Name: torch\nVersion: {version}\n")
        variables = {"PYTHONPATH": f"{PLUGIN}:{info.parent}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "-rx", "-ppytest_compilewatch", "--strict-markers"]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True).stdout

    return run


@pytest.mark.parametrize(
    ("version", "summary"),
    [("2.13.0+cpu", STRICT), ("2.15.0.dev20260701+cu130", LENIENT), ("2.15.0", UNMARKED)],
)
def test_the_marker_is_strict_lenient_or_nothing(project, version, summary):
    assert summary in project(version)


def test_another_exception_fails_and_an_unmeasured_device_is_lenient(project, tmp_path):
    (tmp_path / "test_a.py").write_text(TESTS.replace('")', '", raises=KeyError, device="cuda:0")'))
    assert "1 failed, 1 xpassed" in project("2.16.0")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("test_a.py", TESTS.replace("189518", "1"), "pytorch/pytorch#1 is not in torch-bugs.lock"),
        ("test_a.py", TESTS.replace('"pytorch/pytorch#189518"', ""), "write the marker as"),
        ("torch-bugs.lock", "<<<<<<< HEAD", "torch-bugs.lock is damaged"),
        ("torch-bugs.lock", '{"format": "compilewatch-lock", "version": 2}', "upgrade pytest-compilewatch"),
    ],
    ids=["unknown bug", "no bug", "conflict", "newer"],
)
def test_a_marker_that_cannot_be_looked_up_is_an_error_of_its_test_alone(
    project, tmp_path, file, content, message
):
    (tmp_path / file).write_text(content)
    (tmp_path / "test_b.py").write_text("def test_plain():\n    pass\n")
    output = project("2.13.0")
    assert message in output and "1 passed, 2 errors" in output, output


@pytest.mark.services
def test_alone_in_a_fresh_venv_with_a_lock_from_the_bundled_history(tmp_path):
    (tmp_path / "test_a.py").write_text(TESTS)
    assert compilewatch("lock", cwd=tmp_path).returncode == 0
    python = tmp_path / "venv/bin/python"
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, tmp_path / "venv"], check=True)
    install = [find_uv_bin(), "pip", "install", "-q", "-p", python]
    subprocess.run([*install, PLUGIN], check=True)
    cases = {
        "2.13.0": STRICT,
        "2.15.0": UNMARKED,
        "2.15.0.dev20260701": LENIENT,
        "2.16.0.dev20261001": UNMARKED,
    }
    for version, summary in cases.items():
        subprocess.run([*install, stand_in(tmp_path / "wheels", version=version)], check=True)
        command = [python, "-m", "pytest", "-q", "test_a.py"]
        done = subprocess.run(command, cwd=tmp_path, env={"PATH": os.defpath}, capture_output=True, text=True)
        assert summary in done.stdout, version
