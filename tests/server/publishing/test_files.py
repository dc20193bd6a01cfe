"""What a published site holds: the server's pages and answers, and no link that leads nowhere."""

import gzip
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from compilewatch.lock_sources import from_server
from compilewatch_server.publishing import bugs, runs
from compilewatch_server.publishing.files import feed_file
from tests.support.factories import store, write_bug
from tests.support.scenes import stage
from tests.support.static_site import crawl, said, visit


def test_no_link_is_dead_and_no_form_posts(rich):
    pages, dead = crawl(rich.folder, rich.url)
    assert dead == set()
    kinds = {"", "api", "bisections", "bugs", "builds", "changes", "compare", "operations", "runs", "suites"}
    assert {name.partition("/")[0] for name in pages} == {*kinds, "triage"}
    assert not re.search(r"<a(?![^>]* href=)[ >]", (rich.folder / "bugs/nasty/index.html").read_text())


def test_each_page_says_what_the_servers_does(rich):
    pages = [path.parent.relative_to(rich.folder).parts for path in sorted(rich.folder.rglob("index.html"))]
    some_runs = [parts for parts in pages if parts[:1] == ("runs",)][::25]
    for parts in [
        each for each in pages if each[:1] not in (("api",), ("operations",), ("runs",))
    ] + some_runs:
        query = {"similar": 1, "revision": "".join(parts[2:])} if parts[:1] == ("bugs",) else {}
        served = rich.client.get("/" + "/".join(parts[:2] if query else parts), params=query)
        assert said(rich.folder.joinpath(*parts, "index.html").read_text()) == said(served.text), parts


def test_each_answer_and_download_is_the_servers(rich):
    files = [path for path in sorted(rich.folder.rglob("*")) if path.is_file() and path.suffix != ".html"]
    names = [str(path.relative_to(rich.folder)) for path in files]
    some_runs = [name for name in names if name.startswith("api/v1/runs/")][::25]
    routes = set()
    for name in [each for each in names if re.match("bugs/|api/v1/(?!runs/)", each)] + some_runs:
        served = rich.client.get(f"/{name.removesuffix('.json')}", params={"limit": 1000})
        content = (rich.folder / name).read_bytes()
        assert (
            served.json() == json.loads(content) if name.endswith(".json") else served.content == content
        ), name
        routes.add(re.sub(r"(bugs|runs|changes|bisections|builds/[^/]+)/[^/]+?(?=/|\.json)", r"\1/ID", name))
    assert {
        f"api/v1/bugs/ID{end}" for end in (".json", "/history.json", "/cause.json", "/badge.svg")
    } <= routes


def test_a_feed_has_the_servers_entries_and_names_its_own_file(rich):
    def parts(content):
        feed = ElementTree.fromstring(content)
        return feed.find("{*}link[@rel='self']").get("href"), list(
            map(ElementTree.tostring, feed.findall("{*}entry"))
        )

    for name, value in (
        ("bug", "nasty"),
        ("label", "<b>odd</b> label"),
        ("channel", "nightly-cpu"),
        ("type", "fixed"),
    ):
        file = feed_file(name, value)
        own, entries = parts((rich.folder / file[1:]).read_bytes())
        assert (own, entries) == (
            rich.url + file,
            parts(rich.client.get("/feed.atom", params={name: value}).content)[1],
        )
        assert entries
    assert feed_file("label", "a b") != feed_file("label", "a: b")


def test_the_command_on_a_bugs_page_downloads_its_script(rich, tmp_path):
    command = json.loads((rich.folder / "api/v1/bugs/nasty/overview.json").read_text())["command"]
    subprocess.run(command.partition(" && ")[0], shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / "nasty.py").read_text() == (rich.service.settings.own_catalog / "nasty.py").read_text()


def test_a_bugs_answer_calls_only_a_proven_fix_passing(service, published, host):
    histories = {
        "fixed": "FFF - PPP S",
        "unproven": "P P P P",
        "unconfirmed": "FFF FFF FFF P",
        "eager": "FFF EEE",
    }
    for name in histories:
        write_bug(service, name)
    stage(service, "release-cpu", histories)
    published()
    found = {
        name: json.loads((host.folder / f"api/v1/bugs/{name}.json").read_text())["versions"]
        for name in histories
    }
    assert found["fixed"] == {"cpu": {"2.1.0": "failing", "2.3.0": "passing"}}
    assert set(found["unproven"]["cpu"].values()) == {"doubtful"}
    assert (found["unconfirmed"]["cpu"]["2.4.0"], found["eager"]["cpu"]["2.2.0"]) == ("doubtful", "doubtful")


@pytest.fixture
def long_history(service):
    write_bug(service, "bug", upstream="pytorch/pytorch#5")
    stage(service, "nightly-cpu", {"bug": " ".join(["FFF"] * 3 + ["PPP"] + ["P"] * 26)}, log="x" * 20_000)


@pytest.mark.database("sqlite")
@pytest.mark.parametrize("room", [10**6, 1000])
def test_lock_reads_from_a_site_what_it_does_from_its_server(
    long_history, published, host, site, monkeypatch, room
):
    monkeypatch.setattr(bugs, "_PLAIN_HISTORIES_BYTES", room)
    published()
    plain = json.loads((host.folder / "api/v1/bugs/bug/history.json").read_text())
    if room == 1000:
        assert ([item["build"][-2:] for item in plain["items"]], plain["omitted"]) == (
            ["04", *map(str, range(24, 31))],
            22,
        )
    [found] = from_server(host.url, ["#5"])["#5"]
    assert ([found], len(found.tracked[0].items)) == (from_server(site, ["#5"])["#5"], 30)


@pytest.mark.database("sqlite")
def test_a_site_stays_within_its_size_by_keeping_the_runs_that_matter(
    service, long_history, published, host, page
):
    whole = published()
    assert (whole.runs, whole.all_runs, whole.routes_left_out) == (38, 38, [])
    most = whole.size - 1_000_000
    report = published(most_bytes=most)
    used = int(subprocess.check_output(["du", "-sB1", host.folder]).split()[0])
    assert used <= most and 3 < report.runs < 25
    history = json.loads((host.folder / "api/v1/bugs/bug/history.json").read_text())["items"]
    kept = [item["build"][-2:] for item in history if (host.folder / "runs" / item["run"]).exists()]
    assert kept == ["03", "04", *map(str, range(33 - len(kept), 31))]  # The failure, its fix, and the newest.
    assert crawl(host.folder, host.url)[1] == set()
    for address in ("/?channel=nightly-cpu", "/bugs/bug?page=2", "/compare?base=2026-01-03&head=2026-01-09"):
        visit(page, host.url, address)
        linked = page.eval_on_selector_all("main a[href*='/runs']", "links => links.map((each) => each.href)")
        assert linked and all(
            (host.folder / each.removeprefix(f"{host.url}/") / "index.html").exists() for each in linked
        )


def test_the_export_has_every_run_and_the_logs_of_those_with_a_page(service, published, host, monkeypatch):
    monkeypatch.setattr(runs, "MOST_RUNS", 2)
    write_bug(service, "bug")
    stage(service, "release-cpu", {"bug": "F F F F"}, log="Its own log.")
    store(service, "2.2.0", "F", channel="release-cpu", log="Its own log.")
    published()
    records = map(json.loads, gzip.decompress((host.folder / "history.jsonl.gz").read_bytes()).splitlines())
    logs = {each["id"]: each["log"] for each in records if each.get("type") == "run"}
    assert len(logs) == 5
    assert {run for run in logs if logs[run] == "Its own log."} == {
        path.name for path in host.folder.glob("runs/*")
    }
