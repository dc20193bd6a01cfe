"""Approving and rejecting candidates, and undoing either."""

import pytest

from compilewatch_common.bugs import Metadata, render_bug
from compilewatch_server.db.models import CandidateRow
from tests.support.factories import CODE, write_bug

on_sqlite = pytest.mark.database("sqlite")
ISSUE = "pytorch/pytorch#1"


@pytest.fixture
def decide(service, client, bearer):
    """Decides through the API, and returns the candidate's state and the catalog's bugs."""
    script = render_bug(Metadata(upstream=ISSUE), CODE)
    with service.database.write() as session:
        session.add(
            CandidateRow(upstream=ISSUE, title="T", state="pending", bug_id="pt1", script=script, notes=[])
        )

    def post(decision):
        state = client.post(f"/api/v1/candidates/1/{decision}", headers=bearer).json()["state"]
        return state, [bug["id"] for bug in client.get("/api/v1/bugs").json()["items"]]

    return post


def test_the_catalog_has_the_bug_exactly_while_it_is_approved(decide):
    assert [decide(each) for each in ("approve", "approve", "reject", "undo", "approve", "undo")] == [
        ("approved", ["pt1"]),
        ("approved", ["pt1"]),
        ("rejected", []),
        ("pending", []),
        ("approved", ["pt1"]),
        ("pending", []),
    ]


@on_sqlite
def test_a_stale_page_decides_nothing(client, token, decide):
    decide("reject")
    page = client.post("/candidates/1/approve", data={"token": token})
    assert (page.status_code, "has been rejected since this page was shown" in page.text) == (409, True)
    assert client.get("/api/v1/bugs").json()["items"] == []
    assert "/candidates/1/undo" in client.get("/candidates?state=rejected").text


def test_approving_a_duplicate_says_so_and_undoing_it_spares_the_other_bug(service, client, token, decide):
    path = write_bug(service, "earlier", upstream=ISSUE)
    assert "the catalog has it already as" in client.post("/candidates/1/approve", data={"token": token}).text
    [listed] = client.get("/api/v1/candidates?state=approved").json()["items"]
    assert (listed["bug_id"], listed["duplicate"]) == ("earlier", True)
    assert decide("undo") == ("pending", ["earlier"])
    path.unlink()
    assert decide("approve") == ("approved", ["pt1"])


def test_that_the_catalog_had_it_already_is_said_only_while_that_holds(decide, service, client):
    older = write_bug(service, "older", upstream=ISSUE)
    decide("approve")
    assert "had it already" in client.get("/candidates?state=approved").text
    older.unlink()
    service.catalog.refresh()
    page = client.get("/candidates?state=approved").text
    assert ("had it already" in page, "has left the catalog since" in page) == (False, True)
    assert not client.get("/api/v1/candidates?state=approved").json()["items"][0]["duplicate"]
    assert decide("approve") == ("approved", ["pt1"])
