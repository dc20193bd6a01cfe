import platform
import sys

import pytest

from compilewatch.verify import builds_to_try
from compilewatch_common.targets import Wheel
from compilewatch_worker.builds.interpreters import choose
from compilewatch_worker.oracle.source import has_work_after
from compilewatch_worker.system.machine import InfraError
from tests.support.factories import build_spec

HERE = f"cp3{sys.version_info.minor}"


def offering(version, *pythons, machine=None):
    names = [
        f"torch-{version}-{tag.rstrip('t')}-{tag}-linux_{machine or platform.machine()}.whl"
        for tag in pythons
    ]
    return build_spec(version, wheels=[Wheel(filename=name, url=name) for name in names])


def test_a_wheel_for_a_python_that_compile_rejects_is_passed_over():
    assert "-cp310-" in choose(offering("2.0.1", "cp310", "cp311", "cp312"), []).wheel.filename


def test_our_own_python_is_preferred():
    assert f"-{HERE}-{HERE}-" in choose(offering("2.16.0", "cp310", f"{HERE}t", HERE), []).wheel.filename


def test_no_usable_wheel_is_infra():
    with pytest.raises(InfraError, match="no wheel"):
        choose(offering("2.16.0", HERE, machine="s390"), [])


@pytest.mark.parametrize(
    ("reported", "nearest"),
    [
        ("2.5.0+cu121", ["2.5.0"]),
        ("2.3.0.dev20240220", ["2.3.1"]),
        ("2.4.0a0", ["2.3.1"]),
        (None, []),
        ("main", []),
    ],
)
def test_verification_takes_the_nearest_release_and_the_newest_build(reported, nearest):
    builds = [build_spec(version) for version in ("2.6.0.dev1", "2.3.1", "2.5.0", "2.5.1")]
    assert [build.version for build in builds_to_try(builds, reported)] == [*nearest, "2.6.0.dev1"]


@pytest.mark.parametrize(
    ("code", "lines", "expected"),
    [
        ("f()\nassert bug\nprint('seen')", [2], False),
        ("assert bug\nf()", [1], True),
        ("for case in cases:\n    assert f(case)", [2], True),
        ("def main():\n    assert bug\nif True:\n    main()", [4, 2], False),
        ("def check():\n    assert bug\ncheck()\nf()", [3, 2], True),
    ],
)
def test_whether_a_script_stopped_before_its_work_was_done(code, lines, expected):
    assert has_work_after(code, lines) is expected
