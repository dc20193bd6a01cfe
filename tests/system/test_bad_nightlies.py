"""`sweep` on real nightlies that the harness cannot see, or on which PyTorch is broken, and its alerts."""

import contextlib
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from tests.support import wheels
from tests.support.index import NightlyIndex
from tests.support.processes import compilewatch
from tests.support.receivers import WebhookReceiver

pytestmark = pytest.mark.torch

# Older nightlies would also bring the operator an alert that the channel is quiet.
TODAY, YESTERDAY = (int(f"{datetime.now(UTC) - timedelta(days=age):%Y%m%d}") for age in (0, 1))
BUGS = {
    "sinh": "import torch\ntorch.compile(torch.sinh)(torch.linspace(-1, 1, 32))\n",
    "mean": "import torch\ntorch.compile(torch.mean)(torch.linspace(0, 1, 32))\n",
}


@pytest.fixture
def tracker(tmp_path, torch_wheel):
    """An installation with an operator and a subscriber. `sinh` is wrong on every nightly."""
    (tmp_path / "bugs").mkdir()
    for name, script in BUGS.items():
        (tmp_path / "bugs" / f"{name}.py").write_text(script)
    config = tmp_path / "sweep.toml"
    with contextlib.ExitStack() as held:
        index = held.enter_context(NightlyIndex(torch_wheel, tmp_path, fault=(0, 99999999)))
        operator, subscriber = (held.enter_context(WebhookReceiver()) for _ in range(2))
        channel = f'[[channel]]\nname = "nightly-cpu"\nindex = "{index.url}"\n'
        config.write_text(f'data = "data"\ncatalog = ["bugs"]\n{channel}{operator.config}')
        token = compilewatch(
            "token", "create", "bot", "--scope", "operator", "--scope", "subscriptions", "--config", config
        ).stdout.strip()
        service = held.enter_context(Service(load_settings(config)))
        client, bearer = TestClient(create_app(service.web)), {"Authorization": f"Bearer {token}"}
        operator.subscribe(client, bearer, topic="quiet")
        subscriber.subscribe(client, bearer)

        def sweep(date, appended=None):
            """Publish a nightly and sweep. Return its version, the exit status and each bug's verdict."""
            version = index.publish(date, appended=appended)
            done = compilewatch("sweep", "--config", config)
            print(done.stderr)
            points = {bug: client.get(f"/api/v1/bugs/{bug}/history").json()["items"] for bug in BUGS}
            verdicts = {bug: p["verdict"] for bug in BUGS for p in points[bug] if p["build"] == version}
            return version, done.returncode, verdicts

        yield SimpleNamespace(sweep=sweep, client=client, operator=operator, subscriber=subscriber)


@pytest.mark.parametrize(
    ("fault", "has_history"),
    [
        pytest.param(wheels.COMPILES_NOTHING, False, id="compiles nothing, from the start"),
        pytest.param(
            wheels.COMPILES_NOTHING, True, id="compiles nothing, after a failure", marks=pytest.mark.scenario
        ),
        pytest.param(wheels.OWN_CONTEXT, False, id="own context class", marks=pytest.mark.scenario),
    ],
)
def test_a_nightly_that_cannot_be_seen_fixes_nothing_and_alerts_the_operator(tracker, fault, has_history):
    if has_history:
        assert tracker.sweep(YESTERDAY)[1:] == (0, {"sinh": "fail", "mean": "pass"})
    version, status, verdicts = tracker.sweep(TODAY, fault)
    assert (status, verdicts) == (1, dict.fromkeys(BUGS, "infra"))
    assert [payload["data"]["blind_build"] for payload in tracker.operator.payloads] == [version]
    assert (tracker.subscriber.payloads, tracker.client.get("/api/v1/changes").json()["items"]) == ([], [])
    for page in ("/", "/operations"):
        assert "cannot see" in (text := tracker.client.get(page).text) and version in text


@pytest.mark.scenario
def test_a_nightly_whose_reductions_raise_is_told_once_and_other_bugs_are_judged(tracker):
    version, _, verdicts = tracker.sweep(TODAY, wheels.REDUCTIONS_RAISE)
    assert verdicts == {"sinh": "fail", "mean": "fail"}
    [digest] = tracker.subscriber.digests
    assert (digest["build"], "reductions are out of order" in digest["build_error"]) == (version, True)
    assert tracker.operator.payloads == []
