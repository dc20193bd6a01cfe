"""Email, from signing up to unsubscribing, against a real SMTP server."""

import re
from datetime import timedelta
from functools import partial

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select, update

from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from compilewatch_server.db.models import now
from compilewatch_server.db.models.alerts import SubscriberRow, SubscriptionRow
from tests.server.alerts.story import (
    NEW,
    OLD,
    RELEASES,
    begin,
    change,
    deliver,
    deliveries,
    publish,
    run,
    skip_waits,
)
from tests.support.factories import BUG
from tests.support.receivers import link

on_sqlite = pytest.mark.database("sqlite")


def sign_up(client, address="reader@example.org", headers=None, **filters):
    wanted = {"transport": "email", "target": address} | filters
    return client.post("/api/v1/subscriptions", json=wanted, headers=headers)


def states(service):
    with service.database.read() as session:
        return session.scalars(select(SubscriptionRow.state).order_by(SubscriptionRow.id)).all()


@pytest.fixture
def subscribe(service, client, mail):
    return partial(mail.subscribe, client, deliver=lambda: deliver(service))


@on_sqlite
def test_nothing_is_sent_until_the_reader_presses_confirm(service, client, mail):
    begin(service)
    assert sign_up(client).status_code == 202
    deliver(service)
    path = link(mail.messages[0], "confirm")
    assert "Tell reader@example.org about changes to any bug?" in client.get(path).text
    change(service)
    deliver(service)
    assert (states(service), len(mail.messages)) == (["unconfirmed"], 1)
    assert "You are subscribed" in client.post(path).text
    assert states(service) == ["active"]


