"""Numbers and sentences that once disagreed, and what is said of builds that were never run."""

import pytest
from sqlalchemy import update

from compilewatch_server.db.models import BuildRow, now
from tests.support.factories import OTHER, list_builds, store_history, write_bug
from tests.support.pages import read, texts, words
from tests.support.scenes import stage


def test_a_status_that_differs_from_the_newest_build_is_explained(client, service):
    stories = {"fails": "F F F", "skipped": "F S S", "mended": "FF PPP P", "hidden": "FF EEE E"}
    for name in stories:
        write_bug(service, name, title=name)
    stage(service, "release-cpu", stories)
    page = read(client, "/")
    assert texts(page, "#counts a") == ["all 4", "failing 2", "fixed 2"]
    assert texts(page, ".tally a") == ["1 pass", "1 pass (fallback)", "1 fail", "1 skip"]
    notes = {
        link.text: texts(read(client, link["href"]), "#bugs a.title") for link in page.select("#caveats a")
    }
    assert notes == {
        "1 did not show it on the newest build": ["skipped"],
        "1 only falls back to eager": ["hidden"],
    }
    assert texts(page, "#bugs .note") == ["last seen on 2.1.0"]
    assert texts(read(client, "/bugs/skipped"), "#answer .sentence") == [
        "Fails on 2.1.0; skipped since 2.2.0. Nothing is known after 2.1.0."
    ]
    assert client.get("/api/v1/bugs/skipped").json()["status"] == {"release-cpu": "failing"}


def test_each_area_counts_its_list_on_any_tab_and_a_second_press_clears_it(client, service):
    areas = {"a": ["area: export", "area: gradients"], "b": ["area: export"], "c": ["module: area: x"]}
    for name, labels in areas.items():
        write_bug(service, name, title=name, labels=labels)
    stage(service, "release-cpu", {"a": "F F F", "b": "FF PPP P", "c": "F F F"})

    def lists(address):
        links = read(client, address).select("#areas a")
        return {link.text: texts(read(client, link["href"]), "#bugs a.title") for link in links}

    assert lists("/") == {"export 2": ["a", "b"], "gradients 1": ["a"]}
    assert lists("/?status=fixed") == {"export 1": ["b"]}
    assert lists("/?label=area:+gradients") == {"export 2": ["a", "b"], "gradients 1": ["a", "c", "b"]}


def test_and_more_opens_the_fixes_without_the_fallbacks(client, service):
    stories = {f"b{n}": "FF PPP" if n < 8 else "FF EEE" for n in range(10)}
    for name, story in stories.items():
        write_bug(service, name, reported_error=None)
        stage(service, "release-cpu", {name: story}, signature=f"{name}Error: of its own")
    (more,) = read(client, "/").select(".news a.line")
    assert more.text == "and 4 more, of 8 in all"
    assert len(read(client, more["href"]).select("tbody tr")) == 8


@pytest.mark.database("sqlite")
def test_a_fix_after_a_fallback_has_one_version(client, service):
    write_bug(service)
    store_history(service, {"2.4.1": "FF", "2.5.1": "EEE", "2.6.0": "E", "2.7.1": "P"}, channel="release-cpu")
    page = read(client, "/bugs/bug")
    assert texts(read(client, "/"), "td.status") == ["fixed in 2.7.1"]
    assert "fixed in 2.7.1" in texts(page, "#history h2")[0]
    assert "fixed in 2.7.1" in texts(page, "#answer .sentence")[0]
    assert "fixed in 2.7.1" in client.get(page.select_one("img.badge")["src"]).text
    assert all(label in str(page.select_one(".chart")) for label in ("fixed in 2.7.1", "falls back in 2.5.1"))
    assert page.select_one("link[rel=alternate]")["href"] == "/feed.atom?bug=bug"


def test_a_fallback_is_not_called_a_fix_in_its_changes_sentence(client, service):
    service.settings.bisection = service.settings.bisection.model_copy(update={"automatic": False})
    write_bug(service)
    store_history(service, {"2.1.0": "FFFFF", "2.2.0": "", "2.3.0": "EEEEEE"}, channel="release-cpu")
    sentences = [
        client.get(f"/api/v1/{path}").json()["items"][0]["sentence"] for path in ("changes", "bisections")
    ]
    assert (
        sentences == ["Fell back to eager between 2.1.0 and 2.3.0. The build between them was not run."] * 2
    )
    assert sentences[0] in client.get("/feed.atom").text


@pytest.mark.database("sqlite")
def test_the_chart_drops_a_fix_while_the_sentence_doubts_it(client, service):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "FF PPP"})
    assert "fixed in 2.2.0" in str(read(client, "/bugs/bug").select_one(".chart"))
    stage(service, "nightly-cpu", {"bug": "FPPFP"})
    page = read(client, "/bugs/bug")
    assert "but that is not confirmed" in texts(page, "#answer .sentence")[0]
    assert "fixed in" not in str(page)


@pytest.mark.database("sqlite")
@pytest.mark.parametrize(("oldest", "warns"), [("2.0.0", False), ("2.1.0", True)])
def test_older_releases_are_doubted_only_if_they_could_compile(client, service, oldest, warns):
    write_bug(service)
    store_history(service, {oldest: "FF"})
    assert ("Older releases were not tested" in client.get("/bugs/bug").text) == warns


