"""`check --python` again and again on one environment, which changes in between."""

import json
import os
import shutil

import pytest

from tests.support.patches import LOWERING
from tests.support.processes import compilewatch, mentioning
from tests.support.wheels import FAULT
from tests.worker.harness.test_kernels import HEADER, SCRIPT

pytestmark = [pytest.mark.torch, pytest.mark.scenario]


def test_nothing_stale_is_served_and_no_process_is_left(lab, judge, tmp_path):
    judge("")
    venv = next((lab.parent / "data/builds").glob("*/venv"))
    shutil.copytree(venv, tmp_path / "venv", symlinks=True, copy_function=os.link)
    packages, data = next(tmp_path.glob("venv/lib/*/site-packages")), tmp_path / "data"
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "bin").mkdir()
    variables = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    def check():
        options = ["--python", tmp_path / "venv/bin/python", "--config", lab, "--data", data, "--json"]
        found = json.loads(compilewatch("check", tmp_path / "script.py", *options, env=variables).stdout)
        assert not mentioning(str(data))
        return found["verdict"], found["timings"]["compile"] is None, len(list(data.glob("warm-ups/*/ready")))

    def write(name, text):
        (packages / name).unlink()  # It is a link to the other tests' file.
        (packages / name).write_text(text)

    assert [check(), check()] == [("pass", False, 1), ("pass", True, 1)]
    (tmp_path / "bin/as").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bin/as").chmod(0o755)
    assert check()[0] == "infra"
    (tmp_path / "bin/as").unlink()
    for name, code, kept in ((LOWERING, FAULT, 2), (HEADER, "\n#define sinh cosh\n", 3)):
        sound = (packages / name).read_text()
        write(name, sound + code)
        assert check() == ("fail", False, kept)
        write(name, sound)
    assert check() == ("pass", True, 3)
