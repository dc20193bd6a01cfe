"""The loop, with a worker that only reports. Real verdicts are tested under tests/system."""

import logging
import platform
import shutil

import pytest

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.outcomes import Outcome
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.app import upkeep
from compilewatch_server.catalog.sync import CatalogSync
from compilewatch_server.db.models import now
from compilewatch_worker.system.confinement import sandbox_refusal
from tests.support.factories import FINDINGS, list_builds, write_bug
from tests.support.index import Index
from tests.support.loops import ends_well, one_machine
from tests.support.processes import eventually
from tests.support.receivers import WebhookReceiver
from tests.support.wheels import stand_in


def skip_all(job, reporter):
    for task in job.tasks:
        reporter.result(task, Outcome(verdict="skip"))
        reporter.result(task, Outcome(verdict="skip"))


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
    assert ends_well(one_machine(service, skip_all, [folder]))
    assert ends_well(one_machine(service, skip_all, [folder]))
    assert runs(client) == {"2.5.0": 1, "2.6.0": 1}
    assert "folder: 2 builds to run; up to about 2.0 MB to download" in caplog.text


def test_a_sweep_of_named_versions(service, client, folder):
    assert ends_well(one_machine(service, skip_all, [folder], ["2.5"]))
    assert runs(client) == {"2.5.0": 1}
    with pytest.raises(CompilewatchError, match=r"offers torch 2\.7"):
        ends_well(one_machine(service, skip_all, [folder], ["2.7"]))


def test_an_unreachable_channel_is_shown_retried_and_holds_up_no_other(service, client, folder):
    with Index() as index:
        index.status = 503
        index.add("torch-2.7.0.dev20250101+cpu-py3-none-any.whl")
        channels = [ChannelSettings(name="down", index=index.url), folder]
        assert not ends_well(one_machine(service, skip_all, channels))
        assert runs(client) == {"2.5.0": 1, "2.6.0": 1}
        assert "answered with status 503" in client.get("/").text

        service.settings.poll_interval = 0.1
        one_machine(service, skip_all, channels).start()
        index.status = 200
        eventually(lambda: "2.7.0.dev20250101" in runs(client))
    assert "status 503" not in client.get("/").text


def test_a_running_server_notices_a_new_file_and_names_a_bad_one(service, client, folder):
    upkeep.watch_catalog(service)
    one_machine(service, skip_all, [folder]).start()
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
            reporter.result(task, Outcome(verdict="infra"))

    jobs = []
    for number in range(4):
        write_bug(service, f"bug{number}")
    time_machine.move_to(now(), tick=False)
    monkeypatch.setattr(service.stopping, "wait", lambda seconds: time_machine.shift(seconds))
    loop = one_machine(service, fail_slowly, [list_builds(service, ["2.5.0"])])
    assert (len(loop.finish().retries), jobs) == (4, [4] * 4)


@pytest.mark.parametrize("fault", ["raises", "cannot be stored"])
def test_nothing_that_one_task_raises_stops_another(service, client, monkeypatch, fault):
    monkeypatch.setattr("compilewatch_server.work.validation._MAX_COUNT", 2**70)
    for name in ("bad", "good"):
        write_bug(service, name)
    channel = list_builds(service, ["2.5.0", "2.6.0"])

    def run(job, reporter):
        for task in sorted(job.tasks, key=lambda task: (task.bug.id == "bad") == (fault == "raises")):
            if task.bug.id == "bad" and fault == "raises":
                raise RecursionError
            reporter.result(task, Outcome(verdict="pass", graphs=2**70 if task.bug.id == "bad" else 1))

    assert len(one_machine(service, run, [channel]).work().retries) == 2
    good, bad = (client.get(f"/api/v1/bugs/{name}/history").json()["items"] for name in ("good", "bad"))
    assert [each["verdict"] for each in good + bad] == ["pass", "pass", "infra", "infra"]
    assert bad[0]["reason"].startswith("compilewatch itself raised")


def test_only_the_bundled_catalog_runs_without_a_sandbox_and_the_rest_is_a_problem(service, client):
    bundled = BUNDLED_CATALOG / "pt120292.py"
    shutil.copy(bundled, service.settings.own_catalog)
    write_bug(service, "pt194501", "print('only its name is bundled')\n")
    write_bug(service, "own")
    channel, refusal = list_builds(service, ["2.5.0"]), sandbox_refusal(["Landlock is unavailable"])

    def unconfined(job, reporter):
        for task in job.tasks:
            refused = Outcome(verdict="infra", trouble=refusal.trouble, reason=str(refusal))
            reporter.result(task, refused if task.needs_sandbox else Outcome(verdict="skip"))

    assert len(one_machine(service, unconfined, [channel]).work().retries) == 2
    [problem] = client.get("/api/v1/operations").json()["problems"]
    assert problem["text"].startswith("2 scripts wait") and 'sandbox = "optional"' in problem["text"]
    one_machine(service, skip_all, [channel]).work()
    assert client.get("/api/v1/operations").json()["problems"] == []


