"""Unsubscribe links say what they stopped, and no more."""

import pytest

from tests.server.alerts.story import begin, deliver
from tests.support.receivers import link

on_sqlite = pytest.mark.database("sqlite")
DONE = "No more alerts will be sent"


def test_an_outdated_link_still_unsubscribes_and_an_unknown_one_says_that_it_did_not(service, client, mail):
    mail.subscribe(client, deliver=lambda: deliver(service))
    old = mail.messages[0]["List-Unsubscribe"].strip("<>")
    assert DONE in client.post(old).text
    mail.subscribe(client, deliver=lambda: deliver(service))
    mail.subscribe(client, "other@example.org", deliver=lambda: deliver(service))
    again, other = (link(message, "confirm") for message in mail.messages[1:])

    for path in (old[:-3], "/unsubscribe/unknown"):
        for page in (client.get(path), client.post(path)):
            assert (page.status_code, DONE in page.text, "Nothing was stopped" in page.text) == (
                404,
                False,
                True,
            )
    assert "Stop all alerts to reader@example.org?" in client.get(old).text
    assert DONE in client.post(old).text
    assert (client.get(again).status_code, "Already confirmed" in client.get(other).text) == (404, True)
    assert DONE in client.get(old).text


@on_sqlite
def test_ending_one_of_a_webhooks_two_subscriptions_says_that_the_other_goes_on(
    service, client, bearer, hook
):
    begin(service)
    first, second = hook.subscribe(client, bearer), hook.subscribe(client, bearer, bug="bug")
    unsubscribe = first["manage_url"].replace("/subscriptions/", "/unsubscribe/")
    assert "Stop alerts about changes to any bug" in client.get(unsubscribe).text
    for page in (client.post(f"{first['manage_url']}/{first['id']}/remove"), client.post(unsubscribe)):
        assert (DONE in page.text, "through 1 other subscription," in page.text) == (False, True)
    assert DONE in client.post(f"{second['manage_url']}/{second['id']}/remove").text
