from sqlalchemy import update

from compilewatch_server.db.models import StandingRow, UpstreamRow, now
from compilewatch_server.store.bugs import mark_for_assessment
from tests.support.factories import write_bug
from tests.support.scenes import stage

# Its issue's state, its history in releases and in nightlies, and the lists that it belongs on.
CASES = {
    "fixed-in-a-release": ("open", "FF PPP P", "P P P", "closable"),
    "fixed-last-night": ("open", "F F F", "F FF PPP", "closable unreleased"),
    "came-and-went": ("open", "P P P", "F FF PPP", "closable"),
    "newest-not-run": ("open", "FF PPP P", "P P -", ""),
    "newest-broke-down": ("open", "FF PPP P", "P P I", ""),
    "nightlies-not-run": ("open", "FF PPP P", "- - -", ""),
    "newest-skips": ("open", "FF PPP P", "P P S", "stale"),
    "newest-fails-otherwise": ("open", "FF PPP P", "P PP OO", "stale"),
    "falls-back": ("open", "F F F", "F FF EEE", "unreleased"),
    "falls-back-later": ("open", "FF PPP P", "P P E", ""),
    "one-lucky-pass": ("open", "F F F", "F F P", ""),
    "flaky-again": ("open", "FF " + "P" * 30 + " P", "P P FPPFP", "blockers"),
    "broken-again": ("closed", "FF PPP P", "P PP FF", "blockers closed_failing"),
    "never-fixed": ("closed", "F F F", "F F F", "closed_failing"),
    "rightly-closed": ("closed", "F F F", "F FF PPP", "unreleased"),
    "release-not-run": ("open", "P P -", "P PP FF", ""),
    "only-ever-passed": ("open", "P P P", "P P P", "never_reproduced"),
}


def listed(client):
    lists = client.get("/api/v1/triage").json()["lists"]
    return {each["name"]: [item["bug"] for item in each["items"]] for each in lists}


def test_each_bug_is_on_the_lists_that_it_belongs_on(client, service):
    for number, (name, (state, *_)) in enumerate(CASES.items()):
        write_bug(service, name, upstream=f"a/b#{number}", upstream_state=state)
    stage(service, "release-cpu", {name: case[1] for name, case in CASES.items()})
    stage(service, "nightly-cpu", {name: case[2] for name, case in CASES.items()})
    lists = listed(client)
    found = {name: " ".join(each for each, bugs in lists.items() if name in bugs) for name in CASES}
    assert found == {name: case[3] for name, case in CASES.items()}
    items = client.get("/api/v1/triage?list=closable").json()["lists"][1]["items"]
    comment = next(item["comment"] for item in items if item["bug"] == "fixed-in-a-release")
    assert "has passed since `2.2.0`, and passes on the newest build, `2.3.0`" in comment
    assert "(nightly-cpu): passes on the newest build, `3.0.0.dev20260103`" in comment
    assert comment.endswith("http://testserver/bugs/fixed-in-a-release")


def test_closing_takes_every_reported_device(client, service):
    write_bug(service, upstream="a/b#1", upstream_state="open", devices=["cpu", "cuda"])
    stage(service, "release-cpu", {"bug": "FF PPP"})
    assert listed(client)["closable"] == []
    stage(service, "release-cuda", {"bug": "- P"})
    assert listed(client)["closable"] == []
    stage(service, "release-cuda", {"bug": "FF PP"})
    assert listed(client)["closable"] == ["bug"]


def test_closing_waits_for_whatever_may_contradict_it(client, service):
    write_bug(service, upstream="a/b#1", upstream_state="closed")
    stage(service, "release-cpu", {"bug": "FF PPP"})

    def closable_after(change):
        with service.database.write() as session:
            change(session)
        return listed(client)["closable"]

    reopened = UpstreamRow(reference="a/b#1", state="open", checked_at=now())
    assert listed(client)["closable"] == []
    assert closable_after(lambda session: session.add(reopened)) == ["bug"]
    assert (
        closable_after(lambda session: session.execute(update(StandingRow).values(harness_version=0))) == []
    )
    assert closable_after(lambda session: mark_for_assessment(session, ["bug"])) == []
    service.assess()
    assert listed(client)["closable"] == ["bug"]
    write_bug(service, "second-repro", upstream="a/b#1")
    stage(service, "release-cpu", {"second-repro": "F F"})
    assert listed(client)["closable"] == []
