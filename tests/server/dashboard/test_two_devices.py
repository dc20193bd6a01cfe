"""Bugs that run on a device which they were not reported on."""

import pytest
from typer.testing import CliRunner

from compilewatch.lock_sources import from_server
from compilewatch.main import app
from compilewatch_common.outcomes import Environment
from tests.server.dashboard.queries.test_triage import listed
from tests.support.factories import write_bug
from tests.support.scenes import stage

ON_A_GPU = {"environment": Environment(compiler="g++ 12", gpu="H100")}
# Where it was reported, its history on the CPU and on CUDA, and its triage lists.
BUGS = {
    "cpu-only": ("cpu", "F F F", "P P P", ""),
    "cpu-only-and-fixed": ("cpu", "FF PPP P", "P P P", "closable"),
    "fixed-before-any-gpu": ("cpu", "FF PPP P", "- - P", "closable"),
    "cannot-be-moved": ("cpu", "FF PPP P", "S S S", "closable"),
    "fails-otherwise-there": ("cpu", "FF PPP P", "OO OO OO", "closable"),
    "hidden-by-a-graph-break-there": ("cpu", "F F F", "B B B", ""),
    "lingers-on-cuda": ("cpu", "FF PPP P", "F F F", ""),
    "fixed-on-both": ("cpu", "FF PPP P", "F FF PPP", "closable"),
    "cuda-only": ("cuda", "P P P", "F F F", ""),
    "no-gpu-yet": ("cuda", "P P P", "- - -", ""),
    "fixed-on-the-cpu-alone": ("cuda", "FF PPP P", "- - -", ""),
    "never-shown-on-cuda": ("cuda", "FF PPP P", "P P P", ""),
    "from-xpu": ("xpu", "FF PPP P", "FF PPP P", ""),
}


@pytest.fixture
def staged(service):
    for number, (name, (device, *_)) in enumerate(BUGS.items()):
        write_bug(service, name, devices=[device], upstream=f"a/b#{number}", upstream_state="open")
    stage(service, "release-cpu", {name: bug[1] for name, bug in BUGS.items()})
    stage(service, "release-cuda", {name: bug[2] for name, bug in BUGS.items()}, **ON_A_GPU)


def found(client, **query):
    return {bug["id"] for bug in client.get("/api/v1/bugs", params=query).json()["items"]}


def test_another_device_counts_only_once_the_bug_has_shown_there(client, staged):
    lists = listed(client)
    on_lists = {name: " ".join(each for each, bugs in lists.items() if name in bugs) for name in BUGS}
    assert on_lists == {name: bug[3] for name, bug in BUGS.items()}
    assert found(client, device="cuda") == BUGS.keys()
    assert BUGS.keys() - found(client, device="cpu") == {"cuda-only", "no-gpu-yet"}
    assert found(client, status="never_reproduced") == {"never-shown-on-cuda"}
    assert found(client, status="failing", device="cuda") == {"lingers-on-cuda", "cuda-only"}
    for query in ({}, {"device": "cpu"}, {"device": "cuda"}, {"devices_disagree": True}):
        for status, count in client.get("/api/v1/grid", params=query).json()["counts"].items():
            assert len(found(client, **query, **({} if status == "all" else {"status": status}))) == count


@pytest.mark.database("sqlite")
def test_the_devices_are_held_against_each_other(client, staged):
    bugs = {bug["id"]: bug for bug in client.get("/api/v1/bugs").json()["items"]}
    assert {name: bug["only_on"] for name, bug in bugs.items() if bug["only_on"]} == {
        "cpu-only": "cpu",
        "cpu-only-and-fixed": "cpu",
        "cuda-only": "cuda",
        "never-shown-on-cuda": "cpu",
    }
    assert found(client, devices_disagree=True) == {"cpu-only", "lingers-on-cuda", "cuda-only"}
    said = {name: client.get(f"/api/v1/bugs/{name}/answer").json()["sentence"] for name in BUGS}
    assert said["cpu-only"].endswith("It shows on CPU only: 2.3.0 fails on CPU and passes on CUDA.")
    assert said["lingers-on-cuda"].endswith("The devices disagree: 2.3.0 fails on CUDA and passes on CPU.")
    assert (
        said["no-gpu-yet"] == "release-cpu: Not seen here: passes from 2.1.0 to 2.3.0. Not run on CUDA yet."
    )
    rows = client.get("/api/v1/bugs/lingers-on-cuda/overview").json()["side_by_side"]
    marks = [(row["build"], row["results"]["cpu"][0], row["results"]["cuda"][0]) for row in rows]
    assert marks == [("2.3.0", "pass", "fail"), ("2.2.0", "pass", "fail"), ("2.1.0", "fail", "fail")]


@pytest.mark.database("sqlite")
def test_a_fix_on_the_cpu_is_never_given_for_one_on_cuda(client, staged):
    path = "/api/v1/bugs/fixed-on-the-cpu-alone"
    status = client.get(f"{path}/status?torch=2.3").json()
    assert (status["device"], status["verdict"]) == ("cuda", None)
    assert client.get(f"{path}/status?torch=2.3&device=cpu").json()["verdict"] == "pass"
    assert "fixed in 2.2.0 on cpu" in client.get(f"{path}/badge.svg").text
    assert "is fixed in 2.2.0 on CPU" in client.get("/feed.atom?bug=fixed-on-the-cpu-alone").text
    assert "fixed in 2.2.0<" in client.get("/api/v1/bugs/cpu-only-and-fixed/badge.svg").text


@pytest.mark.database("sqlite")
def test_a_lock_file_leaves_out_a_device_that_never_showed_the_bug(site, staged):
    bugs = from_server(site, ["cpu-only-and-fixed", "lingers-on-cuda"])
    devices = {name: [each.device for each in bug.counted] for name, [bug] in bugs.items()}
    assert devices == {"cpu-only-and-fixed": ["cpu"], "lingers-on-cuda": ["cpu", "cuda"]}


@pytest.mark.database("sqlite")
def test_a_workaround_stays_until_a_reported_device_is_clear(site, staged, tmp_path):
    bugs = ["--bug", "fixed-on-the-cpu-alone", "--bug", "cpu-only-and-fixed"]
    command = ["lock", str(tmp_path), "--file", str(tmp_path / "a.lock"), "--server", site, *bugs]
    said = CliRunner().invoke(app, [*command, "--oldest-torch", "2.2"]).output
    assert "Can go: cpu-only-and-fixed" in said
    assert "Must stay: fixed-on-the-cpu-alone" in said


@pytest.mark.database("sqlite")
@pytest.mark.parametrize("on_cuda", ["FPPFP FPPFP FPPFP OO", "OO OO OO OO"])
def test_nothing_on_another_device_changes_the_history_where_it_was_reported(client, service, on_cuda):
    write_bug(service, reported_error=None)
    stage(service, "release-cpu", {"bug": "FF PPP P"})
    paths = ("bugs/bug/history?channel=release-cpu", "changes?channel=release-cpu")
    before = [client.get(f"/api/v1/{path}").json() for path in paths]
    stage(service, "release-cuda", {"bug": on_cuda}, **ON_A_GPU)
    assert [client.get(f"/api/v1/{path}").json() for path in paths] == before
    assert client.get("/api/v1/bugs/bug").json()["status"]["release-cpu"] == "fixed"
