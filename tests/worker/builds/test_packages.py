"""A bug's extra packages on a nightly, with real uv installs of tiny stand-in wheels."""

from datetime import UTC, datetime

import pytest

from compilewatch_common.outcomes import Environment
from compilewatch_common.settings import ChannelSettings, load_settings
from compilewatch_server.work.discovery import discover
from compilewatch_worker.builds.installer import UnavailablePackages
from compilewatch_worker.builds.store import Store
from compilewatch_worker.running.worker import _without_packages
from tests.support.index import Index
from tests.support.wheels import stand_in

NIGHTLY = "2.15.0.dev20260902"


def test_a_nightly_gets_its_own_torchvision_once_that_is_published(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    folder = tmp_path / "wheels"
    for name, version in (("numpy", "2.0"), ("setuptools", "80"), ("torch", NIGHTLY)):
        stand_in(folder, name, version)
    pins = {"0.2.2": "", "0.29.0": "==2.14.0", "0.30.0.dev20260902": "==2.15.0.dev20260901"}
    for version, pin in pins.items():
        stand_in(folder, "torchvision", version, requires=[f"torch{pin}"])
    store = Store(load_settings(data=tmp_path / "data"))
    with store.use(discover(ChannelSettings(name="c", index=str(folder)), None)[0].spec, print) as installed:
        with pytest.raises(UnavailablePackages):
            store.layer(installed, {"torch": NIGHTLY}, ["torchvision"])
        stand_in(folder, "torchvision", "0.30.0.dev20260903", requires=[f"torch=={NIGHTLY}"])
        layer = store.layer(installed, {"torch": NIGHTLY}, ["torchvision"])
    assert [path.stem for path in layer.glob("*.dist-info")] == ["torchvision-0.30.0.dev20260903"]


@pytest.mark.parametrize(
    ("torch", "day", "expected"),
    [
        (f"{NIGHTLY}+cpu", 2, ("infra", "package")),
        (f"{NIGHTLY}+cpu", 4, ("infra", "package")),
        (f"{NIGHTLY}+cpu", 5, ("skip", None)),
        ("2.14.0+cpu", 2, ("skip", None)),
    ],
)
def test_a_missing_package_is_awaited_for_two_days_on_a_nightly(time_machine, torch, day, expected):
    time_machine.move_to(datetime(2026, 9, day, 23, tzinfo=UTC))
    outcome = _without_packages(["torchvision"], Environment(torch=torch), "")
    assert (outcome.verdict, outcome.trouble) == expected


def test_a_cpu_build_gets_no_torchvision_of_another_variant(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    folder, torch = tmp_path / "wheels", f"{NIGHTLY}+cpu"
    for name, version in (("numpy", "2.0"), ("setuptools", "80"), ("torch", torch)):
        stand_in(folder, name, version)
    stand_in(folder, "torchvision", "0.29.2", requires=["torch>=2.14.0"])
    stand_in(folder, "models", "1.0", requires=["torchvision"])
    store = Store(load_settings(data=tmp_path / "data"))
    with store.use(discover(ChannelSettings(name="c", index=str(folder)), None)[0].spec, print) as installed:
        with pytest.raises(UnavailablePackages):
            store.layer(installed, {"torch": torch}, ["models"])
        stand_in(folder, "torchvision", "0.30.0.dev20260903+cpu", requires=[f"torch=={NIGHTLY}"])
        assert any(store.layer(installed, {"torch": torch}, ["models"]).glob("torchvision-0.30.*"))


def test_a_stale_copy_on_the_channels_index_loses_to_the_current_one(tmp_path):
    with Index() as channel, Index() as default:
        offered = {channel: "torch-2.14.0 numpy-1.0 scipy-1.0", default: "numpy-2.0 setuptools-80 scipy-2.0"}
        for index, names in offered.items():
            for wheel in (stand_in(tmp_path / "wheels", *name.split("-")) for name in names.split()):
                index.add(wheel.name, open=lambda wheel=wheel: wheel)
        store = Store(load_settings(data=tmp_path / "data", default_index=default.url))
        with store.use(
            discover(ChannelSettings(name="c", index=channel.url), None)[0].spec, print
        ) as installed:
            store.layer(installed, {"torch": "2.14.0"}, ["scipy"])
    assert {path.stem for path in installed.folder.rglob("*py-*.dist-info")} == {"numpy-2.0", "scipy-2.0"}
