"""Subscriptions through the API and the forms, and the feed that needs none."""

import re
from xml.etree import ElementTree

import pytest

from compilewatch_server.alerts.sender import drain
from tests.server.alerts.story import NEW, begin, change, new_bearer
from tests.support.factories import write_bug

on_sqlite = pytest.mark.database("sqlite")
ROUTE = "/api/v1/subscriptions"


def test_a_token_sees_only_its_own_and_an_operator_all(service, client, bearer, hook):
    begin(service)
    other, operator = new_bearer(service, "other"), new_bearer(service, "ops", "operator")
    mine, theirs = hook.subscribe(client, bearer)["id"], hook.subscribe(client, other)["id"]
    assert hook.subscribe(client, bearer)["id"] == mine

    def listed(headers, **query):
        return client.get(ROUTE, headers=headers, params=query).json()

    assert [item["id"] for item in listed(bearer)["items"]] == [mine]
    first = listed(operator, limit=1)
    rest = listed(operator, cursor=first["next"])
    assert [item["id"] for item in first["items"] + rest["items"]] == [mine, theirs]
    assert "whsec_" not in str(first)
    for method, tail in (("GET", ""), ("GET", "/deliveries"), ("POST", "/test"), ("DELETE", "")):
        assert client.request(method, f"{ROUTE}/{theirs}{tail}", headers=bearer).status_code == 404
        assert client.request(method, f"{ROUTE}/{theirs}{tail}").status_code == 401
    assert client.delete(f"{ROUTE}/{theirs}", headers=operator).status_code == 204
    assert listed(other)["items"] == []


def test_the_test_button_and_the_log(service, client, bearer, hook):
    other = new_bearer(service, "other")
    theirs = f"{ROUTE}/{hook.subscribe(client, other)['id']}"
    mine = f"{ROUTE}/{hook.subscribe(client, bearer)['id']}"
    hook.answers = [(500, {})]
    ids = [client.post(f"{mine}/test", headers=bearer).json()["id"] for _ in range(2)]
    drain(service.database, service.settings, service.stopping)
    log = client.get(f"{mine}/deliveries", headers=bearer).json()["items"]
    assert [(each["id"], each["state"]) for each in log] == [(ids[1], "delivered"), (ids[0], "failed")]
    assert [payload["type"] for payload in hook.payloads] == ["test"]
    assert client.get(f"{theirs}/deliveries", headers=other).json()["items"] == []
    assert [client.post(f"{mine}/test", headers=bearer).status_code for _ in range(9)] == [202] * 8 + [429]


@on_sqlite
def test_refusals(service, client, bearer, hook, mail):
    begin(service, labels=["slow"])
    webhook = {"transport": "webhook", "target": hook.url}
    for wanted, headers, status in (
        ({}, None, 401),
        ({"transport": "chat", "target": "mmost://chat.example/hook"}, None, 401),
        ({"transport": "email", "target": "a@example.org", "topic": "quiet"}, None, 401),
        ({"transport": "email", "target": "a@example.org"}, {"Authorization": "Bearer wrong"}, 401),
        ({}, new_bearer(service, "writer", "bugs"), 403),
        ({"topic": "quiet"}, bearer, 403),
        ({"bug": "absent"}, bearer, 404),
        ({"label": "absent"}, bearer, 404),
        ({"channel": "absent"}, bearer, 404),
        ({"bug": "bug", "label": "slow"}, bearer, 422),
        ({"topic": "release_fix", "types": ["slower"]}, bearer, 422),
        ({"transport": "github"}, bearer, 422),
        ({"bug": "\0"}, bearer, 422),
        ({"target": "http://bot.example/" + "é" * 980}, bearer, 422),
    ):
        assert client.post(ROUTE, json=webhook | wanted, headers=headers).status_code == status, wanted
    assert client.get(ROUTE, headers=bearer).json()["items"] == []


@on_sqlite
def test_the_form_and_the_manage_page(service, client, token, bearer, hook):
    begin(service)
    assert 'name="bug" value="bug"' in client.get("/bugs/bug").text
    typed = {
        "transport": "webhook",
        "target": hook.url,
        "bug": "bug",
        "types": ["fixed", "slower"],
        "channel": "",
    }
    refused = client.post("/subscribe", data=typed)
    assert (refused.status_code, hook.url in refused.text, refused.text.count(" checked")) == (401, True, 2)

    page = client.post("/subscribe", data=typed | {"token": token})
    assert "Changes to bug (fixed, slower)" in page.text
    assert page.headers["Cache-Control"] == "no-store"
    hook.secret = re.search(r"whsec_[^<]+", page.text)[0]
    test = re.search(r'formaction="([^"]+)"', page.text)[1]
    client.post(test)
    drain(service.database, service.settings, service.stopping)
    assert (len(hook.payloads), "delivered" in client.get(page.url).text) == (1, True)

    other = hook.subscribe(client, new_bearer(service, "other"))["id"]
    assert client.post(f"{page.url.path}/{other}/remove").status_code == 404
    assert "Unsubscribed" in client.post(test.replace("/test", "/remove")).text
    assert client.get(page.url).status_code == 404


def test_the_feed(service, client):
    write_bug(service, "odd", title="<b>Bold</b> \x01 \uffff & more", labels=["100%"])
    begin(service, "bug", "imported")
    change(service, "P", "F", "odd", signature="Error: <script>\x0b</script>")
    change(service, "F", "P", "bug")
    change(service, "P", "F", "imported", imported=True)

    def entries(**query):
        response = client.get("/feed.atom", params=query)
        assert response.headers["content-type"].startswith("application/atom+xml")
        return ElementTree.fromstring(response.content).findall("{*}entry")

    fixed, odd = entries()
    assert fixed.findtext("{*}title").startswith(f"bug is fixed in {NEW}")
    assert odd.findtext("{*}title").endswith(": <b>Bold</b> & more")
    assert "&lt;script&gt;" in odd.findtext("{*}content")
    for query in ({"bug": "odd"}, {"label": "100%"}, {"type": "changed", "channel": "release"}):
        assert [entry.findtext("{*}id") for entry in entries(**query)] == [odd.findtext("{*}id")], query
    assert entries(label="%") == entries(channel="\x01") == []
    assert client.get("/feed.atom?bug=absent").status_code == 404
