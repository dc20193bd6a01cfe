from datetime import UTC, datetime

import pytest

from compilewatch_common.references import IssueRef
from compilewatch_server.github.client import GitHub
from compilewatch_server.github.errors import GitHubError, IssueUnavailable, RateLimited
from tests.support.github import FakeGitHub


@pytest.fixture
def github():
    with FakeGitHub(token="secret") as fake:
        yield fake


@pytest.fixture
def client(github):
    with GitHub(github.url, "secret") as client:
        yield client


@pytest.mark.parametrize(
    ("text", "ref"),
    [
        ("a-b/c.d#12", IssueRef("a-b/c.d", 12)),
        ("https://github.com/a/b/issues/3#issuecomment-9", IssueRef("a/b", 3)),
        ("github.com/a/b/pull/4/files", IssueRef("a/b", 4)),
        ("https://example.org/a/b/issues/3", None),
        ("a/..#1", None),
        ("reports/one.md", None),
    ],
)
def test_references(text, ref):
    assert IssueRef.parse(text) == ref


def test_an_issue_comes_with_every_page_of_comments(github, client):
    comments = [str(number) for number in range(230)]
    github.add("a/b#1", title="Flip", state="closed", labels=["x"], comments=comments)
    issue = client.issue("a/b#1")
    assert (issue.title, issue.body, issue.state, issue.labels) == ("Flip", "", "closed", ["x"])
    assert issue.comments == comments
    assert len(github.requests) == 4


def test_a_transferred_issue_is_followed(github, client):
    github.add("a/b#1", comments=["moved"])
    github.transfer("a/b#1", "a/c#9")
    issue = client.issue("a/b#1")
    assert (str(issue.ref), issue.comments) == ("a/c#9", ["moved"])


@pytest.mark.parametrize(("reference", "why"), [("a/b#1", "was deleted"), ("a/b#2", "no such issue")])
def test_an_unavailable_issue(github, client, reference, why):
    github.add("a/b#1")
    github.delete("a/b#1")
    with pytest.raises(IssueUnavailable, match=f"{reference}: .*{why}"):
        client.issue(reference)


def test_an_unchanged_state_costs_no_quota(github, client):
    issue = github.add("a/b#1")
    etag = client.issue_state("a/b#1").etag
    assert client.issue_state("a/b#1", etag) is None
    assert github.remaining["core"] == 4999
    issue.state = "closed"
    assert client.issue_state("a/b#1", etag).state == "closed"


def test_a_search_finds_only_matching_issues_newest_first(github, client):
    github.add("a/b#1", labels=["on call"])
    github.add("a/b#2", labels=["on call"], updated_at="2025-06-01T00:00:00Z")
    github.add("a/b#3", labels=["on call"], is_pull_request=True)
    github.add("a/b#4")
    github.incomplete_results = True
    [page] = client.search('repo:a/b label:"on call"')
    assert [issue.ref.number for issue in page.issues] == [2, 1]
    assert (page.incomplete, page.capped, page.next_page) == (True, False, None)


def test_a_search_resumes_after_a_limit_and_stops_at_the_cap(github, client):
    for number in range(1050):
        github.add(f"a/b#{number}")
    github.remaining["search"] = 3
    pages = []
    with pytest.raises(RateLimited) as limit:
        pages.extend(client.search("repo:a/b"))
    assert limit.value.until == datetime.fromtimestamp(github.reset, UTC)
    github.remaining["search"] = 30
    pages.extend(client.search("repo:a/b", pages[-1].next_page))
    assert [issue.ref.number for page in pages for issue in page.issues] == list(range(1000))
    assert pages[-1].capped


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(("retry_after", "remaining", "wait"), [(7, 0, 7), (None, 0, 3600), (None, 9, 60)])
def test_rate_limits(github, client, status, retry_after, remaining, wait):
    github.remaining["core"] = remaining
    github.throttle_next(status, retry_after)
    with pytest.raises(RateLimited) as limit:
        client.issue("a/b#1")
    assert (limit.value.until - datetime.now(UTC)).total_seconds() == pytest.approx(wait, abs=5)
    assert len(github.requests) == 1


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (403, {"message": "Resource not accessible"}, "GitHub answered 403: Resource not accessible"),
        (502, None, "GitHub answered 502: Bad Gateway"),
        (200, {"hello": 1}, "did not answer as GitHub's API does"),
    ],
)
def test_other_failures_are_named(github, client, status, body, message):
    github.answer_next(status, body)
    with pytest.raises(GitHubError, match=message):
        client.issue("a/b#1")


def test_the_token_does_not_follow_a_link_to_another_server(github, client):
    with type(github)() as other:
        empty = {"total_count": 0, "incomplete_results": False, "items": []}
        github.answer_next(200, empty, {"link": f'<{other.url}/search/issues>; rel="next"'})
        with pytest.raises(GitHubError, match="must not be sent the token"):
            list(client.search("flip"))
        assert other.requests == []


def test_a_client_with_a_reserve_stops_before_the_quota_is_spent(github):
    github.add("pytorch/pytorch#7")
    github.remaining["core"] = 42
    with GitHub(github.url, reserve=40) as client:
        client.issue("pytorch/pytorch#7"), client.issue("pytorch/pytorch#7")
        with pytest.raises(RateLimited) as limit:
            client.issue("pytorch/pytorch#7")
    assert (github.remaining["core"], limit.value.until.timestamp()) == (40, github.reset)
