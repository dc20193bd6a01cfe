"""Real uv installs of tiny stand-in wheels, with no network."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from compilewatch_common.settings import ChannelSettings, load_settings
from compilewatch_server.work.discovery import discover
from compilewatch_worker.builds.store import Store
from compilewatch_worker.system.machine import InfraError
from tests.server.work.rig import filled, small_disk
from tests.support.wheels import stand_in

MB = 10**6


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    folder = tmp_path / "wheels"
    for name, version in (("numpy", "1.26.0"), ("numpy", "2.0.0"), ("setuptools", "69.0")):
        stand_in(folder, name, version)
    for minor in (2, 5, 6, 7):
        stand_in(folder, f"library{minor}", "1", padding=9 * MB)
        stand_in(folder, version=f"2.{minor}.0+cpu", padding=MB, requires=[f"library{minor}"])
    found = discover(ChannelSettings(name="c", index=str(folder)), None)
    return {listed.spec.version[:3]: listed.spec for listed in found}


@pytest.fixture
def store(tmp_path):
    """Room for two builds."""
    return Store(load_settings(data=tmp_path / "data", disk_budget=24 * MB))


def use(store, build):
    """Returns the build's folder, and whether it had to be installed."""
    said = []
    with store.use(build, said.append) as installed:
        return installed.folder, bool(said)


def test_an_old_torch_gets_an_old_numpy(store, builds):
    for version, numpy in (("2.2", "1.26.0"), ("2.5", "2.0.0")):
        assert list(use(store, builds[version])[0].glob(f"venv/lib/*/site-packages/numpy-{numpy}.dist-info"))


def test_the_least_recently_used_goes_first_and_takes_its_share_of_the_cache(store, builds):
    installs = []
    for version in ("2.5", "2.6", "2.5", "2.7", "2.5", "2.6"):
        installs.append(use(store, builds[version])[1])
        assert store.used_bytes() <= 24 * MB
    assert installs == [True, True, False, True, False, True]


def test_a_build_in_use_is_never_evicted(store, builds):
    with store.use(builds["2.5"], print) as first, store.use(builds["2.6"], print) as second:
        with pytest.raises(InfraError, match="raise `disk_budget`"):
            use(store, builds["2.7"])
        assert first.python.exists()
        assert second.python.exists()


def model_in(data):
    """Returns a store with no room at all, and the folder of the one model in it."""
    store = Store(load_settings(data=data, disk_budget=1))
    (folder := store.models / "model").mkdir()
    (folder / "ready").write_text("some bytes")
    return store, folder


def test_a_hold_is_shared_and_ends_with_a_killed_process(tmp_path):
    store, folder = model_in(tmp_path)
    code = f"""
from pathlib import Path
from compilewatch_common.settings import load_settings
from compilewatch_worker.builds.store import Store
with Store(load_settings(data=Path({str(tmp_path)!r}))).holding(Path({str(folder)!r})):
    input("held\\n")
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        assert other.stdout.readline() == b"held\n"
        with store.holding(folder) as is_whole:
            assert is_whole
        store.trim()
        assert folder.exists()
        other.kill()
    store.trim()
    assert not folder.exists()


def test_a_hold_can_be_ended_by_another_thread(tmp_path):
    store, folder = model_in(tmp_path)
    with contextlib.ExitStack() as held, ThreadPoolExecutor(1) as thread:
        thread.submit(held.enter_context, store.holding(folder)).result()
        store.trim()
        assert folder.exists()
    store.trim()
    assert not folder.exists()


def test_eviction_needs_no_room_on_the_disk(tmp_path):
    with small_disk(tmp_path / "disk", 1) as disk:
        store, folder = model_in(disk)
        with filled(disk):
            with store.holding(folder) as is_whole:
                assert is_whole
            store.trim()
        assert not folder.exists()


def test_a_half_finished_install_is_never_used(store, builds):
    folder, _ = use(store, builds["2.5"])
    (folder / "ready").unlink()
    (folder / "debris").touch()
    assert use(store, builds["2.5"]) == (folder, True)
    assert not (folder / "debris").exists()


def test_a_wheel_with_the_wrong_hash_is_refused(store, builds):
    wheel = builds["2.5"].wheels[0].model_copy(update={"sha256": "0" * 64})
    with pytest.raises(InfraError, match="Hash mismatch"):
        use(store, builds["2.5"].model_copy(update={"wheels": [wheel]}))
