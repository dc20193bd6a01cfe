"""What programs were written against stays: the API, commands, settings, names and fleet messages."""

import tomllib
from pathlib import Path

import pytest

from compilewatch_common.broker import TASK, device_queue, own_queue
from compilewatch_common.fleet import Assignment, Delivery, Heartbeat
from compilewatch_common.jobs import Result
from compilewatch_common.settings import Settings, load_settings
from tests.promises.release import VARIES, losses, recorded, unpack_database
from tests.promises.schemas import Comparison
from tests.promises.surfaces import describe_commands
from tests.support.processes import compilewatch

COMMANDS = recorded("commands.json.gz")
MESSAGES = recorded("fleet.json")
WITH_A_DELIVERYS_TYPE = [
    "GET /api/v1/operations 200.undelivered[].type",
    "GET /api/v1/subscriptions/{subscription_id}/deliveries 200.items[].type",
    "POST /api/v1/subscriptions/{subscription_id}/test 202.type",
]
"""The one list of values that has grown. The changelog gives the upgrade step."""


@pytest.fixture(scope="module")
def commands():
    return describe_commands()


@pytest.mark.database("sqlite")
def test_the_released_api_is_part_of_todays(client):
    today = client.get("/api/v1/openapi.json").json()
    breaks = Comparison(recorded("openapi.json.gz"), today).api_breaks()
    assert breaks == [f"{place} has other values" for place in WITH_A_DELIVERYS_TYPE]
    [old, new] = (
        each["components"]["schemas"]["Delivery"]["properties"]["type"]["enum"]
        for each in (recorded("openapi.json.gz"), today)
    )
    assert {*old} ^ {*new} == {"gone"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_what_it_took_and_demands_no_more(name, commands):
    released, today = (
        dict(enumerate(each["arguments"])) | each["options"] for each in (COMMANDS[name], commands[name])
    )
    assert released.keys() <= today.keys()
    for key, old in released.items():
        assert today[key].get("is_flag") == old.get("is_flag"), key
        assert today[key]["repeats"] or not old["repeats"], key
        assert old["variable"] in (None, today[key]["variable"]), key
    was, now = ({key for key in each if each[key]["required"]} for each in (released, today))
    assert now <= was


def test_every_released_setting_is_still_taken():
    released, today = recorded("settings.json.gz"), Settings.model_json_schema()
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


def test_jobs_travel_under_the_released_names():
    names = TASK, device_queue("cuda"), own_queue("one")
    assert names == ("compilewatch.run", "compilewatch.cuda", "compilewatch.worker.one")


@pytest.mark.parametrize(
    ("name", "model"),
    [("assignment", Assignment), ("result", Result), ("heartbeat", Heartbeat), ("delivery", Delivery)],
)
def test_a_fleet_message_keeps_its_fields(name, model):
    assert losses(MESSAGES[name], model.model_validate(MESSAGES[name]).model_dump(mode="json")) == []


@pytest.mark.database("sqlite")
def test_a_released_workers_requests_are_understood_and_answered_with_the_released_fields(settings, request):
    unpack_database(settings.data)
    client = request.getfixturevalue("client")
    client.headers["Authorization"] = f"Bearer {recorded('access.json')['worker_token']}"

    # The values are free: a worker whose harness is older than the server's is refused work.
    reply = client.post("/api/v1/fleet/heartbeat", json=MESSAGES["heartbeat"]).raise_for_status().json()
    assert losses(dict.fromkeys(MESSAGES["heartbeat_reply"], VARIES), reply) == []
    receipt = client.post("/api/v1/fleet/results", json=MESSAGES["delivery"]).raise_for_status().json()
    assert losses(dict.fromkeys(MESSAGES["receipt"], VARIES), receipt) == []
    assert receipt["stored"] + receipt["ignored"] + len(receipt["refused"]) == 1
