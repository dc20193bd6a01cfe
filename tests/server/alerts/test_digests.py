"""Who is told what, and when."""

import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, select, update

from compilewatch_server.alerts import outbox
from compilewatch_server.analysis.findings import Commit, Finding
from compilewatch_server.db.models import BisectionRow, BuildRow, ChangeRow, QueueRow, RunRow, now
from compilewatch_server.results import changes
from compilewatch_server.store.bugs import mark_for_assessment
from tests.server.alerts.story import (
    NEW,
    OLD,
    RELEASES,
    begin,
    change,
    deliver,
    new_bearer,
    publish,
    run,
    skip_waits,
)
from tests.support.factories import BUG, list_builds, write_bug
from tests.support.receivers import WebhookReceiver

pytestmark = pytest.mark.database("sqlite", scenario="postgresql")
on_sqlite = pytest.mark.database("sqlite")


@pytest.fixture
def told(service, client, bearer, hook):
    """Subscribes to everything. Each call delivers, and lists the changes of each new digest."""
    begin(service, "bug", "other")
    hook.subscribe(client, bearer)
    seen = []

    def new_digests():
        deliver(service)
        new = hook.digests[len(seen) :]
        seen.extend(new)
        return [[(c["bug"], c["type"], c["after"], c["state"]) for c in digest["changes"]] for digest in new]

    return new_digests


def withdraw(service, bug="bug"):
    """The failure turns out to have been there before as well."""
    with service.database.write() as session:
        session.execute(delete(RunRow).filter_by(bug_id=bug, verdict="pass"))
        mark_for_assessment(session, [bug])
    run(service, OLD, "F", bug)
    with service.database.read() as session:
        assert session.scalars(select(ChangeRow.state).filter_by(bug_id=bug)).all() == ["withdrawn"]


def conclude(service, **finding):
    """Reopens the bisection, and ends it."""
    with service.database.write() as session:
        bisection = session.scalars(select(BisectionRow)).one()
        bisection.change.state = "narrowing"
        changes.record_finding(session, bisection, Finding(before=OLD, after=NEW, **finding), "done")


def test_an_alert_says_what_changed_and_how_to_see_it(service, client, hook, told):
    change(service)
    assert told() == [[("bug", "regressed", NEW, "final")]]
    [alert] = hook.digests[0]["changes"]
    assert (alert["before"], alert["signature"], alert["inconclusive"]) == (OLD, BUG, False)
    fetch, check = (shlex.split(part) for part in alert["command"].split("&&"))
    assert "torch.compile(torch.sin)" in client.get(fetch[-1]).text
    assert check == ["compilewatch", "check", fetch[-2], "--torch", NEW, "--device", "cpu"]
    assert told() == []


@on_sqlite
def test_fifty_bugs_make_one_digest(service, client, bearer, hook):
    bugs = [f"bug{number}" for number in range(50)]
    begin(service, *bugs)
    hook.subscribe(client, bearer)
    hook.subscribe(client, bearer, bug="bug7")
    change(service, "P", "F", *bugs)
    deliver(service)
    assert [len(digest["changes"]) for digest in hook.digests] == [50]
    assert hook.payloads[0]["data"]["summary"] == f"torch {NEW} (release): 50 regressed"


@on_sqlite
def test_a_digest_counts_fallbacks_apart_from_fixes(service, hook, told):
    publish(service)
    run(service, OLD, "F", "bug", "other")
    run(service, NEW, "P", "bug")
    run(service, NEW, "E", "other")
    assert len(told()) == 1
    assert hook.payloads[0]["data"]["summary"] == f"torch {NEW} (release): 1 fixed, 1 falling back"


def test_a_digest_waits_for_changes_that_may_yet_narrow_to_its_build(service, told):
    publish(service, 3)
    run(service, OLD, "P", "bug", "other")
    run(service, RELEASES[2], "F", "bug", "other")
    assert told() == []
    run(service, NEW, "F", "bug")
    assert told() == []
    run(service, NEW, "F", "other")
    assert told() == [[("bug", "regressed", NEW, "final"), ("other", "regressed", NEW, "final")]]


def test_a_digest_waits_for_the_catalog_run_and_its_confirmations(service, told):
    change(service)
    with service.database.write() as session:
        session.add(QueueRow(position=0, channel="release", version=NEW, commit="", urgency="newest", runs=1))
    run(service, OLD, "F", "other")
    assert told() == []
    run(service, NEW, "P", "other", attempts=1, assess=False)
    with service.database.write() as session:
        session.execute(delete(QueueRow))
    assert told() == []
    service.assess()
    assert told() == []
    run(service, NEW, "P", "other")
    assert told() == [[("bug", "regressed", NEW, "final"), ("other", "fixed", NEW, "final")]]


