"""Over generated histories: every count equals its list, and every view names one status and version."""

import re
from xml.etree import ElementTree

import pytest

from compilewatch_common.settings.tables import AlertSettings
from compilewatch_server.alerts.sender import drain
from compilewatch_server.web.rendering import MARKS, short_version
from tests.support.factories import list_builds
from tests.support.pages import read, words
from tests.support.receivers import WebhookReceiver
from tests.support.scenes import CHANNELS, stage_at_random, versions

BUGS, BUILDS = 24, 7
ATOM = "{http://www.w3.org/2005/Atom}"
WORDS = {"failing": "failing", "flaky": "flaky", "never_reproduced": "not reproduced", "unknown": "unknown"}


@pytest.fixture
def settings(settings):
    settings.api.requests_per_minute = 0
    return settings


@pytest.fixture
def hook(service, client, bearer):
    """A webhook that was subscribed to everything before any build was listed."""
    at_once = {"digest_wait": 0, "follow_up_wait": 0}
    with WebhookReceiver() as receiver:
        service.settings.alerts = AlertSettings(**dict(service.settings.alerts) | receiver.settings | at_once)
        for channel in CHANNELS:
            list_builds(service, ["2.0.0.dev20251231" if "nightly" in channel else "2.0.0"], channel)
        receiver.subscribe(client, bearer)
        yield receiver


def listed(page):
    """How many bugs or changes the page's main list has. An item for one cause counts for all its bugs."""
    assert not page.select("a[rel=next]")
    return len(page.select("#bugs tbody a.title, #results tbody a.title, table.rows tbody a.title"))


def check_counts(client):
    """Follows every link that has a number on it, from each page that has such links."""
    newest = {channel: versions(channel, BUILDS)[-1] for channel in CHANNELS}
    starts = ["/", *(f"/?channel={channel}" for channel in CHANNELS), "/?q=bug+1", "/compare"]
    starts += [f"/builds/{channel}/{version}" for channel, version in newest.items()]
    numbered = ".tabs a, .tally a, #caveats a, .overview a:has(.tag), .news a.line"
    links = {(a["href"], words(a)) for start in starts for a in read(client, start).select(numbered)}
    assert len(links) > 40
    for href, text in links:
        assert listed(read(client, href)) == int(re.findall(r"\d+", text)[-1]), (href, text)
    for link in read(client, "/triage").select(".figures a"):
        assert len(read(client, link["href"]).select(".triage tbody tr")) == int(link.b.text), link
    for channel in CHANNELS:
        for bar in client.get("/api/v1/front", params={"channel": channel}).json()["trend"]["points"]:
            failing = client.get("/api/v1/bugs", params={"channel": channel, "torch": bar["build"]}).json()
            build = client.get(f"/api/v1/builds/{channel}/{bar['build']}").json()["items"]
            marks = [item["result"]["mark"] for item in build]
            assert bar["failing"] == marks.count("fail") + marks.count("flaky") <= len(failing["items"])
            assert bar["failing"] + bar["passing"] + bar["silent"] == len(marks)


def check_versions(client, bugs):
    """`/bugs?torch=` agrees with each bug's own status, measured or inferred."""
    bases = set()
    for device, torch in (("cpu", "2.3"), ("cpu", "2.3.1"), ("cpu", "2026-01-04"), ("cuda", "nightly")):
        params = {"torch": torch, "device": device}
        statuses = [client.get(f"/api/v1/bugs/{bug}/status", params=params).json() for bug in bugs]
        failing = [status for status in statuses if status["is_reference"]]
        found = client.get("/api/v1/bugs", params=params).json()["items"]
        assert [bug["id"] for bug in found] == [status["bug"] for status in failing], params
        bases |= {status["basis"] for status in failing}
    assert "measured" in bases


def check_bug(client, bug, grid, told):
    """Returns the states that it checked."""
    page, states = read(client, f"/bugs/{bug}"), set()
    standings = client.get(f"/api/v1/bugs/{bug}").json()["standing"]
    answers = client.get(f"/api/v1/bugs/{bug}/answer").json()["channels"]
    badge = ElementTree.fromstring(client.get(page.select_one("img.badge")["src"]).text).get("aria-label")
    assert badge.partition(": ")[2] == page.select_one("img.badge")["alt"].partition(": ")[2]
    cards = zip(answers, page.select("#answer .sentence"), page.select("#history h2"), strict=False)
    for answer, sentence, heading in cards:
        channel, standing = answer["channel"], standings[answer["channel"]]
        assert {key: answer[key] for key in standing} == standing
        assert answer["sentence"] in words(sentence)
        cell = grid.select_one(f'#bugs tr:has(a[href="/bugs/{bug}"]) td[data-label="{channel}"]')
        shown = [words(each) for each in cell.select(".tag, .quiet.since")]
        assert shown == [words(each) for each in heading.select(".tag, .quiet.since")]
        badge = ElementTree.fromstring(client.get(f"/api/v1/bugs/{bug}/badge.svg?channel={channel}").text)
        says, status, since = (
            badge.get("aria-label").partition(": ")[2],
            standing["status"],
            standing["since"],
        )
        states.add(state := "fallback" if status == "fixed" and standing["fallback"] else status)
        assert (state == "fixed") == ("fixed in" in words(sentence))
        feed = ElementTree.fromstring(client.get(f"/feed.atom?bug={bug}&channel={channel}").text)
        entries = " ".join(each.text for tag in ("title", "content") for each in feed.iter(ATOM + tag))
        alerts = [c for c in told if (c["bug"], c["channel"]) == (bug, channel)]
        changes = client.get("/api/v1/changes", params={"bug": bug, "channel": channel}).json()["items"]
        facts = ("id", "type", "before", "after", "fallback")
        assert {tuple(map(c.get, facts)) for c in alerts} == {tuple(map(c.get, facts)) for c in changes}
        fixes = {(c["compiles_since"] or c["after"]) for c in alerts if c["type"] == "fixed"}
        assert status != "fixed" or since in fixes
        assert status != "unknown" or f'"fixed in {standing["as_of"]}"' not in str(heading.parent)
        if state == "fixed":
            assert f"fixed in {since}" in words(sentence)
            assert (shown[0], shown[1].split()[-1], says) == (
                "fixed",
                short_version(since),
                f"fixed in {since}",
            )
            assert f"fixed in {since}" in str(heading.parent)  # The chart's label.
            assert f"fixed in {since}" in entries or f"same way in {since}" in entries
        elif state == "fallback":
            assert (shown[0], says) == ("falls back", "passes by eager fallback")
            assert "falling back to eager" in words(sentence)
            assert shown[1].endswith(short_version(since))
            assert f"in {since}" in entries
        else:
            assert (shown[0], says) == (status.replace("_", " "), WORDS[status])
            assert status != "failing" or since in words(sentence) or "on and off" in words(sentence)
    return states


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.scenario) for n in (2, 3))])
def test_counts_equal_their_lists_and_every_view_tells_one_story(service, client, hook, seed):
    bugs = stage_at_random(service, seed, BUGS, BUILDS)
    drain(service.database, service.settings, service.stopping)
    told = [change for digest in hook.digests for change in digest["changes"]]
    check_counts(client)
    check_versions(client, bugs)
    grid = read(client, "/")
    states = set().union(*(check_bug(client, bug, grid, told) for bug in bugs))
    assert states == {"fixed", "fallback", *WORDS}
    assert {mark["class"][1] for mark in grid.select("#bugs td .strip a")} == set(MARKS)
