"""`compilewatch up` on 32 real nightlies, from a planted regression and its fix to the alerts about them."""

import re
import subprocess

import httpx
import pytest

from tests.support.index import NightlyIndex
from tests.support.processes import COMMAND, compilewatch, eventually, free_port
from tests.support.receivers import Mailbox, WebhookReceiver

pytestmark = [pytest.mark.torch, pytest.mark.scenario]

DATES = [*range(20260101, 20260132), 20260201]
SINH = "import torch\ntorch.compile(torch.sinh)(torch.linspace(-1, 1, 32))\n"
PATIENCE = 3600


def test_a_regression_and_its_fix_are_pinned_and_each_told_once(tmp_path, torch_wheel):
    (tmp_path / "bugs").mkdir()
    (tmp_path / "bugs" / "sinh.py").write_text(SINH)
    config, log, port = tmp_path / "up.toml", tmp_path / "up.log", free_port()
    with (
        NightlyIndex(torch_wheel, tmp_path, fault=(DATES[6], DATES[20])) as index,
        WebhookReceiver() as hook,
        Mailbox() as mail,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
        log.open("w") as output,
    ):
        config.write_text(
            f'data = "data"\ncatalog = ["bugs"]\npoll_interval = 2\njobs = 1\nport = {port}\n'
            f'[[channel]]\nname = "nightly-cpu"\nindex = "{index.url}"\nbackfill = 1\n'
            f"{hook.config}{mail.config}"
        )
        token = compilewatch("token", "create", "bot", "--config", config).stdout.strip()
        versions = [index.publish(DATES[0])]
        with subprocess.Popen([*COMMAND, "up", "--config", config], stderr=output) as process:
            try:
                eventually(lambda: "sinh  pass" in log.read_text(), PATIENCE)
                hook.subscribe(client, {"Authorization": f"Bearer {token}"}, bug="sinh")
                mail.subscribe(client)
                # Only the newest of each lot is run by itself, as after a fortnight's outage.
                for told, lot in enumerate((DATES[1:16], DATES[16:]), 1):
                    index.status = 503
                    versions += map(index.publish, lot)
                    index.status = 200
                    eventually(lambda n=told: min(len(hook.digests), len(mail.digests)) >= n, PATIENCE)
                changes = client.get("/api/v1/changes").json()["items"]
            finally:
                process.terminate()

    def brief(change):
        return change["type"], change["before"], change["after"], change["state"]

    expected = [("regressed", *versions[5:7], "final"), ("fixed", *versions[20:22], "final")]
    assert sorted(map(brief, changes), reverse=True) == expected
    assert [[brief(change) for change in digest["changes"]] for digest in hook.digests] == [
        [e] for e in expected
    ]
    for message, (_, _, after, _) in zip(mail.digests, expected, strict=True):
        assert after in message.get_body(("plain",)).get_content()
    installs = [versions.index(version) for version in re.findall(r"Installing torch (\S+)", log.read_text())]
    print(f"installed, in order: {installs}")
    assert sum(0 < each < 15 for each in installs) <= 5
    assert sum(15 < each < 31 for each in installs) <= 5
