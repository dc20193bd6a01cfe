"""Which build `explain` holds a repro to, where the user names none."""

import sys

import pytest

from compilewatch.arguments.judging import JudgingArguments
from compilewatch.judging import Judging
from compilewatch_worker.builds.store import Store
from tests.support.wheels import stand_in


@pytest.fixture
def judging(tmp_path, monkeypatch):
    """Makes a `Judging` over a channel of 2.5 to 2.8, of which 2.6 and 2.7 are installed."""
    monkeypatch.setenv("UV_OFFLINE", "1")
    wheels, config = tmp_path / "wheels", tmp_path / "compilewatch.toml"
    stand_in(wheels, "numpy", "2.0.0")
    stand_in(wheels, "setuptools", "69.0")
    for minor in (5, 6, 7, 8):
        stand_in(wheels, version=f"2.{minor}.0+cpu")
    config.write_text(f'data = "{tmp_path}/data"\n[[channel]]\nname = "own"\nindex = "{wheels}"\n')

    def make(**options):
        return Judging(JudgingArguments(config=config, **options))

    first = make(torch="2.5")
    for version in ("2.6", "2.7"):
        with Store(first.given.settings).use(first.find_setup(version).torch, print):
            pass
    return make


def test_the_newest_installed_build_is_chosen_only_if_it_is_newer(judging):
    installed = judging(torch="2.7").find_setup()
    assert installed.torch.version.startswith("2.7")
    found = {version: judging(torch=version).newest_installed() for version in ("2.5", "2.6", "2.7", "2.8")}
    assert found == {"2.5": installed, "2.6": installed, "2.7": None, "2.8": None}
    assert judging(python=sys.executable).newest_installed() is None


def test_the_index_is_listed_once(judging, tmp_path):
    command = judging(torch="2.5")
    command.find_setup()
    (tmp_path / "wheels").rename(tmp_path / "gone")
    assert command.newest_installed().torch.version.startswith("2.7")
