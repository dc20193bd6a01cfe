import os
import sys
from pathlib import Path

import pytest

from compilewatch_common.settings import load_settings
from compilewatch_worker.builds.fingerprint import fingerprint
from compilewatch_worker.builds.store import Store


@pytest.fixture
def checkout(tmp_path):
    """A torch whose headers lie behind a link, as in a development checkout."""
    for name in ("torch/_inductor/lowering.py", "headers/vec.h", "sympy-1.13.dist-info/METADATA"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("old")
    (tmp_path / "torch/include").symlink_to(tmp_path / "headers")
    (tmp_path / "headers/loop").symlink_to(tmp_path / "torch")
    return tmp_path


def of(folder, **variables):
    return fingerprint(Path(sys.executable), folder, variables)


def edit_and_set_back(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("new")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        lambda root: edit_and_set_back(root / "torch/_inductor/lowering.py"),
        lambda root: edit_and_set_back(root / "headers/vec.h"),
        lambda root: (root / "torch/new.py").touch(),
        lambda root: (root / "headers/vec.h").unlink(),
        lambda root: (root / "sympy-1.13.dist-info").rename(root / "sympy-1.14.dist-info"),
    ],
    ids=["lowering", "header", "new file", "removal", "package"],
)
def test_any_change_is_noticed(checkout, change):
    before = of(checkout)
    change(checkout)
    assert of(checkout) != before


def test_a_variable_counts_and_bytecode_does_not(checkout):
    before = of(checkout)
    (checkout / "torch/__pycache__").mkdir()
    (checkout / "torch/__pycache__/new.pyc").touch()
    assert of(checkout) == before != of(checkout, CXX="clang++")


def test_only_the_last_warm_ups_are_kept_and_any_that_is_in_use(tmp_path):
    store = Store(load_settings(data=tmp_path))
    with store.warm_up_folder("held") as held:
        os.utime(held / "ready", (1, 1))
        for age, name in enumerate("abcde", 2):
            with store.warm_up_folder(name) as folder:
                os.utime(folder / "ready", (age, age))
    assert {path.name for path in held.parent.iterdir() if path.is_dir()} == {"held", "c", "d", "e"}
