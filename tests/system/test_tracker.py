"""The tracker's workflow, with the real compilewatch, from a fork's first night to a fault and its fix."""

import base64
import gzip
import json
import re
import threading
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from compilewatch_common.resources import BUNDLED_HISTORY
from tests.support.hosting import Hosting
from tests.support.index import NightlyIndex
from tests.support.processes import eventually, mentioning
from tests.support.receivers import WebhookReceiver
from tests.support.workflows import NIGHT, Fork, secrets_within_reach

pytestmark = pytest.mark.scenario

BUGS = {
    "neg": 'import torch\ntorch.compile(torch.neg, backend="eager")(torch.ones(1))\n',
    "sinh": "import torch\ntorch.compile(torch.sinh)(torch.linspace(-1, 1, 32))\n",
}
BUNDLED = "pt120292"
GREEN = {"cpu": "success", "publish": "success", "alert": "success"}
SETTINGS = """
[github]
api_url = "http://127.0.0.1:1"
[explanations]
automatic = false
[variants]
automatic = false
"""


@pytest.fixture
def hook():
    with WebhookReceiver() as hook:
        hook.secret = f"whsec_{base64.b64encode(b'signature' * 4).decode()}"
        yield hook


@pytest.fixture
def fork(tmp_path, hook):
    """One with a small catalog, and with the bundled history of one bug."""
    with Hosting(tmp_path) as hosting:
        secrets = {
            "TRACKER_KEY": "k" * 32,
            "ALERT_WEBHOOK_URL": hook.url,
            "ALERT_WEBHOOK_SECRET": hook.secret,
        }
        fork = Fork(tmp_path, hosting, secrets)
        for folder in ("bugs", "history"):
            (fork.tree / folder).mkdir()
        for name, script in BUGS.items():
            (fork.tree / "bugs" / f"{name}.py").write_text(script)
        with gzip.open(BUNDLED_HISTORY, "rt") as whole:
            header, *records, end = map(json.loads, whole)
        kept = [record for record in records if record.get("bug", BUNDLED) == BUNDLED]
        with gzip.open(fork.tree / "history" / "releases.jsonl.gz", "wt") as part:
            part.writelines(f"{json.dumps(each)}\n" for each in (header, *kept, end | {"records": len(kept)}))
        yield fork


def configure(fork, hook, index):
    """Uncomment the subscription in the repository's own file, and lead everything to loopback."""
    file = fork.tree / ".github" / "tracker.toml"
    own = re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", file.read_text())
    channel = f'[[channel]]\nname = "nightly-cpu"\nindex = "{index}"\n'
    file.write_text(f'catalog = ["../bugs"]\n{own}{channel}{hook.config}{SETTINGS}')


def read(fork, path):
    response = httpx.get(f"{fork.hosting.site_url}/{path}")
    assert response.status_code == 200, path
    return response.json() if path.endswith(".json") else response.text


def history(fork, bug):
    return [
        (each["build"], each["verdict"]) for each in read(fork, f"api/v1/bugs/{bug}/history.json")["items"]
    ]


def test_a_first_sweep_that_cannot_reach_its_index_is_red_and_the_site_says_why(fork, hook):
    configure(fork, hook, "http://127.0.0.1:1/whl")
    run = fork.run(NIGHT)
    assert run.results == GREEN | {"cpu": "failure"}, run.log
    assert len(history(fork, BUNDLED)) > 10
    assert "Its index did not answer" in read(fork, "")


@pytest.mark.torch
def test_five_nights_tell_of_a_regression_and_its_fix_once_each(fork, hook, tmp_path, torch_wheel):
    dates = [int(f"{datetime.now(UTC) - timedelta(days):%Y%m%d}") for days in (3, 2, 1)]
    sweeps = []

    def night(results=GREEN, meanwhile=lambda step: None):
        def watch(step):
            if step.name == "Sweep":
                sweeps.append(secrets_within_reach(step, fork))
                meanwhile(step)

        fork.watch = watch
        run = fork.run(NIGHT)
        print(run.log)
        assert run.results == results
        assert len(history(fork, BUNDLED)) > 10
        assert eventually(lambda: not mentioning(str(tmp_path / "machine")))
        return run

    def shown():
        """What the site says of `sinh`: its status, and its changes, oldest first."""
        status = read(fork, "api/v1/bugs/sinh.json")["status"]["nightly-cpu"]
        changes = [each for each in read(fork, "api/v1/changes.json")["items"] if each["bug"] == "sinh"]
        return status, sorted((each["after"], each["type"], each["state"]) for each in changes)

    def heard():
        return [(each["after"], each["type"], each["bug"]) for d in hook.digests for each in d["changes"]]

    with NightlyIndex(torch_wheel, tmp_path, fault=(dates[1], dates[1])) as index:
        configure(fork, hook, index.url)

        # 1. The first run.
        good = index.publish(dates[0])
        assert "this is the first run" in night().log
        assert history(fork, "sinh") == history(fork, "neg") == [(good, "pass")]
        assert shown() == ("never_reproduced", [])

        # 2. The faulty nightly's download never ends, so the time runs out.
        faulty = index.publish(dates[1])
        index.may_finish.clear()
        fork.vars["TRACKER_CPU_TIME"] = "30s"
        night()
        index.may_finish.set()
        del fork.vars["TRACKER_CPU_TIME"]
        assert (history(fork, "sinh"), shown()) == ([(good, "pass")], ("never_reproduced", []))
        assert faulty in read(fork, "")

        # 3. Killed when it has seen the failure, and fetches the earlier nightly to confirm the difference.
        earlier = next(file for name, file in index.files.items() if good in name)
        pack, is_asked = earlier.open, threading.Event()

        def hold():
            index.may_finish.clear()
            is_asked.set()
            return pack()

        def kill(step):
            eventually(lambda: is_asked.is_set() or step.process.poll() is not None, 1200)
            step.process.kill()

        earlier.open = hold
        night(GREEN | {"cpu": "failure"}, kill)
        earlier.open = pack
        index.may_finish.set()
        assert history(fork, "sinh") == [(good, "pass"), (faulty, "fail")]
        assert (shown()[1], hook.requests) == ([], [])

        # 4. It goes on from there.
        night()
        regression = (faulty, "regressed", "final")
        assert shown() == ("failing", [regression])
        assert heard() == [(faulty, "regressed", "sinh")]
        assert faulty in read(fork, "bugs/sinh/") and "fail" in read(fork, "api/v1/bugs/sinh/badge.svg")

        # 5. The state is lost, on the night of the fix.
        fork.hosting.artifacts.clear()
        mended = index.publish(dates[2])
        assert "recovered from the published site" in night().log

    assert history(fork, "sinh") == [(good, "pass"), (faulty, "fail"), (mended, "pass")]
    assert history(fork, "neg") == [(good, "pass"), (faulty, "pass"), (mended, "pass")]
    assert shown() == ("fixed", [regression, (mended, "fixed", "final")])
    for path in ("bugs/sinh/", "api/v1/bugs/sinh/badge.svg", "feed.atom"):
        assert mended in read(fork, path) and "fixed" in read(fork, path)
    assert heard() == [(faulty, "regressed", "sinh"), (mended, "fixed", "sinh")]
    assert len(hook.requests) == 2
    for digest in hook.digests:
        assert httpx.get(digest["changes"][0]["url"], follow_redirects=True).status_code == 200
    assert sweeps == [[]] * 5