def test_a_bisection_that_is_asked_for_tries_again_what_could_not_be_run(service, client, bearer):
    write_bug(service)
    channel, letters = list_builds(service, ["2.5.0", "2.6.0", "2.7.0"]), {"2.5.0": "P", "2.7.0": "F"}

    def run(job, reporter):
        broken = {"verdict": "infra", "trouble": "broken", "reason": "a bad wheel"}
        for task in job.tasks:
            found = FINDINGS.get(letters.get(job.target.build.version), broken)
            reporter.result(task, Outcome(**found, fresh=task.fresh))

    def ask():
        asked = client.post(
            "/api/v1/bisections", json={"bug": "bug", "good": "2.5", "bad": "2.7"}, headers=bearer
        )
        loop.work()
        finding = client.get(asked.headers["location"]).json()["finding"]
        return finding["conclusion"], finding["after"]

    loop = one_machine(service, run, [channel])
    loop.work()
    assert [each["type"] for each in client.get("/api/v1/changes").json()["items"]] == ["regressed"]
    assert ask() == ("range", "2.7.0")
    letters["2.6.0"] = "F"
    assert ask() == ("adjacent", "2.6.0")


def test_a_loop_that_keeps_failing_is_a_problem_until_it_works(service, client, monkeypatch):
    monkeypatch.setattr("compilewatch_server.app.service._AFTER_ERROR_SECONDS", 0.05)
    divisors = [0]
    service.every("digests", 0.05, lambda: 1 / divisors[0])
    [problem] = eventually(lambda: client.get("/api/v1/operations").json()["problems"])
    assert "digests loop fails with ZeroDivisionError" in problem["text"]
    divisors[0] = 1
    eventually(lambda: not client.get("/api/v1/operations").json()["problems"])


def places_that_anyone_reads(client):
    return [client.get(path).text for path in ("/", "/operations", "/api/v1/overview", "/api/v1/operations")]


@pytest.mark.parametrize("index", ["{}/CANARY", "http://user:CANARY@127.0.0.1:1/CANARY?key=CANARY"])
def test_an_unreachable_channel_shows_neither_its_address_nor_its_folder(service, client, tmp_path, index):
    channel = ChannelSettings(name="own", index=index.format(tmp_path))
    assert not ends_well(one_machine(service, skip_all, [channel]))
    for text in places_that_anyone_reads(client):
        assert ("its index" in text.lower(), "CANARY" in text, "127.0.0.1" in text) == (True, False, False)


@pytest.mark.parametrize(
    ("wheels", "problem"),
    [
        ([], "lists no build of torch"),
        (["2.5.0+cpu"], None),
        (["2.5.0+cpu", "2.6.0+cpu"], f"lists no CPU build for {platform.machine()}"),
    ],
)
def test_a_channel_that_lists_no_build_is_a_problem(service, client, tmp_path, wheels, problem):
    for version in wheels:
        (tmp_path / f"torch-{version}-cp311-cp311-linux_mips64.whl").touch()
    assert ends_well(
        one_machine(service, skip_all, [ChannelSettings(name="own", index=str(tmp_path))])
    ) != bool(problem)
    texts = [each["text"] for each in client.get("/api/v1/operations").json()["problems"]]
    assert texts == ([f"own is unreachable: its index {problem}"] if problem else [])


def test_a_sign_in_page_in_place_of_the_index_is_a_problem_and_unlists_nothing(service, client):
    list_builds(service, ["2.5.0"])
    page = b"<html><a href='/login'>Sign in</a></html>"

    def sign_in(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + page)

    with WebhookReceiver() as proxy:
        proxy.answers = [sign_in]
        assert not ends_well(
            one_machine(service, skip_all, [ChannelSettings(name="release", index=proxy.url)])
        )
    assert "lists no build of torch" in client.get("/operations").text
    assert [build["listed"] for build in client.get("/api/v1/builds").json()["items"]] == [True]


def test_a_catalog_folder_that_is_empty_at_the_start_keeps_its_bugs_until_that_is_meant(service, client):
    write_bug(service).unlink()
    restarted = CatalogSync(service.database, service.settings, service.wake)
    restarted.refresh()
    assert client.get("/api/v1/bugs/bug").json()["in_catalog"]
    assert "this folder is empty" in client.get("/operations").text
    (service.settings.own_catalog / ".keep").touch()
    restarted.refresh()
    assert not client.get("/api/v1/bugs/bug").json()["in_catalog"]
