"""Canaries in a private suite, a check and a subscription, looked for in every file of a published site."""

import base64
import gzip
import re

import pytest

from tests.server.suites.test_privacy import addresses, tests
from tests.support.static_site import crawl

__all__ = ["addresses", "tests"]


def with_a_canary(folder):
    found = []
    for path in filter(lambda each: each.is_file() and "static" not in each.parts, folder.rglob("*")):
        content = path.read_bytes()
        charts = map(base64.b64decode, re.findall(rb'"application/gzip">([^<]*)', content))
        parts = (
            gzip.decompress(each) if each.startswith(b"\x1f\x8b") else each for each in (content, *charts)
        )
        found += [str(path.relative_to(folder))] * bool(re.search(rb"(?i)canary|7654321\.0", b"".join(parts)))
    return found


def test_a_private_suite_shows_only_names_and_verdicts(client, bearer, addresses, tests, published, host):
    hook = {"transport": "webhook", "target": "https://canary.example/hook"}
    assert client.post("/api/v1/subscriptions", json=hook, headers=bearer).status_code == 201
    published()
    assert with_a_canary(host.folder) == []
    assert "test_secret.py::test_a" in (host.folder / "suites/tiny/index.html").read_text()
    assert b"test_secret" not in gzip.decompress((host.folder / "history.jsonl.gz").read_bytes())
    assert crawl(host.folder, host.url)[1] == set()


@pytest.mark.database("sqlite")
def test_a_public_suite_is_whole(service, addresses, published, host):
    service.settings.suite[0].public = True
    published()
    places = {name.partition("/")[0] for name in with_a_canary(host.folder)}
    assert {"bugs", "runs", "api", "data", "history.jsonl.gz"} <= places
    assert crawl(host.folder, host.url)[1] == set()
