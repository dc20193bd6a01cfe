"""A subscription made with the release is still served, with its old secret and the same fields."""

import contextlib
import json
import sqlite3
import subprocess

from tests.promises import release
from tests.promises.release import VARIES, losses, recorded
from tests.support.processes import COMMAND, eventually, free_port
from tests.support.receivers import WebhookReceiver

SITE = "http://127.0.0.1:8000"
"""Where the links in the recorded alerts lead."""


def test_an_undelivered_alert_goes_out_and_a_new_one_has_the_released_fields(tmp_path):
    (tmp_path / "bugs").mkdir()
    release.unpack_bugs(tmp_path / "bugs")
    path = release.unpack_database(tmp_path / "data")
    with WebhookReceiver() as hook:
        hook.secret = recorded("access.json")["webhook_secret"]
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            query = "SELECT id, body FROM deliveries WHERE state = ?"
            [(pending_id, pending_body)] = database.execute(query, ["pending"])
            [(delivered_id, delivered_body)] = database.execute(query, ["delivered"])
            database.execute("UPDATE subscribers SET target = ?", [hook.url])
            # Forget that the first change was told, so that today's code writes its digest anew.
            database.execute(
                "UPDATE notices SET told = NULL, told_build = NULL, told_in = NULL,"
                " waiting_since = '2026-01-10 00:00:00.000000' WHERE change_id = 1"
            )
        config = tmp_path / "config.toml"
        config.write_text(
            f'data = "data"\ncatalog = ["bugs"]\nchannel = []\npublic_url = "{SITE}"\n{hook.config}'
        )
        with subprocess.Popen([*COMMAND, "serve", "--config", config, "--port", str(free_port())]) as server:
            try:
                eventually(lambda: server.poll() is not None or len(hook.requests) >= 2)
            finally:
                server.terminate()

    old, new = hook.requests
    assert (old.headers["webhook-id"], old.body.decode()) == (pending_id, pending_body)
    assert new.headers["webhook-id"] not in (pending_id, delivered_id)
    _, payload = hook.payloads  # Checks both signatures.
    assert losses(json.loads(delivered_body) | {"timestamp": VARIES}, payload) == []
