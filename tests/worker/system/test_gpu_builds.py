"""A CUDA build that cannot run here is not downloaded, or not twice. The wheels are tiny stand-ins."""

import pytest

from compilewatch_common.settings import ChannelSettings
from compilewatch_server.work.discovery import discover
from tests.support.environments import outcome_on, plug_in_gpu
from tests.support.wheels import stand_in

NO_KERNEL = "raise RuntimeError('CUDA error: no kernel image is available for execution on the device')"


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Publish a build and attempt it. Return its trouble, its reason and whether it was installed."""
    monkeypatch.setenv("UV_OFFLINE", "1")
    for name in ("numpy", "setuptools"):
        stand_in(tmp_path / "wheels", name)

    def attempt(version, code=NO_KERNEL, channel="own-cuda"):
        stand_in(tmp_path / "wheels", version=version, code=code)
        listed = discover(ChannelSettings(name=channel, index=str(tmp_path / "wheels")), None)
        build, said = next(each.spec for each in listed if version.startswith(each.spec.version)), []
        outcome = outcome_on(tmp_path, build, "cuda", said.append)
        return outcome.trouble, outcome.reason, any(line.text.startswith("Installing") for line in said)

    return attempt


@pytest.mark.parametrize(
    ("variant", "gpu", "refusal"),
    [
        ("cu132", {"driver": "570.86.15", "cuda": "12.8"}, "serves CUDA up to 12.8, and the build needs 13"),
        ("cu132", {"capability": "7.0"}, "compute capability 7.0"),
        ("cu126", {"capability": "12.0"}, "compute capability 12.0"),
        ("cu118", {"capability": "6.1"}, "compute capability 6.1"),
        ("cu132", {"cuda": "13.0", "capability": "7.5"}, None),
        ("cu128", {"cuda": "12.2", "capability": "7.0"}, None),
        ("cu132", {"cuda": "N/A", "capability": "[N/A]"}, None),
    ],
)
def test_the_driver_and_the_gpu_are_checked_first(attempt, tmp_path, monkeypatch, variant, gpu, refusal):
    plug_in_gpu(tmp_path, monkeypatch, **gpu)
    trouble, reason, was_installed = attempt(f"2.15.0+{variant}", "raise KeyError")
    assert (trouble, was_installed) == (("unsupported", False) if refusal else ("broken", True))
    assert (refusal or "KeyError") in reason


@pytest.mark.parametrize(
    ("version", "channel", "is_refused"),
    [("2.11.0", "release-cuda", True), ("2.10.0", "release-cuda", False), ("2.11.0", "own-cuda", False)],
)
def test_a_release_that_names_no_variant_is_taken_to_have_pypis(
    attempt, tmp_path, monkeypatch, version, channel, is_refused
):
    plug_in_gpu(tmp_path, monkeypatch, driver="570.86.15", cuda="12.8")
    trouble, _, was_installed = attempt(version, "raise KeyError", channel)
    assert (trouble, was_installed) == (("unsupported", False) if is_refused else ("broken", True))


def test_a_refusal_is_remembered_until_the_driver_or_the_gpu_changes(attempt, tmp_path, monkeypatch):
    plug_in_gpu(tmp_path, monkeypatch)
    trouble, reason, was_installed = attempt("2.15.0.dev20260901+cu132")
    assert (trouble, was_installed) == ("unsupported", True)
    assert attempt("2.15.0.dev20260902+cu132") == (trouble, reason, False)
    assert attempt("2.16.0.dev20260903+cu132") == (trouble, reason, True)
    plug_in_gpu(tmp_path, monkeypatch, driver="590.10")
    assert attempt("2.15.0.dev20260904+cu132") == (trouble, reason, True)
    plug_in_gpu(tmp_path, monkeypatch, capability="10.0")
    assert attempt("2.15.0.dev20260905+cu132") == (trouble, reason, True)