def test_after_the_wait_it_goes_unfinished_and_one_more_follows(service, hook, configure, told):
    configure(digest_wait=0)
    publish(service, 4)
    run(service, OLD, "P", "bug", "other")
    last = RELEASES[3]
    run(service, last, "F", "bug", "other")
    assert told() == [[("bug", "regressed", last, "narrowing"), ("other", "regressed", last, "narrowing")]]
    run(service, NEW, "F", "bug")
    assert told() == []
    run(service, NEW, "P", "other")
    run(service, RELEASES[2], "F", "other")
    assert told() == [[("bug", "regressed", NEW, "final"), ("other", "regressed", RELEASES[2], "final")]]
    assert [(digest["build"], digest["follow_up"]) for digest in hook.digests] == [
        (last, False),
        (last, True),
    ]


@on_sqlite
def test_a_bisection_that_never_ends_does_not_hold_the_follow_up_for_ever(service, configure, told):
    configure(digest_wait=0, follow_up_wait=0)
    publish(service, 3)
    run(service, OLD, "P", "bug", "other")
    run(service, RELEASES[2], "F", "bug", "other")
    assert len(told()) == 1
    run(service, NEW, "F", "bug")
    assert told() == [[("bug", "regressed", NEW, "final")]]


@on_sqlite
def test_a_reopened_change_is_told_again_only_if_it_ends_otherwise(service, hook, told):
    change(service)
    assert len(told()) == 1
    conclude(service, conclusion="adjacent")
    assert told() == []
    conclude(service, conclusion="commit", commits=[Commit(sha="a" * 40, title="Fuse more", url="u")])
    assert len(told()) == 1
    assert "aaaaaaaaaaaa: Fuse more" in hook.digests[1]["changes"][0]["summary"]


def test_a_withdrawal_is_told_to_exactly_those_who_were_told(service, client, bearer, configure, told):
    configure(retry_delays=[])
    with WebhookReceiver() as unreached, WebhookReceiver() as late:
        unreached.subscribe(client, bearer)
        unreached.answers = [(500, {})]
        change(service)
        assert len(told()) == 1
        late.subscribe(client, bearer)
        withdraw(service)
        assert told() == [[("bug", "regressed", NEW, "withdrawn")]]
        assert (len(unreached.requests), late.requests) == (1, [])


@on_sqlite
def test_a_withdrawal_never_overtakes_the_alert(service, hook, told):
    hook.answers = [(503, {})]
    change(service)
    assert told() == []
    withdraw(service)
    assert told() == []
    skip_waits(service)
    assert told() == [[("bug", "regressed", NEW, "final")], [("bug", "regressed", NEW, "withdrawn")]]


@on_sqlite
def test_what_is_withdrawn_before_anyone_is_told_says_nothing(service, told):
    change(service)
    withdraw(service)
    assert told() == []


@on_sqlite
def test_imported_history_alerts_nobody(service, told):
    change(service, imported=True)
    assert told() == []


@on_sqlite
@pytest.mark.parametrize("order", ["backlog", "before the subscription", "before the bug"])
def test_earlier_builds_alert_nobody(service, client, bearer, hook, order):
    write_bug(service, "other" if order == "before the bug" else "bug")
    if order != "backlog":
        publish(service, 1)
    if order == "before the subscription":
        publish(service)
    hook.subscribe(client, bearer)
    if order == "before the bug":
        publish(service)
        write_bug(service)
    change(service)
    deliver(service)
    assert [each["type"] for each in client.get("/api/v1/changes").json()["items"]] == ["regressed"]
    assert hook.requests == []


@on_sqlite
def test_a_change_that_narrows_to_before_the_subscription_is_dropped(service, client, bearer, hook):
    begin(service)
    publish(service)
    hook.subscribe(client, bearer)
    publish(service, 3)
    for build, letter in ((OLD, "P"), (RELEASES[2], "F"), (NEW, "F")):
        run(service, build, letter)
    deliver(service)
    assert hook.requests == []


def day(number, hour=0):
    return datetime(2026, 3, number, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("absent", "published", "expected"),
    [
        (None, None, None),
        (None, day(14), day(14)),
        (day(20, 11), None, day(20, 12)),
        (day(20, 11), day(20), day(20, 12)),
        (day(20, 11), day(1), day(20, 12)),  # Dated long before it reached the index.
        (day(10, 5), day(14), day(15)),  # Published while nobody polled.
        (day(10, 5), day(14, 9), day(14, 9)),
    ],
)
def test_when_a_build_appeared(absent, published, expected):
    build = BuildRow(absent_at=absent, published_at=published, first_seen_at=day(20, 12))
    assert outbox.appeared_at(build) == expected


