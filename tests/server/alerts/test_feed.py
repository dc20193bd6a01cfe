"""The Atom feed."""

import pytest

from tests.server.alerts.story import NEW, OLD, RELEASES, begin, change, feed, publish, run
from tests.support.factories import CODE, write_bug

on_sqlite = pytest.mark.database("sqlite")


def test_the_feed(service, client):
    write_bug(service, "odd", title="<b>Bold</b> \x01 \uffff & more", labels=["100%"], upstream="a/b#7")
    begin(service, "bug", "imported")
    change(service, "P", "F", "odd", signature="Error: <script>\x0b</script>")
    change(service, "F", "P", "bug")
    change(service, "P", "F", "imported", imported=True)
    fixed, odd = feed(client)
    assert fixed["title"].startswith(f"bug is fixed in {NEW}")
    assert odd["title"].endswith(": <b>Bold</b> & more")
    assert "&lt;script&gt;" in odd["content"]
    for query in (
        {"bug": "odd"},
        {"bug": "#7"},
        {"label": "100%"},
        {"type": "changed", "channel": "release"},
    ):
        assert feed(client, **query) == [odd], query


@on_sqlite
def test_a_mistyped_filter_is_refused(service, client):
    begin(service, labels=["module: dynamo"])
    for query in ({"bug": "absent"}, {"label": "%"}, {"channel": "\x01"}):
        assert client.get("/feed.atom", params=query).status_code == 404, query
    for query, meant in (({"label": "module:dynamo"}, "module: dynamo"), ({"channel": "relase"}, "release")):
        refused = client.get("/feed.atom", params=query)
        assert (refused.status_code, f"the nearest is {meant}" in refused.text) == (404, True)


def rerun_newest_first(service, **fields):
    for build, letter in ((RELEASES[2], "P"), (NEW, "F"), (OLD, "P")):
        run(service, build, letter, **fields)


def test_editing_a_script_republishes_nothing(service, client):
    begin(service)
    change(service)
    publish(service, 3)
    run(service, RELEASES[2], "P")
    before = feed(client)
    assert [each["title"].partition(" in ")[0] for each in before] == ["bug is fixed", "bug regressed"]
    write_bug(service, code=f"{CODE}print()\n")
    rerun_newest_first(service)
    assert [(each["id"], each["updated"]) for each in feed(client)] == [
        (e["id"], e["updated"]) for e in before
    ]


@on_sqlite
def test_editing_a_script_does_not_publish_its_imported_history(service, client):
    begin(service)
    publish(service, 3)
    rerun_newest_first(service, imported=True)
    write_bug(service, code=f"{CODE}print()\n")
    rerun_newest_first(service)
    assert (len(client.get("/api/v1/changes").json()["items"]), feed(client)) == (2, [])


@on_sqlite
def test_history_stands_in_the_order_of_its_builds_and_not_of_its_discovery(service, client):
    publish(service, 3)
    write_bug(service)
    rerun_newest_first(service)
    assert [each["title"].partition(" in ")[0] for each in feed(client)] == ["bug is fixed", "bug regressed"]


def test_a_fallback_that_later_compiles_names_the_version_that_the_page_names(service, client):
    begin(service)
    change(service, "F", "E")
    assert feed(client)[0]["title"].startswith(f"bug is fixed by a fallback to eager in {NEW}")
    publish(service, 3)
    run(service, RELEASES[2], "P")
    assert client.get("/api/v1/bugs/bug").json()["standing"]["release"]["since"] == RELEASES[2]
    fix, fallback = feed(client)
    assert fix["title"].startswith(f"bug is fixed in {RELEASES[2]}")
    assert f"It compiles again from {RELEASES[2]}" in fallback["content"]
