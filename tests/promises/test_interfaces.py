"""What programs were written against stays: the API, the commands, the settings and the package's names."""

import tomllib
from pathlib import Path

import pytest

from compilewatch_common.settings import Settings, load_settings
from tests.promises.release import recorded
from tests.promises.schemas import Comparison
from tests.promises.surfaces import describe_commands
from tests.support.processes import compilewatch

RELEASES = [Path(__file__).with_name(name) for name in ("released", "eded259")]
COMMANDS = {
    f"{release.name}: {name}": (name, command)
    for release in RELEASES
    for name, command in recorded("commands.json.gz", release).items()
}
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@pytest.fixture(scope="module")
def commands():
    return describe_commands()


@each_release
@pytest.mark.database("sqlite")
def test_the_released_api_is_part_of_todays(release, client):
    today = client.get("/api/v1/openapi.json").json()
    assert Comparison(recorded("openapi.json.gz", release), today).api_breaks() == []


@pytest.mark.parametrize(("name", "command"), COMMANDS.values(), ids=COMMANDS)
def test_a_command_takes_what_it_took_and_demands_no_more(name, command, commands):
    released, today = (
        dict(enumerate(each["arguments"])) | each["options"] for each in (command, commands[name])
    )
    assert released.keys() <= today.keys()
    for key, old in released.items():
        assert today[key].get("is_flag") == old.get("is_flag"), key
        assert today[key]["repeats"] or not old["repeats"], key
        assert old["variable"] in (None, today[key]["variable"]), key
    was, now = ({key for key in each if each[key]["required"]} for each in (released, today))
    assert now <= was


@each_release
def test_every_released_setting_is_still_taken(release):
    released, today = recorded("settings.json.gz", release), Settings.model_json_schema()
    assert Comparison(released, today).schema_breaks(released, today, "settings", sent=True) == []


def test_variables_still_name_settings(monkeypatch):
    monkeypatch.setenv("COMPILEWATCH_PORT", "8123")
    monkeypatch.setenv("COMPILEWATCH_ALERTS__SMTP__PORT", "25")
    settings = load_settings()
    assert (settings.port, settings.alerts.smtp.port) == (8123, 25)


def test_the_package_keeps_its_entry_point_and_its_data_folder():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert project["project"]["scripts"]["compilewatch"] == "compilewatch.main:app"
    carried = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"].values()
    assert {f"compilewatch_data/{name}" for name in ("catalog", "history", "migrations", "web")} <= {*carried}


def test_the_package_runs_as_a_module():
    done = compilewatch("check", "--help")
    assert done.args[1:3] == ["-m", "compilewatch"]
    assert (done.returncode, "torch" in done.stdout) == (0, True)
