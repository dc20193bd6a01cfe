import pytest

from compilewatch_server.store import tokens
from tests.support.factories import BUG, CODE, list_builds, store, store_history, write_bug

HISTORY = {"2.4.0": "PP", "2.5.0": "FF", "2.5.2": "F", "2.8.0": "FF", "2.9.0": "EEE", "2.10.0": "S"}
REPORT = (
    f"Sine is off\n\n### Describe the bug\n\n```python\n{CODE}```\n\n### Versions\n\nPyTorch version: 2.5.1\n"
)


@pytest.fixture
def api(service, client):
    write_bug(service, title="Lowering fails", labels=["inductor"], reported_kind="error")
    write_bug(service, "quiet", code="import torch\n")
    store_history(service, HISTORY)
    return lambda path, **query: client.get(f"/api/v1{path}", params=query).json()


def test_bugs_have_a_status_per_channel_and_can_be_filtered(api):
    assert [(bug["id"], bug["status"]) for bug in api("/bugs")["items"]] == [
        ("bug", {"release": "fixed"}),
        ("quiet", {"release": "unknown"}),
    ]
    for query in ({"status": "fixed"}, {"label": "inductor"}, {"q": "LOWERING"}, {"kind": "error"}):
        assert [bug["id"] for bug in api("/bugs", **query)["items"]] == ["bug"]
    assert api("/bugs", q="%")["items"] == []
    assert api("/bugs/bug")["standing"]["release"] | {"layer": None} == {
        "status": "fixed",
        "since": "2.9.0",
        "as_of": "2.9.0",
        "fallback": True,
        "layer": None,
    }


def test_history_is_oldest_first_and_leads_to_the_runs(api):
    items = api("/bugs/bug/history", channel="release")["items"]
    assert [(item["build"], item["verdict"], item["change"]) for item in items] == [
        ("2.4.0", "pass", None),
        ("2.5.0", "fail", "regressed"),
        ("2.5.2", "fail", None),
        ("2.8.0", "fail", None),
        ("2.9.0", "pass", "fixed"),
        ("2.10.0", "skip", None),
    ]
    run = api(f"/runs/{items[1]['run']}")
    assert (run["build"], run["kind"], run["signature"]) == ("2.5.0", "error", BUG)


def test_disagreeing_attempts_are_flaky_with_their_rate(api, service):
    store_history(service, {"2.11.0": "PFPP"})
    item = api("/bugs/bug/history")["items"][-1]
    assert (item["verdict"], item["failure_rate"], item["attempts"]) == ("flaky", 0.25, 4)


def test_status_of_one_version(api):
    expected = {
        "v2.5.0+cu121": ("fail", "measured"),
        "2.9": ("pass", "measured"),
        "2.5.1": ("fail", "inferred"),
        **dict.fromkeys(("2.6.0", "2.5.3", "2.8.1", "2.99.0"), (None, "unknown")),
    }
    answers = {torch: api("/bugs/bug/status", torch=torch) for torch in expected}
    assert {torch: (each["verdict"], each["basis"]) for torch, each in answers.items()} == expected
    assert {api("/bugs/bug/status", torch=torch, device="cuda")["basis"] for torch in expected} == {"unknown"}


def test_paging_neither_skips_nor_repeats_while_builds_arrive(api, service):
    first = api("/builds", limit=4)
    list_builds(service, ["2.0.0", *HISTORY])
    second = api("/builds", limit=4, cursor=first["next"])
    assert [build["version"] for build in first["items"] + second["items"]] == list(HISTORY)
    assert second["next"] is None


def test_errors_are_problem_documents(api, client):
    expected = {
        "/bugs/absent": 404,
        "/bugs/bug/history?channel=absent": 404,
        "/runs/absent": 404,
        "/absent": 404,
        "/bugs/bug/status?torch=soon": 422,
        "/bugs/bug/status?torch=nightly": 404,
        "/bugs?status=done": 422,
        "/builds?cursor=WyJ4IiwgInkiXQ==": 422,
        "/bugs?cursor=é": 422,
    }
    for path, status in expected.items():
        response = client.get(f"/api/v1{path}")
        assert (path, response.status_code, response.json()["status"]) == (path, status, status)
        assert response.headers["content-type"] == "application/problem+json"


def test_an_edited_script_starts_a_history_beside_the_old_one(api, service):
    write_bug(service, code="import torch  # edited\n")
    store(service, "2.4.0", "P")
    bug = api("/bugs/bug")
    assert bug["status"] == {"release": "never_reproduced"}
    assert [len(api("/bugs/bug/history", revision=each)["items"]) for each in bug["revisions"]] == [6, 1]


def test_writes_need_a_token_that_has_not_been_revoked(client, service, bearer):
    assert client.post("/api/v1/bugs", json={"report": REPORT}).status_code == 401
    with service.database.write() as session:
        tokens.revoke(session, "tests")
    assert client.post("/api/v1/bugs", json={"report": REPORT}, headers=bearer).status_code == 401
    assert client.delete("/api/v1/bugs/bug").status_code == 401
    assert list(service.settings.own_catalog.iterdir()) == []


def test_a_report_is_previewed_added_once_and_removed(client, service, bearer):
    def post(**body):
        return client.post("/api/v1/bugs", json={"report": REPORT, **body}, headers=bearer)

    preview = post(preview=True)
    assert (preview.status_code, preview.json()["reported_version"]) == (200, "2.5.1")
    assert client.get("/api/v1/bugs").json()["items"] == []
    added, again = post(), post()
    assert (added.status_code, again.status_code, again.json()["duplicate"]) == (201, 200, True)
    address = added.headers["location"]
    store_history(service, {"2.5.0": "P"}, bug=added.json()["id"])

    assert client.delete(address, headers=bearer).status_code == 204
    assert client.get("/api/v1/bugs").json()["items"] == []
    assert len(client.get(f"{address}/history").json()["items"]) == 1


def test_an_unusable_report_adds_nothing(client, service, bearer):
    reports = ("It is slow.", "x" * 600_000, "x" * 10**7)
    answers = [client.post("/api/v1/bugs", json={"report": each}, headers=bearer) for each in reports]
    assert [answer.status_code for answer in answers] == [422, 422, 413]
    assert list(service.settings.own_catalog.iterdir()) == []
