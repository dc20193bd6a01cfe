"""The loop, with a worker that only reports. Real verdicts are tested under tests/system."""

import logging

import pytest

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import Outcome, Result
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.app import upkeep
from compilewatch_server.app.local_loop import LocalLoop
from compilewatch_server.db.models import now
from tests.support.factories import list_builds, write_bug
from tests.support.index import Index
from tests.support.processes import eventually
from tests.support.wheels import stand_in


def skip_all(job, reporter):
    for task in job.tasks:
        place = {"channel": job.build.channel, "build": job.build.version}
        result = Result(verdict="skip", bug=task.bug.id, revision=task.bug.revision, **place)
        reporter.result(result)
        reporter.result(result)


def runs(client, bug="bug"):
    items = client.get(f"/api/v1/bugs/{bug}/history").json().get("items", [])
    return {item["build"]: len(item["runs"]) for item in items}


@pytest.fixture
def folder(service, tmp_path):
    write_bug(service)
    for version in ("2.5.0+cpu", "2.6.0+cpu"):
        stand_in(tmp_path / "wheels", version=version, padding=10**6)
    return ChannelSettings(name="folder", index=str(tmp_path / "wheels"))


def test_a_sweep_says_what_it_will_download_and_stores_each_result_once(service, client, folder, caplog):
    caplog.set_level(logging.INFO)
    assert LocalLoop(service, skip_all, [folder]).sweep()
    assert LocalLoop(service, skip_all, [folder]).sweep()
    assert runs(client) == {"2.5.0": 1, "2.6.0": 1}
    assert "folder: 2 builds to run; up to about 2.0 MB to download" in caplog.text


def test_a_sweep_of_named_versions(service, client, folder):
    assert LocalLoop(service, skip_all, [folder], ["2.5"]).sweep()
    assert runs(client) == {"2.5.0": 1}
    with pytest.raises(CompilewatchError, match=r"offers torch 2\.7"):
        LocalLoop(service, skip_all, [folder], ["2.7"]).sweep()


def test_an_unreachable_channel_is_shown_retried_and_holds_up_no_other(service, client, folder):
    with Index() as index:
        index.status = 503
        index.add("torch-2.7.0.dev20250101+cpu-py3-none-any.whl")
        channels = [ChannelSettings(name="down", index=index.url), folder]
        assert not LocalLoop(service, skip_all, channels).sweep()
        assert runs(client) == {"2.5.0": 1, "2.6.0": 1}
        assert "answered with status 503" in client.get("/").text

        service.settings.poll_interval = 0.1
        LocalLoop(service, skip_all, channels).start()
        index.status = 200
        eventually(lambda: "2.7.0.dev20250101" in runs(client))
    assert "status 503" not in client.get("/").text


def test_a_running_server_notices_a_new_file_and_names_a_bad_one(service, client, folder):
    upkeep.watch_catalog(service)
    LocalLoop(service, skip_all, [folder]).start()
    (service.settings.own_catalog / "bad.py").write_text("\ndef f(:\n")
    (service.settings.own_catalog / "new.py").write_text("import torch\n")
    eventually(lambda: len(runs(client, "new")) == 2)
    eventually(lambda: client.get("/api/v1/overview").json()["activity"] == "")
    assert client.get("/api/v1/overview").json()["catalog_problems"][0].startswith("bad.py:2: invalid Python")


@pytest.mark.database("sqlite")
def test_retries_that_fall_due_close_together_share_one_job(service, monkeypatch, time_machine):
    def fail_slowly(job, reporter):
        jobs.append(len(job.tasks))
        for task in job.tasks:
            time_machine.shift(0.5)
            reporter.result(job.result(task, Outcome(verdict="infra")))

    jobs = []
    for number in range(4):
        write_bug(service, f"bug{number}")
    time_machine.move_to(now(), tick=False)
    monkeypatch.setattr(service.stopping, "wait", lambda seconds: time_machine.shift(seconds))
    loop = LocalLoop(service, fail_slowly, [list_builds(service, ["2.5.0"])])
    assert (len(loop.finish().retries), jobs) == (4, [4] * 4)
