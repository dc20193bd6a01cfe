"""Fixed bugs are varied through the real planner, and every place that tells of the fix tells of that too."""

import json

import pytest
from fastapi.testclient import TestClient

from compilewatch_common.bugs import Metadata, render_bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.outcomes import Outcome
from compilewatch_common.settings import load_settings
from compilewatch_common.tasks import Varied, Vary
from compilewatch_common.variants import Variant, VariantReport
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from tests.server.alerts.story import NEW, OLD, RELEASES, begin, change, deliver, deliveries, new_bearer
from tests.server.operations.test_transfer import run
from tests.support.factories import FINDINGS, list_builds, store_explanation, write_bug
from tests.support.loops import one_machine
from tests.support.pages import read, texts

MARKUP = "<script>alert(1)</script>"
SCRIPT = render_bug(Metadata(title="Wrong strides in backward", reported_kind="wrong"), "import torch\n")
PASSING = Variant(change="dynamic shapes", verdict="pass", reason="it matches", script=SCRIPT)
FAILING = Variant(
    change=MARKUP,
    verdict="fail",
    kind="wrong",
    signature="strides",
    reason=MARKUP,
    cause="pad",
    script=SCRIPT,
)
WORDS = "2 of 3 variants still fail"


def vary(service, *variants, builds=2):
    """Has the planner hand out all that is due, and returns the builds on which a bug was varied."""
    service.settings.variants.automatic, varied = True, []

    def work(job, reporter):
        for task in job.tasks:
            if isinstance(task, Vary):
                varied.append(job.target.build.version)
                found = Varied(report=VariantReport(verdict="pass", reason="", variants=variants))
            else:
                found = Outcome(**FINDINGS["P"], fresh=task.fresh, environment={"compiler": "g++ 12"})
            reporter.result(task, found)

    one_machine(service, work, [list_builds(service, RELEASES[:builds])]).work()
    return varied


@pytest.fixture
def fixed(service, client, hook):
    begin(service, upstream="pytorch/pytorch#7", upstream_state="open")
    asked = {"transport": "webhook", "target": hook.url}
    client.post("/api/v1/subscriptions", json=asked, headers=new_bearer(service, "bot")).raise_for_status()
    change(service, "F", "P")
    deliver(service)


def test_a_fix_is_varied_once_and_a_complete_one_brings_no_news(service, client, fixed):
    assert client.get("/api/v1/bugs/bug/variants").status_code == 404
    assert (vary(service, PASSING, PASSING), vary(service, builds=3)) == ([NEW], [])
    deliver(service)
    assert (len(deliveries(service)), client.get("/api/v1/candidates").json()["items"]) == (1, [])
    assert client.get("/api/v1/bugs/bug/variants").json()["summary"] == "all 2 variants pass"
    assert texts(read(client, "/bugs/bug"), "#answer .warning") == []


@pytest.mark.parametrize(("before", "after"), [("F", "E"), ("P", "F"), ("P", "P")])
def test_only_a_true_fix_is_varied(service, before, after):
    begin(service)
    change(service, before, after)
    assert vary(service) == []


def test_page_triage_alert_and_candidates_tell_of_a_failing_variant(service, client, bearer, fixed):
    vary(service, FAILING, PASSING, FAILING)
    assert client.get("/api/v1/bugs/bug").json()["status"] == {"release": "fixed"}
    assert texts(read(client, "/bugs/bug"), "#answer .warning") == [f"It is fixed as reported; {WORDS}."]
    assert MARKUP not in client.get("/bugs/bug").text + client.get("/candidates").text
    [item] = client.get("/api/v1/triage", params={"list": "closable"}).json()["lists"][1]["items"]
    assert WORDS in item["warning"]
    assert WORDS in item["comment"]
    assert WORDS in texts(read(client, "/triage"), "#closable .warning")[0]

    deliver(service)
    deliver(service)
    _, follow_up = (json.loads(each.body)["data"] for each in deliveries(service))
    assert follow_up["summary"] == f"Update: bug is fixed in {NEW} as reported; {WORDS} (release)"
    assert (follow_up["follow_up"], follow_up["changes"][0]["failing_variants"]) == (True, WORDS)

    [candidate] = client.get("/api/v1/candidates").json()["items"]
    assert (candidate["parent"], candidate["upstream"]) == ("bug", "pytorch/pytorch#7")
    added = client.post(f"/api/v1/candidates/{candidate['id']}/approve", headers=bearer).json()["bug_id"]
    assert read(client, f"/bugs/{added}").select_one(".byline a")["href"] == "/bugs/bug"
    client.post(f"/api/v1/candidates/{candidate['id']}/undo", headers=bearer)
    assert [bug["id"] for bug in client.get("/api/v1/bugs").json()["items"]] == ["bug"]


@pytest.mark.database("sqlite")
def test_variants_and_causes_are_exported_and_imported(service, client, fixed, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPILEWATCH_CATALOG", json.dumps([str(service.settings.own_catalog)]))
    vary(service, FAILING, PASSING)
    cause = Explanation(
        verdict="fail", reason="why", kind="error", signature="it", repro=SCRIPT, operators=["pad"]
    )
    store_explanation(service, OLD, cause, signature="it")
    assert run("export", tmp_path / "out.jsonl", "--data", service.settings.data).exit_code == 0
    for _ in range(2):
        assert run("import", tmp_path / "out.jsonl", "--data", tmp_path / "other").exit_code == 0
    with Service(load_settings(data=tmp_path / "other", catalog=[service.settings.own_catalog])) as other:
        theirs = TestClient(create_app(other.web))
        for route in ("/api/v1/bugs/bug/variants", "/api/v1/bugs/bug/cause"):
            assert theirs.get(route).json() == client.get(route).raise_for_status().json()
        assert theirs.get("/api/v1/candidates").json()["items"] == []


def test_the_page_says_where_a_failing_variant_went(service, client, bearer, fixed):
    def link():
        return read(client, "/bugs/bug").select_one("#variants p a")["href"]

    vary(service, FAILING)
    assert link() == "/candidates"
    client.post("/api/v1/candidates/1/reject", headers=bearer)
    assert link() == "/candidates?state=rejected"
    write_bug(service, FAILING.id_under("bug"))
    assert link() == f"/bugs/{FAILING.id_under('bug')}"
