"""Retries, leases, slow receivers, and real processes that are killed or that compete."""

import contextlib
import signal
import threading
import time
from datetime import timedelta

import pytest
from sqlalchemy.exc import OperationalError
from standardwebhooks import Webhook

from compilewatch_server.alerts import log, sender
from compilewatch_server.alerts.sender import Sender
from compilewatch_server.alerts.transports.base import DeliveryError
from compilewatch_server.app import upkeep
from compilewatch_server.db.models import now
from tests.server.alerts import killed_sender
from tests.server.alerts.story import (
    NEW,
    OLD,
    begin,
    change,
    deliver,
    deliveries,
    new_bearer,
    publish,
    run,
    skip_waits,
)
from tests.support.processes import eventually
from tests.support.receivers import WebhookReceiver

on_sqlite = pytest.mark.database("sqlite")


@pytest.fixture
def subscription(service, client, bearer, hook):
    begin(service)
    return hook.subscribe(client, bearer)


def test_no_kill_loses_the_alert(service, hook, subscription):
    """Each process gets one step further than the last."""
    publish(service)
    run(service, OLD, "P")
    run(service, NEW, "F", assess=False)
    hook.answers = [lambda _: process.kill()]
    for point, queued, received in (
        ("storing the change", 0, 0),
        ("before the digest", 0, 0),
        ("writing the digest", 0, 0),
        ("after the claim", 1, 0),
        ("during the send", 1, 1),
        ("before recording", 1, 2),
    ):
        process = killed_sender.start(service.settings, point)
        process.join()
        assert process.exitcode == -signal.SIGKILL, point
        assert ([row.state for row in deliveries(service)], len(hook.requests)) == (
            ["pending"] * queued,
            received,
        )
        skip_waits(service)
    deliver(service)
    [row] = deliveries(service)
    assert (row.state, hook.ids) == ("delivered", [row.id] * 3)
    assert len({request.body for request in hook.requests}) == 1
    assert hook.digests[-1]["changes"][0]["type"] == "regressed"


def test_two_processes_send_each_alert_once(service, client, bearer, hook):
    begin(service)
    paths = [f"/hook/{number:02}" for number in range(20)]
    for path in paths:
        hook.subscribe(client, bearer, target=hook.url.replace("/hook", path))
    change(service)
    together = killed_sender.processes.Barrier(2)
    for process in [killed_sender.start(service.settings, barrier=together) for _ in range(2)]:
        process.join()
        assert process.exitcode == 0
    assert sorted(request.path for request in hook.requests) == paths


def test_a_lease_keeps_others_off_and_a_late_holder_cannot_undo_its_successor(service, subscription):
    change(service)
    sender.digests.gather(service.database, service.settings)
    first, second = (
        Sender(service.database, service.settings, service.stopping),
        Sender(service.database, service.settings, service.stopping),
    )
    [stale] = first.claim()
    assert second.claim() == []
    skip_waits(service)
    [fresh] = second.claim()
    first.record(stale, DeliveryError("too late"))
    assert first.claim() == []
    second.record(fresh, None)
    assert [(row.state, row.error) for row in deliveries(service)] == [("delivered", None)]


@on_sqlite
def test_a_sender_that_wakes_after_its_deadline_sends_nothing(service, hook, subscription):
    change(service)
    sender.digests.gather(service.database, service.settings)
    sending = Sender(service.database, service.settings, service.stopping)
    assert sending.send(sending.claim()[0]._replace(deadline=now()))
    assert hook.requests == []


@on_sqlite
def test_a_database_that_is_away_for_a_moment_causes_no_repeat(service, hook, subscription, monkeypatch):
    def away(*_):
        raise OperationalError("", None, Exception())

    calls = iter([away, Sender.record])
    monkeypatch.setattr(Sender, "record", lambda *arguments: next(calls)(*arguments))
    change(service)
    deliver(service)
    assert ([row.state for row in deliveries(service)], len(hook.requests)) == (["delivered"], 1)


def test_retries_back_off_and_then_give_up(service, configure, hook, subscription):
    configure(retry_delays=[600, 6000])
    hook.answers = [(500, {}), (404, {}), (302, {"location": hook.url})]
    change(service)
    for delay in (600, 6000):
        began = now()
        deliver(service)
        assert began <= deliveries(service)[0].due_at - timedelta(seconds=delay) <= now()
        skip_waits(service)
    deliver(service)
    with service.database.read() as session:
        [shown] = log.undelivered(session)
        assert log.count_undelivered(session) == 1
    assert (shown.state, shown.attempts, hook.ids) == ("failed", 3, [shown.id] * 3)
    assert shown.error == "the receiver answered 302; redirects are not followed"


@on_sqlite
@pytest.mark.parametrize(("asked", "kept"), [("900", 900), ("9" * 400, 86400)])
def test_retry_after_is_obeyed_up_to_a_day(service, hook, subscription, asked, kept):
    hook.answers = [(429, {"retry-after": asked})]
    change(service)
    began = now()
    deliver(service)
    assert began <= deliveries(service)[0].due_at - timedelta(seconds=kept) <= now()


def test_410_stops_a_subscription_until_it_is_made_again(service, client, bearer, hook, subscription):
    hook.answers = [(410, {})]
    change(service)
    deliver(service)
    path = f"/api/v1/subscriptions/{subscription['id']}"
    assert client.get(path, headers=bearer).json()["state"] == "stopped"
    publish(service, 3)
    run(service, "2.3.0", "P")
    skip_waits(service)
    deliver(service)
    assert len(hook.requests) == 1
    again = hook.subscribe(client, bearer)
    assert (again["id"], again["state"]) == (subscription["id"], "active")


@on_sqlite
def test_a_receiver_that_hangs_delays_no_other(service, client, bearer, configure, hook, subscription):
    configure(timeout=600)
    released = threading.Event()
    hook.answers = [lambda _: released.wait()]
    with WebhookReceiver() as healthy:
        healthy.subscribe(client, bearer)
        change(service)
        upkeep.send_alerts(service)
        try:
            eventually(lambda: hook.requests and healthy.digests)
            assert (deliveries(service)[0].state, deliveries(service)[0].error) == ("pending", None)
        finally:
            released.set()
        eventually(lambda: deliveries(service)[0].error)


@on_sqlite
@pytest.mark.parametrize("transport", ["webhook", "chat"])
def test_a_receiver_that_drips_is_cut_off(service, client, bearer, configure, hook, transport):
    def drip(handler):
        with contextlib.suppress(OSError):
            while True:
                handler.wfile.write(b"H")
                time.sleep(0.02)

    configure(timeout=0.5)
    hook.answers = [drip]
    target = hook.url.replace("http", "mmost" if transport == "chat" else "http")
    made = hook.subscribe(client, bearer, transport=transport, target=target)
    client.post(f"/api/v1/subscriptions/{made['id']}/test", headers=bearer)
    deliver(service)
    assert [row.error for row in deliveries(service)] == ["no answer within 0.5 seconds"]


@on_sqlite
def test_two_owners_of_one_url_each_verify_its_one_digest(service, client, hook, subscription):
    other = hook.subscribe(
        client, new_bearer(service, "other"), target=hook.url.replace("http", "HTTP") + "#x"
    )
    change(service)
    deliver(service)
    [request] = hook.requests
    assert other["secret"] != subscription["secret"]
    for each in (subscription, other):
        assert Webhook(each["secret"]).verify(request.body, request.headers)["type"] == "digest"
