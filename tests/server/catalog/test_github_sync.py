from datetime import timedelta

import pytest
from sqlalchemy import update

from compilewatch_server.catalog.github_sync import GitHubSync
from compilewatch_server.db.models import UpstreamRow, now
from tests.support.factories import CODE, write_bug
from tests.support.github import FakeGitHub

REPORT = f"```python\n{CODE}```"


@pytest.fixture
def github(service):
    with FakeGitHub() as github:
        service.settings.github = service.settings.github.model_copy(update={"api_url": github.url})
        yield github


@pytest.fixture
def sync(service, github):
    return GitHubSync(service.database, service.settings, "label:pt2")


def candidates(client, state="pending"):
    return client.get("/api/v1/candidates", params={"state": state}).json()["items"]


def test_matches_wait_for_approval(github, sync, client, service, bearer):
    write_bug(service, code="import torch\n", upstream="pytorch/pytorch#4")
    for number, labels in {1: ["pt2"], 2: ["pt2"], 3: ["other"], 4: ["pt2"]}.items():
        github.add(f"pytorch/pytorch#{number}", body=REPORT.replace("(2)", f"({number})"), labels=labels)
    sync.step()
    waiting = {candidate["bug_id"]: candidate["id"] for candidate in candidates(client)}
    assert sorted(waiting) == ["pt1", "pt2"]
    assert client.get("/api/v1/bugs/pt1").status_code == 404

    assert client.post(f"/api/v1/candidates/{waiting['pt1']}/approve").status_code == 401
    client.post(f"/api/v1/candidates/{waiting['pt1']}/approve", headers=bearer)
    client.post(f"/api/v1/candidates/{waiting['pt2']}/reject", headers=bearer)
    sync.step()
    assert [bug["id"] for bug in client.get("/api/v1/bugs").json()["items"]] == ["bug", "pt1"]
    assert candidates(client) == []


def test_an_issue_without_a_repro_is_read_again_when_it_changes(github, sync, client):
    issue = github.add("pytorch/pytorch#1", body="It crashes.", labels=["pt2"])
    sync.step()
    assert "no Python code" in candidates(client, "unusable")[0]["notes"][0]
    issue.comments, issue.updated_at = [REPORT], "2025-02-02T00:00:00Z"
    sync.step()
    assert [candidate["bug_id"] for candidate in candidates(client)] == ["pt1"]


def test_a_rate_limit_is_waited_out_and_the_search_resumes_at_its_page(github, sync, client):
    for number in range(1, 121):
        github.add(f"pytorch/pytorch#{number}", body=REPORT, labels=["pt2"])
    github.remaining["search"] = 1
    assert 3500 < sync.step() <= 3601
    assert len(candidates(client)) == 100
    github.remaining["search"] = 1
    sync.step()
    assert len(candidates(client)) == 120


def test_upstream_state_is_refreshed_with_etags(github, sync, client, service):
    write_bug(service, upstream="pytorch/pytorch#1", upstream_state="open")
    write_bug(service, "deleted", upstream="pytorch/pytorch#0")
    issue = github.add("pytorch/pytorch#1")

    def next_round():
        with service.database.write() as session:
            session.execute(update(UpstreamRow).values(checked_at=now() - timedelta(days=1)))
        sync.step()
        answer = [request.status for request in github.requests if request.path.endswith("/1")][-1]
        return answer, client.get("/api/v1/bugs/bug").json()["upstream_state"]

    assert [next_round(), next_round()] == [(200, "open"), (304, "open")]
    issue.state = "closed"
    assert next_round() == (200, "closed")


@pytest.mark.database("sqlite")
def test_without_a_token_it_leaves_quota_for_commit_searches_and_still_reaches_every_bug(
    github, sync, service
):
    for number in range(30):
        write_bug(service, f"bug{number}", upstream=f"pytorch/pytorch#{number}")
        github.add(f"pytorch/pytorch#{number}")
    assert (sync.step() > 3000, github.remaining["core"]) == (True, 40)
    github.remaining["core"] = 60
    sync.step()
    assert len({request.path for request in github.requests if "/repos/" in request.path}) == 30


def test_a_failing_sync_is_shown_until_it_works(github, sync, client, service):
    service.settings.github.search = "label:pt2"
    github.answer_next(401, {"message": "Bad credentials"})
    for is_failing in (True, False):
        sync.step()
        candidates_page, operations = client.get("/candidates").text, client.get("/operations").text
        assert ["401: Bad credentials" in page for page in (candidates_page, operations)] == [is_failing] * 2
        assert ("None is waiting" in candidates_page) != is_failing


def test_a_rate_limit_is_a_problem_while_it_blocks_the_sync(github, sync, client):
    github.remaining["search"], github.reset = 0, int(now().timestamp()) + 600
    sync.step()
    [problem] = client.get("/api/v1/operations").json()["problems"]
    assert "rate limit blocks the sync" in problem["text"] and "`github.token`" in problem["text"]
    github.remaining["search"] = 10
    sync.step()
    assert client.get("/api/v1/operations").json()["problems"] == []


def test_a_waiting_candidate_follows_the_catalog_and_its_issue(github, sync, client, service, time_machine):
    github.add("pytorch/pytorch#1", body=REPORT, labels=["pt2"])
    sync.step()

    def marks():
        [candidate] = candidates(client)
        return candidate["in_catalog_as"], candidate["upstream_state"]

    assert marks() == (None, "open")
    github.add("pytorch/pytorch#1", body=REPORT, labels=[], state="closed")
    time_machine.move_to(now() + timedelta(hours=1))
    sync.step()
    by_hand = write_bug(service, "by-hand", upstream="PyTorch/pytorch#1")
    assert marks() == ("by-hand", "closed")
    page = client.get("/candidates").text
    assert "(closed upstream)" in page and "The catalog has it now, as" in page
    by_hand.unlink()
    service.catalog.refresh()
    assert marks() == (None, "closed")
