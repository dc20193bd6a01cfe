"""A stored outline says exactly what the runs would, or is not used."""

from sqlalchemy import delete, event

from compilewatch_server.db.models import OutlineRow
from compilewatch_server.store.bugs import mark_for_assessment
from tests.support.factories import list_builds, write_bug
from tests.support.scenes import stage, stage_at_random, versions


def test_a_stored_outline_equals_a_fresh_one_whatever_is_listed_later(service, client):
    def views():
        return [client.get(f"/api/v1/bugs/{bug}/overview").json() for bug in bugs]

    bugs = stage_at_random(service, 0, 5, 6)
    for channel, listed in (
        ("nightly-cpu", versions("nightly", 8)),
        ("nightly-cpu", ["3.0.0.dev20251231", *versions("nightly", 8)]),
        ("release-cpu", ["2.2.1", *versions("release", 7)]),
    ):
        list_builds(service, listed, channel)
        stored = views()
        with service.database.write() as session:
            assert session.execute(delete(OutlineRow)).rowcount == len(bugs)
        assert views() == stored
        with service.database.write() as session:
            mark_for_assessment(session, bugs)
        service.assess()


def test_an_edited_workaround_shows_at_once(service, client):
    write_bug(service, workaround="Old.")
    stage(service, "release-cpu", {"bug": "F"})
    write_bug(service, workaround="New.")
    assert client.get("/api/v1/bugs/bug/answer").json()["workaround"] == "New."


def test_the_bug_page_and_triage_read_neither_every_run_nor_every_build(service, client):
    write_bug(service)
    stage(service, "nightly-cpu", {"bug": "FF PPP"})
    list_builds(service, versions("nightly", 5), "nightly-cpu")
    client.get("/triage")
    statements = []
    event.listen(service.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    assert "Nothing is known after 3.0.0.dev20260102" in client.get("/bugs/bug").text
    assert client.get("/triage").status_code == 200
    # A variation is read with the one build that it ran on.
    others = [each for each in statements if "FROM variations JOIN builds" not in each]
    assert [each for each in others if "run_cache" in each or "builds.version" in each] == []