def test_one_address_gets_one_mail_and_leaves_with_one_click(service, client, mail, subscribe):
    service.settings.public_url = f"https://{'long-' * 10}name.example"
    begin(service, title="Wrong\r\nBcc: other@example.org =?utf-8?q?=0A?= \u202e")
    subscribe("reader@example.org")
    subscribe("Reader@EXAMPLE.org", bug="bug")
    change(service, "F", "E")
    deliver(service)
    [message] = mail.digests
    assert (set(mail.recipients), message["Bcc"]) == ({"reader@example.org"}, None)
    assert message["Subject"] == f"bug is fixed by a fallback to eager in {NEW} (release)"
    assert message["Message-ID"] == f"<{deliveries(service)[-1].id}@example.org>"
    for expected in ("Wrong Bcc: other", BUG, f"{OLD} to {NEW}", f"check bug.py --torch {OLD}", "Caution"):
        assert expected in message.get_content()

    path = link(message, "unsubscribe")
    assert dict(message.raw_items())["List-Unsubscribe"] == f"<{service.settings.site}{path}>"
    assert message["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    assert (client.get(path).status_code, states(service)) == (200, ["active"] * 2)
    provider = {"headers": {"Origin": "https://mail.example"}, "follow_redirects": False}
    assert client.post(path, files={"List-Unsubscribe": (None, "One-Click")}, **provider).status_code == 200
    assert client.post(path, data={"List-Unsubscribe": "One-Click"}, **provider).status_code == 200
    with service.database.read() as session:
        assert session.scalars(select(SubscriberRow)).all() == []


@on_sqlite
def test_unfinished_and_inconclusive_bisections_say_so(service, configure, mail, subscribe):
    configure(digest_wait=0)
    begin(service)
    subscribe()
    publish(service, 3)
    run(service, OLD, "P")
    run(service, RELEASES[2], "F")
    deliver(service)
    run(service, NEW, "S")
    deliver(service)
    first, second = mail.digests
    assert "Bisection: Unfinished" in first.get_content()
    assert f"Inconclusive: it lies between {OLD} and {RELEASES[2]}" in second.get_content()
    assert second["Subject"].startswith("Update: ")


@on_sqlite
@pytest.mark.parametrize(
    ("reply", "state"), [("451 Later", "delivered"), ("550 reader is unknown", "failed")]
)
def test_only_a_passing_refusal_is_retried(service, mail, subscribe, reply, state):
    begin(service)
    subscribe()
    mail.refusals = [reply]
    change(service)
    deliver(service)
    assert deliveries(service)[-1].error == f"the mail server refused the address with {reply[:3]}"
    skip_waits(service)
    deliver(service)
    assert deliveries(service)[-1].state == state


@on_sqlite
def test_mail_never_falls_back_to_plain_text(service, client, configure, mail):
    configure(smtp=mail.settings["smtp"] | {"security": "starttls"})
    sign_up(client)
    deliver(service)
    assert (mail.messages, deliveries(service)[0].error) == (
        [],
        "the connection failed (SMTPNotSupportedError)",
    )


@on_sqlite
def test_what_is_not_one_address_is_refused(client, mail):
    for address in (
        "reader",
        "a@example.org, b@example.org",
        "a@example.org\r\nBcc: b",
        "=?utf-8?q?a?=@example.org",
    ):
        assert sign_up(client, address).status_code == 422, address


@on_sqlite
def test_a_server_without_smtp_says_so(client):
    response = sign_up(client)
    assert (response.status_code, "alerts.smtp.host" in response.json()["detail"]) == (409, True)


def test_sign_ups_are_limited_across_servers_and_reveal_nothing(service, client, configure, mail, subscribe):
    configure(signups_per_client=4, signups_per_address=2)
    subscribe("reader@example.org")
    second = Service(service.settings)
    answers = [
        sign_up(TestClient(create_app(second)), address)
        for address in ("reader@example.org", "reader+more@example.org", "stranger@example.org")
    ]
    second.database.engine.dispose()
    assert {(answer.status_code, answer.text) for answer in answers} == {(202, answers[0].text)}
    refused = sign_up(client, "another@example.org")
    assert (refused.status_code, int(refused.headers["Retry-After"]) > 0) == (429, True)
    deliver(service)
    assert sorted(mail.recipients) == ["reader@example.org"] * 2 + ["stranger@example.org"]


@on_sqlite
def test_a_token_needs_the_readers_consent_once(service, client, bearer, mail):
    begin(service)
    made = sign_up(client, headers=bearer).json()
    assert (made["state"], made["manage_url"]) == ("unconfirmed", None)
    assert client.post(f"/api/v1/subscriptions/{made['id']}/test", headers=bearer).status_code == 409
    deliver(service)
    client.post(link(mail.messages[0], "confirm"))
    assert sign_up(client, headers=bearer, bug="bug").json()["state"] == "active"
    sign_up(client, bug="bug")
    assert states(service) == ["active", "active", "unconfirmed"]


def test_an_unconfirmed_address_is_forgotten(service, client, mail):
    sign_up(client)
    deliver(service)
    with service.database.write() as session:
        session.execute(update(SubscriptionRow).values(created_at=now() - timedelta(days=4)))
    deliver(service)
    assert (states(service), deliveries(service)) == ([], [])
    assert client.post(link(mail.messages[0], "confirm")).status_code == 404


def test_whoever_confirms_just_after_the_fix_hears_of_it(service, client, mail):
    begin(service)
    run(service, OLD, "F")
    sign_up(client, bug="bug")
    publish(service)
    run(service, NEW, "P")
    deliver(service)
    for _ in range(2):
        client.post(link(mail.messages[0], "confirm"))
        deliver(service)
    assert [message["Subject"] for message in mail.digests] == [f"bug is fixed in {NEW} (release)"]


@on_sqlite
@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_no_mail_links_to_every_interface_and_it_goes_once_the_address_is_set(
    service, client, mail, subscribe, host
):
    begin(service)
    subscribe()
    service.settings.host = host
    refused = sign_up(client, "other@example.org")
    assert (refused.status_code, "public_url" in refused.text) == (409, True)
    change(service)
    deliver(service)
    assert (mail.digests, "public_url" in deliveries(service)[-1].error) == ([], True)
    service.settings.public_url = "https://watch.example"
    skip_waits(service)
    deliver(service)
    links = re.findall(r"https?://[^/]+", mail.digests[0].get_content())
    assert set(links) == {"https://watch.example"}


def test_failing_confirmations_are_a_problem_until_a_mail_goes_out(service, client, mail):
    mail.refusals = ["451 Later"]
    sign_up(client)
    deliver(service)
    page = client.get("/operations").text
    assert "A confirmation mail could not be sent" in page
    assert ("refused the address with 451" in page, "reader@" in page) == (True, False)
    skip_waits(service)
    deliver(service)
    assert "confirmation mail" not in client.get("/operations").text