@pytest.mark.database("sqlite")
def test_the_badge_preview_has_a_new_address_when_the_page_changes(client, service):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "FF -"})
    before = read(client, "/bugs/bug").select_one("img.badge")["src"]
    stage(service, "release-cpu", {"bug": "- PPP"})
    assert read(client, "/bugs/bug").select_one("img.badge")["src"] != before


@pytest.mark.database("sqlite")
def test_comparing_builds_that_were_not_run_offers_the_nearest(client, service):
    write_bug(service)
    history = {"2.11.0": "F", "2.12.0": "", "2.12.1": "FF", "2.14.0": "", "2.14.1": "PPP"}
    store_history(service, history, channel="release-cpu")
    page = read(client, "/compare?base=2.12.0&head=2.14.0")
    assert texts(page, "[role=alert]") == [
        "Neither 2.12.0 nor 2.14.0 has been run, so there is nothing to compare. "
        "The nearest builds with results are 2.12.1 and 2.14.1."
    ]
    assert not page.select("#results")
    assert texts(read(client, page.select_one("[role=alert] a")["href"]), "#results a.title") == ["bug"]
    assert "nearest that was run is 2.14.1" in client.get("/compare?base=2.11&head=2.15").text
    assert texts(read(client, "/changes?build=2.14.0", 404), "[role=alert]") == [
        "2.14.0 has not been run, so it shows no change; the nearest that was run is 2.14.1."
    ]
    assert texts(read(client, "/changes?build=2.11"), ".panel > p") == ["No change matches."]


@pytest.mark.database("sqlite")
def test_triage_claims_no_blockers_only_once_a_nightly_has_run(client, service):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "P"})
    list_builds(service, ["3.0.0.dev20260101"], "nightly-cpu")
    assert texts(read(client, "/triage"), "#blockers strong") == [
        "No nightly has been run yet, so this is not known."
    ]
    stage(service, "nightly-cpu", {"bug": "P"})
    assert texts(read(client, "/triage"), "#blockers strong") == ["There are none."]


def test_changes_are_sorted_by_their_builds_date_unless_asked_otherwise(client, service):
    write_bug(service, "late")
    write_bug(service, "early")
    stage(service, "release-cpu", {"late": "- - FF PPP"})
    stage(service, "release-cpu", {"early": "FF PPP"})
    with service.database.write() as session:
        for day in range(1, 5):
            date = now().replace(year=2025, day=day)
            session.execute(update(BuildRow).filter_by(version=f"2.{day}.0").values(published_at=date))
    orders = {
        query: texts(read(client, f"/changes?{query}"), "a.title")
        for query in ("", "sort=found", "order=oldest")
    }
    assert orders == {
        "": ["late", "early"],
        "sort=found": ["early", "late"],
        "order=oldest": ["early", "late"],
    }
    first = client.get("/api/v1/changes?sort=build&limit=1").json()
    second = client.get(f"/api/v1/changes?sort=build&limit=1&cursor={first['next']}").json()
    assert [page["items"][0]["bug"] for page in (first, second)] == ["early", "late"]


def test_changes_with_one_cause_are_one_item_everywhere(client, service):
    names = [f"b{number}" for number in range(6)]
    for name in (*names, "alone"):
        write_bug(service, name)
    stage(service, "nightly-cpu", dict.fromkeys(names, "PP OO") | {"alone": "PP FF"})
    for path in ("/", "/builds/nightly-cpu/nightly", "/changes"):
        page = read(client, path)
        (item,) = page.select(".cause")
        assert (texts(item, "code"), texts(item, "a.title")) == ([OTHER], names), path
        assert texts(page, ".news a.title, .rows:not(#results *) a.title").count("alone") == 1
        assert len(page.select(".news > li, .rows:not(#results *) tbody tr")) == 2
    (stale,) = read(client, "/triage").select("#stale tbody tr")
    assert sorted(texts(stale, "a.title")) == names
    cause = client.get("/api/v1/changes?bug=b3").json()["items"][0]["cause"]
    assert len(read(client, f"/changes?cause={cause}").select("tbody tr")) == 6


@pytest.mark.database("sqlite")
def test_compare_keeps_what_got_worse_apart_from_what_now_passes(service, client):
    histories = {"broke": "PP OO", "slid": "PP EE", "mended": "OO PP", "compiles": "EE PP", "masked": "FF OO"}
    for bug in histories:
        write_bug(service, bug)
    stage(service, "release", histories)
    page, found = read(client, "/compare?base=2.1&head=2.2"), {}
    for tab in page.select("#results nav a")[1:]:
        found[words(tab)] = texts(read(client, tab["href"]), "td.whole > a")
    assert found == {
        "got worse otherwise 2": ["broke", "slid"],
        "now pass otherwise 2": ["compiles", "mended"],
        "differ, but fail or fall back on both 1": ["masked"],
    }


@pytest.mark.database("sqlite")
def test_builds_that_were_never_run_are_named_and_claim_nothing(service, client):
    write_bug(service)
    stage(service, "release", {"bug": "FF - - - - FF FF"})
    assert "2.2.0, 2.3.0, 2.4.0, 2.5.0 without evidence" in words(read(client, "/bugs/bug"))
    unrun, run = (words(read(client, f"/builds/release/{each}")) for each in ("2.5.0", "2.7.0"))
    assert ("has not been run" in unrun, "No change is confirmed" in unrun) == (True, False)
    assert "No change is confirmed" in run
