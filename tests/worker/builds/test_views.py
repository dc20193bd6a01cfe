"""Overlays on a real venv with a tiny stand-in for torch."""

import base64
import subprocess
import sys
import venv
import zlib

import pytest

from compilewatch_common import overlays
from compilewatch_common.targets import CommitOverlay
from compilewatch_worker.builds.store import Installed
from compilewatch_worker.builds.views import overlaid, remove_abandoned
from compilewatch_worker.system.machine import InfraError

FILES = {"__init__.py": "", "value.py": "X = 1", "old/__init__.py": "", "include/a.h": "one"}


@pytest.fixture
def installed(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    for name, text in FILES.items():
        path = next(tmp_path.glob("venv/lib/*/site-packages")) / "torch" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    installed = Installed(tmp_path, tmp_path / "venv/bin/python")
    # Bytecode of this kind is used whatever its source says.
    ask(
        installed,
        "import compileall, py_compile as p, torch; compileall.compile_dir(torch.__path__[0], force=True, "
        "invalidation_mode=p.PycInvalidationMode.UNCHECKED_HASH)",
    )
    return installed


def overlay(files):
    packed = {path: None if text is None else overlays.pack(text.encode()) for path, text in files.items()}
    return CommitOverlay(sha="0" * 40, files=packed)


def ask(environment, code):
    done = subprocess.run([environment.python, "-I", "-c", code], capture_output=True, text=True, check=False)
    return (done.stdout + done.stderr).strip().rpartition("\n")[2]


def contents(installed):
    return {path: path.read_bytes() for path in (installed.folder / "venv/lib").rglob("*") if path.is_file()}


def test_files_are_replaced_added_and_removed_in_the_view_alone(installed):
    before = contents(installed)
    files = {"torch/value.py": "X = 2", "torch/new/part.py": "X = 3", "torch/old/__init__.py": None}
    with overlaid(installed, overlay(files | {"torch/never.py": None})) as view:
        assert ask(view, "import torch.value as a, torch.new.part as b; print(a.X, b.X)") == "2 3"
        assert "No module named 'torch.old'" in ask(view, "import torch.old")
        assert ask(installed, "import torch.value as a, torch.old; print(a.X)") == "1"
    assert contents(installed) == before
    assert not view.python.exists()


def test_commits_share_a_warm_cache_only_while_their_headers_agree(installed):
    def caches(files):
        with overlaid(installed, overlay(files)) as view:
            return view.caches

    plain = caches({"torch/value.py": "X = 2"})
    assert caches({"torch/value.py": "X = 3", "torch/include/a.h": "one"}) == plain
    others = [caches({"torch/include/a.h": text}) for text in ("two", "three", None)]
    others.append(caches({"torch/_inductor/cpp_builder.py": "FLAGS = []"}))
    assert len({plain, *others}) == 5
    assert len(list(plain.parent.iterdir())) == 3


@pytest.mark.parametrize(
    "path",
    [
        "../out.py",
        "/torch/a.py",
        "torch/../out.py",
        "sitecustomize.py",
        "torch",
        "torch/a\0.py",
        "torch/a.py\n",
    ],
)
def test_a_path_outside_torch_is_refused(installed, path):
    with pytest.raises(InfraError, match="not a path inside torch"), overlaid(installed, overlay({path: ""})):
        pass


@pytest.mark.parametrize(
    ("packed", "cause"),
    [
        ("not base64", "damaged"),
        (base64.b64encode(zlib.compress(b"some text")[:-5]).decode(), "cut short"),
        (overlays.pack(bytes(101)), "pass the limit"),
    ],
)
def test_bad_content_is_refused(monkeypatch, packed, cause):
    monkeypatch.setattr(overlays, "MAX_OVERLAY_BYTES", 100)
    with pytest.raises(ValueError, match=cause):
        overlays.unpack({"torch/a.py": packed})


def test_a_killed_workers_view_is_removed_and_a_living_ones_stays(installed):
    code = f"""
import os, pathlib
from compilewatch_worker.builds.views import CommitOverlay, Installed, overlaid
installed = Installed(*map(pathlib.Path, {[str(installed.folder), str(installed.python)]}))
with overlaid(installed, CommitOverlay(sha="", files={{}})):
    os.kill(os.getpid(), 9)
"""
    with overlaid(installed, overlay({})) as living:
        assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
        assert len(list(installed.folder.glob("views/*/venv"))) == 2
        remove_abandoned([installed.folder])
        assert list(installed.folder.glob("views/*/venv")) == [living.python.parents[1]]


@pytest.mark.parametrize(("path", "header"), [("torch/value.py", "one"), ("torch/include/a.h", "new")])
def test_someone_elses_headers_are_copied_only_to_be_changed(installed, path, header):
    packages = next(installed.folder.glob("venv/lib/*/site-packages"))
    with overlaid(installed, overlay({path: "new"}), packages) as view:
        headers = view.import_first[0] / "torch/include"
        assert ((headers / "a.h").read_text(), headers.is_symlink()) == (header, header == "one")
    assert (packages / "torch/include/a.h").read_text() == "one"
