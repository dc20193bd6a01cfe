"""Bugs and versions as people type them, in every field and route."""

from urllib.parse import quote

import pytest

from tests.support.factories import store_history, write_bug
from tests.support.pages import read, texts

ISSUE = "https://github.com/pytorch/pytorch/issues/183370"
REFERENCES = (ISSUE, f"{ISSUE}#issuecomment-1", ISSUE.removeprefix("https://"), "issue 183370", "#183370")


@pytest.fixture(autouse=True)
def nightlies(service, fixed_bug):
    write_bug(service, "other", title="Other")
    history = {"2.13.0.dev20260101": "PP", "2.13.0.dev20260102": "FF"}
    store_history(service, history, bug="other", channel="nightly-cpu")


def found(client, path, field="bug", **params):
    return [item[field] for item in client.get(f"/api/v1{path}", params=params).json()["items"]]


def test_an_issue_names_its_bug_everywhere(client):
    for text in REFERENCES:
        assert texts(read(client, f"/?q={quote(text)}"), "#bugs a.title") == ["Lowering fails"], text
        assert texts(read(client, f"/changes?bug={quote(text)}"), "a.title") == ["Lowering fails"] * 2
        assert (
            found(client, "/bugs", "id", q=text)
            == found(client, "/bugs", "id", upstream=text)
            == ["pt183370"]
        )
        for path in ("/changes", "/events", "/bisections"):
            assert set(found(client, path, bug=text)) == {"pt183370"}
    assert client.get("/bugs/183370", follow_redirects=False).headers["location"] == "/bugs/pt183370"
    for ending in ("", "/answer", "/overview", "/history", "/status?torch=2.10", "/badge.svg"):
        assert (
            client.get(f"/api/v1/bugs/183370{ending}").text
            == client.get(f"/api/v1/bugs/pt183370{ending}").text
        )


def test_a_search_says_that_another_tab_has_a_match(client):
    page = read(client, "/?status=failing&q=183370")
    assert texts(page, "#bugs p") == ["1 bug with another status matches. Show all 1"]
    assert texts(read(client, page.select_one("#bugs p a")["href"]), "#bugs a.title") == ["Lowering fails"]
    assert "another status" not in client.get("/?status=fixed&only=fallback&q=183370").text


@pytest.mark.parametrize(
    ("typed", "version", "failing"),
    [
        ("torch 2.10", "2.10.0", ["pt183370"]),
        ("torch==2.11", "2.11.0", ["pt183370"]),
        ("latest", "2.12.0", []),
        ("2026-01-01", "2.13.0.dev20260101", []),
        ("nightly", "2.13.0.dev20260102", ["other"]),
    ],
)
def test_a_version_is_read_alike_everywhere(client, typed, version, failing):
    assert found(client, "/bugs", "id", torch=typed) == failing
    assert found(client, "/builds", "version", torch=typed) == [version]
    assert found(client, "/changes", "id", build=typed) == found(client, "/changes", "id", build=version)
    assert client.get("/api/v1/bugs/other/status", params={"torch": typed}).json()["torch"] == version
    assert version in client.get("/api/v1/bugs/other/badge.svg", params={"torch": typed}).text
    assert (
        read(client, f"/compare?base=2.9&head={quote(typed)}").select_one("[name=head]")["value"] == version
    )


def test_bugs_are_listed_for_a_version_that_was_never_run_only_where_both_sides_fail(client):
    listed = {
        torch: found(client, "/bugs", "id", torch=torch) for torch in ("2.9.1", "2.10.1", "2.11.1", "9")
    }
    assert listed == {"2.9.1": [], "2.10.1": ["pt183370"], "2.11.1": [], "9": []}
    assert client.get("/api/v1/bugs?torch=soon").status_code == 422


def test_a_mistyped_filter_returns_to_its_form(client):
    for name, text, status, message in (
        ("build", "soon", 422, "not a version"),
        ("build", "2026-02-01", 404, "No nightly of 2026-02-01"),
        ("bug", "7", 404, "tracks"),
    ):
        page = read(client, f"/changes?{name}={text}", status)
        assert page.select_one(f"[name={name}]")["value"] == text
        assert message in texts(page, "[role=alert]")[0]
    assert texts(read(client, "/changes?channel=night", 404), "[role=alert]") == [
        "There is no channel night."
    ]


def test_suggestions_follow_what_is_typed(client):
    def offered(kind, typed):
        return [value for value, _ in client.get(f"/api/v1/suggestions/{kind}", params={"q": typed}).json()]

    assert offered("versions", "")[:3] == ["latest", "nightly", "2.12.0"]
    assert offered("versions", "torch==2.10") == ["2.10.0"]
    assert offered("versions", "2026-01-02") == ["2.13.0.dev20260102"]
    assert offered("bugs", "lower fails") == offered("bugs", ISSUE) == ["pt183370"]
