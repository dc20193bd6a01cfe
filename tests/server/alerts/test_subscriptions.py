"""Subscriptions through the API and the forms."""

import re

import pytest

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.alerts.subscriptions import revoke_token
from compilewatch_server.db.models import ChannelRow
from tests.server.alerts.story import begin, change, deliver, new_bearer
from tests.support.factories import list_builds, write_bug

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
    deliver(service)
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
    deliver(service)
    assert (len(hook.payloads), "delivered" in client.get(page.url).text) == (1, True)

    other = hook.subscribe(client, new_bearer(service, "other"))["id"]
    assert client.post(f"{page.url.path}/{other}/remove").status_code == 404
    assert "through 1 other subscription" in client.post(test.replace("/test", "/remove")).text
    assert client.get(page.url).status_code == 404


@on_sqlite
def test_what_can_never_fire_is_refused(service, client, bearer, hook):
    for name, meta in {
        "bug": {},
        "gone": {"labels": ["old"]},
        "gpu": {"devices": ["cuda"], "tied_to": "cuda"},
    }.items():
        write_bug(service, name, **meta)
    client.delete("/api/v1/bugs/gone", headers=bearer)
    list_builds(service, ["2.2.0.dev1"], "daily")
    list_builds(service, ["2.1.0"], "release-cuda")
    with service.database.write() as session:
        session.add(ChannelRow(name="archive", device="cpu"))
    for wanted, status, said in (
        ({"bug": "gone"}, 409, "was removed from the catalog"),
        ({"label": "old"}, 404, "no bug has the label"),
        (
            {"bug": "bug", "topic": "release_fix"},
            409,
            "no channel of releases for CPU, where bug was reported",
        ),
        ({"topic": "release_fix", "channel": "daily"}, 409, "daily has no releases"),
        ({"bug": "gpu", "channel": "daily"}, 409, "runs only on CUDA"),
        ({"channel": "archive"}, 409, "only from imported history"),
        ({"bug": "gpu", "topic": "release_fix"}, 201, "active"),
    ):
        answer = client.post(
            ROUTE, json={"transport": "webhook", "target": hook.url} | wanted, headers=bearer
        )
        assert (answer.status_code, said in answer.text) == (status, True), wanted


@on_sqlite
def test_the_bug_may_be_named_by_its_issue(service, client, bearer, hook):
    begin(service, upstream="pytorch/pytorch#7")
    made = [
        hook.subscribe(client, bearer, bug=name)
        for name in ("github.com/pytorch/pytorch/issues/7", "#7", "bug")
    ]
    assert [(each["id"], each["bug"], each["issue"]) for each in made] == [
        *[(1, "bug", "pytorch/pytorch#7")] * 2,
        (2, "bug", None),
    ]


def test_revoking_a_token_ends_its_subscriptions_or_hands_them_over(service, client, hook):
    begin(service)
    heir = new_bearer(service, "heir")
    new_bearer(service, "writer", "bugs")
    hook.subscribe(client, new_bearer(service, "ended"), target=f"{hook.url}/ended")
    kept = hook.subscribe(client, new_bearer(service, "leaving"))
    for unfit in ("absent", "leaving", "writer"):
        with pytest.raises(CompilewatchError), service.database.write() as session:
            revoke_token(session, "leaving", unfit)
    with service.database.write() as session:
        assert (revoke_token(session, "ended"), revoke_token(session, "leaving", "heir")) == (1, 1)
    assert [each["id"] for each in client.get(ROUTE, headers=heir).json()["items"]] == [kept["id"]]
    assert client.get(kept["manage_url"]).status_code == 404
    change(service)
    deliver(service)
    assert ([request.path for request in hook.requests], len(hook.digests)) == (["/hook"], 1)


@on_sqlite
@pytest.mark.parametrize(("transport", "state"), [("chat", "stopped"), ("webhook", "active")])
def test_a_404_ends_a_chat_subscription_alone(service, client, bearer, hook, transport, state):
    begin(service)
    target = hook.url.replace("http", "mmost" if transport == "chat" else "http")
    made = hook.subscribe(client, bearer, transport=transport, target=target)
    hook.answers = [(404, {})]
    change(service)
    deliver(service)
    assert client.get(f"{ROUTE}/{made['id']}", headers=bearer).json()["state"] == state
