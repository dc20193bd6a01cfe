"""Blind builds, broken builds, and one cause behind many bugs."""

from datetime import timedelta

import pytest
from sqlalchemy import update

from compilewatch_server.db.models import BuildRow, now
from tests.server.alerts.story import (
    NEW,
    OLD,
    RELEASES,
    begin,
    change,
    deliver,
    feed,
    new_bearer,
    publish,
    run,
)
from tests.support.factories import OTHER
from tests.support.receivers import WebhookReceiver

on_sqlite = pytest.mark.database("sqlite")
BLIND = {"trouble": "blind", "reason": "a wrong sample was not caught", "attempts": 1}
BUGS = [f"bug{number}" for number in range(5)]


def test_a_blind_build_reaches_the_operator_once_until_a_build_is_seen_again(service, client, bearer, hook):
    begin(service)
    hook.subscribe(client, new_bearer(service, "ops", "operator"), topic="quiet")
    with WebhookReceiver() as reader:
        reader.subscribe(client, bearer)
        run(service, OLD, "F")
        for count, letter in enumerate("IIFI", 2):
            publish(service, count)
            run(service, RELEASES[count - 1], letter, **BLIND if letter == "I" else {})
            deliver(service)
        with service.database.write() as session:
            session.execute(update(BuildRow).values(first_seen_at=now() - timedelta(days=2)))
        deliver(service)
    assert reader.requests == []
    assert [(each["type"], each["data"]["quiet"], each["data"]["blind_build"]) for each in hook.payloads] == [
        ("quiet", "no_result", NEW),
        ("quiet", "no_result", RELEASES[4]),
    ]
    assert hook.payloads[0]["data"]["summary"] == f"compilewatch is blind on torch {NEW} (release)"
    assert BLIND["reason"] in hook.payloads[0]["data"]["warning"]


def test_a_build_that_compiles_nothing_brings_one_notice_to_those_who_follow_regressions(
    service, client, bearer, hook
):
    begin(service)
    run(service, OLD, "P")
    hook.subscribe(client, bearer)
    for name, filters in {"fixes": {"types": ["fixed"]}, "one": {"bug": "bug"}}.items():
        hook.subscribe(client, bearer, target=f"{hook.url}/{name}", **filters)
    for count, error in enumerate((OTHER, OTHER, "ImportError: no such symbol"), 2):
        publish(service, count)
        run(service, RELEASES[count - 1], "I", trouble="broken", build_error=error, reason=error, attempts=1)
        deliver(service)
        deliver(service)
    assert [request.path for request in hook.requests] == ["/hook"] * 2
    hook.secret = hook.subscribe(client, bearer)["secret"]
    assert [(each["build"], each["build_error"], each["changes"]) for each in hook.digests] == [
        (NEW, OTHER, []),
        (RELEASES[3], "ImportError: no such symbol", []),
    ]


@on_sqlite
def test_a_broken_build_and_the_bugs_that_meet_it_make_one_mail(service, client, mail):
    begin(service, *BUGS, "spared")
    mail.subscribe(client, deliver=lambda: deliver(service))
    publish(service)
    run(service, OLD, "P", *BUGS)
    run(service, OLD, "F", "spared")
    run(service, NEW, "O", *BUGS, build_error=OTHER)
    run(service, NEW, "P", "spared", build_error=OTHER)
    deliver(service)
    deliver(service)
    [message] = mail.digests
    assert message["Subject"] == f"torch {NEW} (release) is broken: {OTHER}"
    body = message.get_content()
    assert (body.count("Reproduce:"), body.count(f"5 bugs fail in the same new way in {NEW}")) == (2, 1)
    assert all(f"  {bug}: {service.settings.site}/bugs/{bug}" in body.splitlines() for bug in BUGS)
    assert f"spared is fixed in {NEW}" in body


def test_a_shared_cause_is_one_feed_entry_and_is_named_to_webhooks(service, client, bearer, hook):
    begin(service, *BUGS)
    hook.subscribe(client, bearer)
    change(service, "P", "O", *BUGS)
    deliver(service)
    [digest] = hook.digests
    [cause] = digest["shared_causes"]
    assert (cause["signature"], cause["bugs"], digest["build_error"]) == (OTHER, BUGS, None)
    assert [(each["bug"], each["cause_id"]) for each in digest["changes"]] == [
        (bug, cause["id"]) for bug in BUGS
    ]
    [entry] = feed(client)
    assert entry["title"] == f"5 bugs fail in the same new way in {NEW}"
    assert all(f"/bugs/{bug}" in entry["content"] for bug in BUGS)
    assert [each["title"].split()[0] for each in feed(client, bug="bug3")] == ["bug3"]