def test_filters(service, client, bearer, hook):
    write_bug(service, "labelled", labels=["module: dynamo"])
    begin(service, "bug")
    list_builds(service, ["2.2.0.dev1"], "nightly")
    wanted = {
        "bug": ({"bug": "bug"}, ["bug nightly", "bug release"]),
        "label": ({"label": "module: dynamo"}, ["labelled release"]),
        "channel": ({"channel": "nightly"}, ["bug nightly"]),
        "type": ({"types": ["regressed", "slower"]}, ["labelled release"]),
        "release": ({"topic": "release_fix"}, ["bug release"]),
    }
    for name, (filters, _) in wanted.items():
        hook.subscribe(client, bearer, target=f"{hook.url}/{name}", **filters)
    change(service, "F", "P", "bug")
    change(service, "P", "F", "labelled")
    list_builds(service, ["2.2.0.dev1", "2.2.0.dev2"], "nightly")
    run(service, "2.2.0.dev1", "F", channel="nightly")
    run(service, "2.2.0.dev2", "P", channel="nightly")
    deliver(service)
    for name, (_, expected) in wanted.items():
        bodies = [json.loads(request.body) for request in hook.requests if request.path == f"/hook/{name}"]
        assert [f"{c['bug']} {c['channel']}" for body in bodies for c in body["data"]["changes"]] == expected


@on_sqlite
def test_a_fix_on_the_cpu_is_not_the_fix_that_is_awaited_for_a_bug_from_cuda(service, client, bearer, hook):
    begin(service, "bug", devices=["cuda"])
    list_builds(service, [OLD], "release-cuda")
    for name, filters in {"the-fix": {}, "that-channel": {"channel": "release"}}.items():
        hook.subscribe(client, bearer, target=f"{hook.url}/{name}", topic="release_fix", bug="bug", **filters)
    change(service, "F", "P")
    deliver(service)
    [request] = hook.requests
    assert request.path == "/hook/that-channel"
    assert "bug is fixed in 2.2.0 on CPU" in json.loads(request.body)["data"]["summary"]


@on_sqlite
def test_an_ended_subscription_hears_nothing_more(service, client, bearer, hook):
    begin(service, "bug", "other")
    ended, _ = (hook.subscribe(client, bearer, bug=bug) for bug in ("bug", "other"))
    change(service, "P", "F", "bug", "other")
    assert client.delete(f"/api/v1/subscriptions/{ended['id']}", headers=bearer).status_code == 204
    deliver(service)
    assert [[each["bug"] for each in digest["changes"]] for digest in hook.digests] == [["other"]]


def test_a_silence_is_told_once(service, client, hook):
    hook.subscribe(client, new_bearer(service, "ops", "operator"), topic="quiet")
    for count in (1, 2):
        publish(service, count)
        with service.database.write() as session:
            session.execute(update(BuildRow).values(tally={"pass": 1}))
        deliver(service)
        assert len(hook.requests) == count - 1
        with service.database.write() as session:
            session.execute(update(BuildRow).values(first_seen_at=now() - timedelta(days=200)))
        deliver(service)
        deliver(service)
        assert len(hook.requests) == count
    assert hook.payloads[1]["type"] == "quiet"
    assert hook.payloads[1]["data"]["warning"] == "release has had no new build for 200 days."


@pytest.mark.parametrize(("passes_so_far", "status"), [(0, "failing"), (1, "unknown")])
def test_whoever_subscribes_while_the_page_says_fails_hears_of_the_fix(
    service, client, bearer, hook, passes_so_far, status
):
    begin(service)
    run(service, OLD, "F")
    publish(service)
    run(service, NEW, "P", attempts=passes_so_far)
    assert client.get("/api/v1/bugs/bug").json()["status"] == {"release": status}
    hook.subscribe(client, bearer, bug="bug")
    run(service, NEW, "P")
    deliver(service)
    assert [(c["type"], c["after"]) for digest in hook.digests for c in digest["changes"]] == [("fixed", NEW)]


@on_sqlite
def test_history_found_behind_what_the_page_says_alerts_nobody(service, client, bearer, hook):
    write_bug(service)
    publish(service, 3)
    run(service, RELEASES[2], "P")
    hook.subscribe(client, bearer)
    run(service, NEW, "F")
    run(service, OLD, "P")
    deliver(service)
    assert (len(client.get("/api/v1/changes").json()["items"]), hook.requests) == (2, [])
