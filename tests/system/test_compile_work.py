"""`compilewatch up` on real nightlies: load moves no compile work, and a commit that does is named."""

import contextlib
import subprocess
import sys
import zipfile
from itertools import count
from statistics import mean

import httpx
import pytest

from tests.support.index import NightlyIndex
from tests.support.processes import COMMAND, compilewatch, eventually, free_port
from tests.support.receivers import WebhookReceiver
from tests.support.repository import Repository

pytestmark = [pytest.mark.torch, pytest.mark.scenario]

BUGS = ("cos", "sin", "tanh")
BUSY_PROCESSES = (0, 4, 1, 0, 2, 0, 3, 1, 0, 2)
"""Beside each of the unchanged nightlies."""
COMMITS, PLANTED = 6, 4
GRAPH, OTHER = "torch/_inductor/graph.py", "torch/_dynamo/utils.py"
MORE_WORK = """
def _idle():
    pass
def _run(self, *args, run=GraphLowering.run):
    for _ in range({calls}):
        _idle()
    return run(self, *args)
GraphLowering.run = _run
"""
PATIENCE = 3600


@contextlib.contextmanager
def busy(processes):
    with contextlib.ExitStack() as stack:
        for _ in range(processes):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def timings_on(client, version):
    """Return each bug's timings on a build, once all have been run there."""
    histories = (client.get(f"/api/v1/bugs/{bug}/history").json()["items"] for bug in BUGS)
    found = [item for history in histories for item in history if item["build"] == version]
    assert all(item["verdict"] == "pass" for item in found), found
    return len(found) == len(BUGS) and {bug: item["timings"] for bug, item in zip(BUGS, found, strict=True)}


def test_ten_unchanged_nightlies_bring_no_alert_and_a_planted_commit_brings_one(tmp_path, torch_wheel):
    (tmp_path / "bugs").mkdir()
    for bug in BUGS:
        script = f"import torch\ntorch.compile(torch.{bug})(torch.linspace(-1, 1, 32))\n"
        (tmp_path / "bugs" / f"{bug}.py").write_text(script)
    with zipfile.ZipFile(torch_wheel) as wheel:
        files = {name: wheel.read(name).decode() for name in (GRAPH, OTHER)}
    config, port, dates = tmp_path / "up.toml", free_port(), count(20260101)
    with (
        NightlyIndex(torch_wheel, tmp_path) as index,
        Repository(tmp_path / "pytorch.git") as repository,
        WebhookReceiver() as hook,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
        (tmp_path / "up.log").open("w") as log,
    ):

        def night(appended=None):
            date = next(dates)
            sha = repository.nightly(date)
            repository.save()
            version = index.publish(date, sha, appended)
            return eventually(lambda: timings_on(client, version), PATIENCE)

        config.write_text(
            f'data = "data"\ncatalog = ["bugs"]\npoll_interval = 2\njobs = 2\nport = {port}\n'
            f'[[channel]]\nname = "nightly-cpu"\nindex = "{index.url}"\n'
            f'[bisection]\nclone = "{repository.folder}"\n{hook.config}'
        )
        token = compilewatch("token", "create", "bot", "--config", config).stdout.strip()
        repository.commit("Start", files)
        with subprocess.Popen([*COMMAND, "up", "--config", config], stderr=log) as process:
            try:
                eventually(lambda: client.get(f"/api/v1/bugs/{BUGS[-1]}").is_success)
                unchanged = [night()]
                hook.subscribe(client, {"Authorization": f"Bearer {token}"})
                for processes in BUSY_PROCESSES:
                    with busy(processes):
                        unchanged.append(night())
                work = {bug: [each[bug]["compile_work"] for each in unchanged] for bug in BUGS}
                print(f"compile work on the unchanged nightlies: {work}")
                assert all(max(each) <= 1.01 * min(each) for each in work.values())

                calls = round(0.05 * mean(each["inductor_work"] for each in unchanged[-1].values()))
                appended, shas = dict.fromkeys(files, ""), {}
                for number in range(1, COMMITS + 1):
                    path = GRAPH if number == PLANTED else OTHER
                    appended[path] += MORE_WORK.format(calls=calls) if path == GRAPH else f"_N = {number}\n"
                    shas[number] = repository.commit(f"Change {number}", {path: files[path] + appended[path]})
                slower = night(appended)
                rises = [slower[bug]["inductor_work"] / unchanged[-1][bug]["inductor_work"] for bug in BUGS]
                assert rises == pytest.approx([1.05] * len(BUGS), abs=0.005)
                eventually(lambda: hook.digests, PATIENCE)
                changes = client.get("/api/v1/changes", params={"include_withdrawn": True}).json()["items"]
            finally:
                process.terminate()

    [digest] = hook.digests
    print(digest["summary"], digest["changes"][0]["summary"], sep="\n")
    assert digest["summary"].startswith("3 bugs compile slower in 2.14.0.dev20260112, with ")
    assert digest["summary"].endswith("% more compile work, in Inductor (nightly-cpu)")
    assert [cause["bugs"] for cause in digest["shared_causes"]] == [list(BUGS)]
    assert all(f"The cause is commit {shas[PLANTED][:12]}" in told["summary"] for told in digest["changes"])
    assert [(change["type"], change["state"]) for change in changes] == [("slower", "final")] * len(BUGS)
