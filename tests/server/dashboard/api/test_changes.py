from tests.support.factories import BUG, list_builds, store, store_history, write_bug


def items(client, path, *fields, **query):
    found = client.get(f"/api/v1/{path}", params=query).json()["items"]
    return [tuple(item[field] for field in fields) for item in found]


def test_changes_are_listed_as_they_now_stand(service, client, fixed_bug):
    assert items(client, "changes", "bug", "channel", "type", "state", "before", "after", "signature") == [
        ("pt183370", "release-cpu", "regressed", "final", "2.9.0", "2.10.0", BUG),
        ("pt183370", "release-cpu", "fixed", "final", "2.11.0", "2.12.0", BUG),
    ]
    for query in ({"type": "fixed"}, {"build": "v2.12+cu121"}, {"order": "newest", "limit": 1}):
        assert items(client, "changes", "after", **query) == [("2.12.0",)]
    first = client.get("/api/v1/changes?order=newest&limit=1").json()
    assert items(client, "changes", "after", order="newest", cursor=first["next"]) == [("2.10.0",)]
    bisection = client.get(f"/api/v1/bisections/{first['items'][0]['bisection']}").json()
    assert bisection["sentence"] == "Narrowed to the adjacent builds 2.11.0 and 2.12.0."

    store(service, "2.12.0", "F", bug="pt183370", channel="release-cpu")
    assert items(client, "changes", "type") == [("regressed",)]
    assert items(client, "changes", "type", state="withdrawn") == [("fixed",)]
    assert items(client, "changes", "type", include_withdrawn=True) == [("regressed",), ("fixed",)]

    write_bug(service, "pt183370", code="import torch  # edited\n")
    assert items(client, "changes", "id") == []
    assert client.get(f"/api/v1/changes/{first['items'][0]['id']}").json()["state"] == "withdrawn"


def test_a_bot_can_always_resume_the_feed(service, client):
    def poll(**query):
        return client.get("/api/v1/events", params=query).json()

    empty = poll()
    assert (empty["items"], empty["next"]) == ([], None)
    write_bug(service)
    list_builds(service, ["2.5.0", "2.6.0", "2.7.0"])
    for build, letters in {"2.5.0": "FFFFF", "2.7.0": "PPPPPP"}.items():
        for letter in letters:
            store(service, build, letter, fresh=True)
    found = poll(cursor=empty["resume"])
    assert [(event["type"], event["after"]) for event in found["items"]] == [("found", "2.7.0")]
    idle = poll(cursor=found["next"])
    assert idle == poll(cursor="now") == {"items": [], "next": None, "resume": found["resume"]}

    for _ in range(6):
        store(service, "2.6.0", "P", fresh=True)
    later = poll(cursor=idle["resume"])["items"]
    assert [(event["type"], event["after"]) for event in later] == [("narrowed", "2.6.0"), ("final", "2.6.0")]
    first = poll(limit=1)
    assert (first["items"][0]["after"], first["items"][0]["change"]["after"]) == ("2.7.0", "2.6.0")
    assert poll(cursor=first["next"])["items"] == later
    assert poll(bug="another")["resume"] == str(later[-1]["id"])
    assert poll(cursor=9_999_999_999)["status"] == 422


def test_a_bisection_is_asked_for_once_and_followed_or_cancelled(service, client, bearer):
    def ask(**fields):
        asked = {"bug": "bug", "good": "v2.6", "bad": "2.5.0+cpu"} | fields
        return client.post("/api/v1/bisections", json=asked, headers=bearer)

    write_bug(service)
    list_builds(service, ["2.4.0", "2.5.0", "2.6.0"])
    service.wake.clear()
    asked, again, other = ask(), ask(), ask(bad="2.4").headers["location"]
    assert (asked.status_code, again.status_code, service.wake.is_set()) == (201, 200, True)
    assert again.json() == asked.json()
    assert [ask(**wrong).status_code for wrong in ({"bug": "x"}, {"good": "3"}, {"good": "2.5"})] == [
        404,
        422,
        422,
    ]
    assert client.delete(other).status_code == 401
    assert client.delete(other, headers=bearer).status_code == 204

    store_history(service, {"2.5.0": "FFFFF", "2.6.0": "PPPPPP"})
    assert items(client, "bisections", "low", "stage", "change", requested=True) == [
        ("2.5.0", "done", 1),
        ("2.4.0", "cancelled", None),
    ]
    assert items(client, "bisections", "change", requested=False) == [(1,)]
    assert client.delete(asked.headers["location"], headers=bearer).status_code == 409
