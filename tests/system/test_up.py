"""`compilewatch up` on real nightlies, killed twice on the way, through to a chart in Chromium."""

import contextlib
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.index import NightlyIndex
from tests.support.processes import COMMAND, compilewatch, eventually, free_port, mentioning

pytestmark = pytest.mark.torch

HELD = """import os, sys, time, torch
while "20260102" in torch.__version__ and not os.path.exists(sys.prefix + "/go"):
    time.sleep(0.1)
torch.compile(torch.neg, backend="eager")(torch.ones(1))
"""
BUGS = {
    "held": HELD,  # First by name, so a kill counts against it, and it then runs after the others.
    "sinh": "import torch\ntorch.compile(torch.sinh)(torch.linspace(-1, 1, 32))\n",
    "typo": "import torch\ndef f(:\n",
}


@pytest.fixture
def http():
    with httpx.Client() as client:
        yield client


@pytest.mark.parametrize("nightlies", [1, pytest.param(2, marks=pytest.mark.scenario)])
def test_up_survives_kills_and_charts_each_nightly_by_itself(tmp_path, torch_wheel, page, http, nightlies):
    (tmp_path / "bugs").mkdir()
    for name, script in BUGS.items():
        (tmp_path / "bugs" / f"{name}.py").write_text(script)
    config, port = tmp_path / "up.toml", free_port()
    site = f"http://127.0.0.1:{port}"

    def history(bug):
        items = http.get(f"{site}/api/v1/bugs/{bug}/history").json()["items"]
        return [(item["build"], item["verdict"], len(item["runs"])) for item in items]

    @contextlib.contextmanager
    def up_until_killed():
        with subprocess.Popen([*COMMAND, "up", "--config", config, "--port", str(port)]) as process:
            try:
                eventually(lambda: http.get(f"{site}/healthz").is_success)
                yield
            finally:
                process.kill()
        assert eventually(lambda: not mentioning(str(tmp_path)))

    with NightlyIndex(torch_wheel, tmp_path, fault=(20260101, 20260102)) as index:
        channel = f'[[channel]]\nname = "nightly-cpu"\nindex = "{index.url}"\n'
        config.write_text(f'data = "data"\ncatalog = ["bugs"]\npoll_interval = 1\njobs = 1\n{channel}')
        faulty = index.publish(20260102)

        index.may_finish.clear()
        with up_until_killed():
            assert index.downloading.wait(300)
            page.goto(site)
            expect(page.get_by_role("status")).to_contain_text(f"Installing torch {faulty}")
            expect(page.locator(".warning")).to_contain_text("typo.py:2: invalid Python")
        index.may_finish.set()

        with up_until_killed():
            eventually(lambda: history("sinh"))
            assert history("held") == []
        (next(tmp_path.glob("data/builds/*/venv")) / "go").touch()

        with up_until_killed():
            page.goto(f"{site}/bugs/sinh")
            eventually(lambda: history("held"))
            if nightlies == 1:
                eventually(lambda: history("sinh") == [(faulty, "fail", 2)])
                assert history("held") == [(faulty, "pass", 1)]
            else:
                mended = index.publish(20260105)
                expect(page.locator(".annotation-text")).to_have_text(f"fixed in {mended}", timeout=400_000)
                eventually(lambda: http.get(f"{site}/api/v1/changes").json()["items"][0]["state"] == "final")
                assert history("sinh") == [(faulty, "fail", 5), (mended, "pass", 6)]
                assert history("held") == [(faulty, "pass", 1), (mended, "pass", 1)]
            expect(page.locator("#history h2")).to_contain_text("layer: inductor")
            assert "is at work in" in compilewatch("sweep", "--config", config).stderr

        done = compilewatch("sweep", "--config", config)
        assert (done.returncode, "Running" in done.stderr) == (0, False)
