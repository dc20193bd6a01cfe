import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from pydantic import TypeAdapter

from compilewatch_server.analysis import history_items
from compilewatch_server.bisection import schemas as bisection
from compilewatch_server.dashboard.queries import bugs, builds, changes, history
from compilewatch_server.db.models import CandidateRow
from compilewatch_server.store import tokens
from compilewatch_server.web import schemas as base
from tests.support.factories import CODE, store

QUICK = ["--phases=examples,fuzzing", "--max-examples=5"]
THOROUGH = ["--max-examples=20"]
# Every check of the fuzzer is on, with these exceptions.
CONFIG = """
# A cursor, version or report can fit its schema and still be refused.
[checks.positive_data_acceptance]
enabled = false

# The fuzzer's own list of refusals lacks 413, which a list with too many items gets if it is too large too.
[checks.negative_data_rejection]
expected-statuses = [400, 401, 403, 404, 405, 406, 409, 413, 415, 422, 428, 429, "5xx"]

# DELETE cancels a bisection or a check. Its record stays, and says that it was cancelled.
[[operations]]
include-path-regex = "^/api/v1/(bisections|checks)/"
checks.use_after_free.enabled = false
"""


@pytest.fixture
def settings(settings):
    settings.api.requests_per_minute = 0
    return settings


@pytest.mark.parametrize(
    "depth", [QUICK, pytest.param(THOROUGH, marks=pytest.mark.scenario)], ids=["quick", "thorough"]
)
def test_schemathesis_finds_nothing(service, site, fixed_bug, tmp_path, monkeypatch, depth):
    # In a folder that the server does not write to, the bug outlasts the requests to delete it.
    (kept := tmp_path / "kept").mkdir()
    fixed_bug.rename(kept / fixed_bug.name)
    service.settings.catalog.insert(0, kept)
    with service.database.write() as session:
        token = tokens.create(session, "fuzz", ["operator"])
        session.add(
            CandidateRow(upstream="o/r#1", title="t", state="pending", bug_id="c", script=CODE, notes=[])
        )
    example = httpx.get(f"{site}/api/v1/openapi.json").json()["components"]["schemas"]["Change"]["examples"][
        0
    ]
    store(service, "2.11.0", "F", bug="pt183370", channel="release-cpu", id=example["run"])
    resolve, strangers = socket.getaddrinfo, []

    def only_loopback(host, *more, **options):
        if host != "127.0.0.1":
            strangers.append(host)
            raise socket.gaierror
        return resolve(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{site}/api/v1/openapi.json"]
    options = ["--seed=1", "--generation-database=none", "--suppress-health-check=all", "--max-redirects=0"]
    options += [f"--header=Authorization: Bearer {token}", "--request-timeout=300", *depth]
    fuzzed = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, check=False)
    print(fuzzed.stdout, fuzzed.stderr)
    assert (fuzzed.returncode, strangers) == (0, [])


@pytest.mark.database("sqlite")
def test_examples_have_the_fields_of_real_answers(client):
    shapes = client.get("/api/v1/openapi.json").json()["components"]["schemas"]
    models = {
        name: each
        for m in (base, bugs, builds, bisection, changes, history, history_items)
        for name, each in vars(m).items()
    }
    examples = {name: shapes[name]["examples"][0] for name in models if "examples" in shapes.get(name, {})}
    assert examples.keys() >= {"BugSummary", "HistoryItem", "VersionStatus", "Change", "Bisection", "Problem"}
    for name, example in examples.items():
        adapter = TypeAdapter(models[name])
        assert adapter.dump_python(adapter.validate_python(example), mode="json") == example


def test_the_docs_page_tries_a_route_with_nothing_from_other_hosts(site, page, fixed_bug):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{site}/docs#/Bugs/getStatus")
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"verdict": "fail"')
    assert [url for url in asked if not url.startswith((site, "data:"))] == []
