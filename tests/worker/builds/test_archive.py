"""The wheel archive, with real uv installs of tiny stand-in wheels from a loopback index."""

import hashlib
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from compilewatch_common.settings import ChannelSettings, load_settings
from compilewatch_server.work.discovery import discover
from compilewatch_worker.builds.archive import Archive, least_missed
from compilewatch_worker.builds.interpreters import choose
from compilewatch_worker.builds.store import Store
from tests.support.index import Index
from tests.support.wheels import stand_in

KB = 1000
TRITON = "3.1.0+cf34004b8a"


class Nightlies:
    def __init__(self, index, folder):
        self.index, self.folder = index, folder
        self.downloads, self.said = [], []
        for version in (TRITON, "3.2.0+other"):
            self.offer(stand_in(folder / "files", "pytorch_triton", version, padding=100 * KB))

    def offer(self, path, sha256=None):
        self.index.add(path.name, open=lambda: self.downloads.append(path.name) or path, sha256=sha256)

    def publish(self, day, hashed=False):
        pins = [f"pytorch-triton=={TRITON}; platform_system == 'Linux'", "triton==1; python_version < '3'"]
        path = stand_in(self.folder / "files", "torch", f"2.6.0.dev202601{day:02}+cpu", 100 * KB, pins)
        self.offer(path, hashlib.sha256(path.read_bytes()).hexdigest() if hashed else None)
        return discover(ChannelSettings(name="nightly", index=self.index.url), None)[-1].spec

    def keep(self, build, budget=1000 * KB):
        archive = Archive(self.folder / "wheels", budget)
        with archive.wheels(build, choose(build, []), self.said.append) as kept:
            names = [path.name.partition("-py3")[0] for path in kept]
        assert archive.used_bytes() <= budget
        return names


@pytest.fixture
def nightlies(tmp_path):
    with Index() as index:
        yield Nightlies(index, tmp_path)


def test_a_build_installs_from_the_archive_once_its_index_has_gone(nightlies, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    for name in ("numpy", "setuptools"):
        wheel = stand_in(tmp_path / "default" / name, name, "70")
        wheel.with_name("index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    options = {"default_index": (tmp_path / "default").as_uri(), "bisection": {"archive_budget": "1 MB"}}
    settings, build = load_settings(data=tmp_path / "data", **options), nightlies.publish(1)
    for status in (200, 200, 503):
        nightlies.index.status = status
        with Store(settings).use(build, nightlies.said.append) as installed:
            assert list(installed.folder.glob(f"venv/lib/*/site-packages/pytorch_triton-{TRITON}.dist-info"))
        for name in ("builds", "uv-cache"):
            shutil.rmtree(tmp_path / "data" / name)
    assert len(nightlies.downloads) == 2
    assert ["from the archive" in line for line in nightlies.said] == [False, True, True]


def test_triton_is_kept_once_and_the_budget_holds(nightlies, tmp_path):
    for day in range(1, 10):
        names = nightlies.keep(nightlies.publish(day), 450 * KB)
        assert names == [f"pytorch_triton-{TRITON}", f"torch-2.6.0.dev202601{day:02}+cpu"]
    assert len(nightlies.downloads) == 1 + 9
    first, _, last = sorted(int(path.name.partition("+")[0][-2:]) for path in tmp_path.glob("wheels/*/*"))
    assert (first, last) == (1, 9)


@pytest.mark.parametrize("trouble", ["hash", "no wheel", "gone", "triton gone", "too large"])
def test_a_download_that_goes_wrong_leaves_nothing(nightlies, tmp_path, trouble):
    build = nightlies.publish(1, hashed=trouble == "hash")
    if trouble in ("hash", "no wheel"):
        (tmp_path / "files" / build.wheels[0].filename).write_text("<html>")
    for name, file in nightlies.index.files.items():
        if trouble == ("gone" if name.startswith("torch") else "triton gone"):
            file.open = None
    assert nightlies.keep(build, KB if trouble == "too large" else 1000 * KB) == []
    assert [path for path in tmp_path.glob("wheels/**/*") if path.is_file()] == []
    assert "is not archived" in nightlies.said[0]


def test_a_damaged_wheel_is_downloaded_again(nightlies, tmp_path):
    build = nightlies.publish(1)
    nightlies.keep(build)
    kept = next(tmp_path.glob("wheels/*/*/torch-*.whl"))
    kept.write_bytes(kept.read_bytes()[:-1])
    nightlies.keep(build)
    assert kept.read_bytes() == (tmp_path / "files" / kept.name).read_bytes()


def test_with_no_budget_nothing_is_downloaded(nightlies):
    assert (nightlies.keep(nightlies.publish(1), 0), nightlies.downloads) == ([], [])


@pytest.mark.parametrize("room", [5, 12, 40])
def test_years_of_nightlies_stay_evenly_covered(room):
    days = {Path("releases/2.5"): None}
    for day in range(1, 731):
        days[Path("nightlies", str(day))] = day
        if len(days) > room:
            del days[least_missed(days)]
            kept = sorted(days.values())
            assert (kept[0], kept[-1]) == (1, day)
            assert max(b - a for a, b in pairwise(kept)) <= 2 * day / (room - 1)
