"""The pages in Chromium, over stored results."""

from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from sqlalchemy import select, update

from compilewatch_common.outcomes import Environment, Timings
from compilewatch_common.settings.tables import SmtpSettings
from compilewatch_server.analysis.findings import Commit, Finding, PackageChange
from compilewatch_server.db.models import BisectionRow, BuildRow, CandidateRow, QueueRow, StrikeRow, now
from compilewatch_server.db.models.alerts import DeliveryRow, SubscriberRow
from compilewatch_server.results.changes import record_finding
from tests.support.factories import BUG, CODE, report_worker, store_history, write_bug
from tests.support.scenes import stage

MARKUP = "<img src=x onerror=alert(1)></script>'\"<a href='/x'>link</a> %{x}"
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}


def first_point(page, trace=0):
    point = page.locator(".chart .trace").nth(trace).locator(".point").first
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def serious_findings(page):
    # The markup in `.chart` is Plotly's, and a table beside it has the same data.
    found = Axe().run(page, {"exclude": [".chart > div"]}, {"resultTypes": ["violations"]})
    return [
        (each["id"], each["nodes"][0]["html"])
        for each in found.response["violations"]
        if each["impact"] in ("serious", "critical")
    ]


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_from_the_front_page_through_a_chart_to_a_log_and_an_alert(page, site, service, size):
    service.settings.alerts.smtp = SmtpSettings(host="127.0.0.1", sender="watch@example.org")
    write_bug(service, title="Lowering fails", labels=["hot"])
    write_bug(service, "other", title="Something else")
    stage(service, "release-cpu", {"bug": "FF PPP", "other": "F F"}, log="the traceback")
    page.set_viewport_size(size)
    page.goto(site)
    expect(page.locator(".news li")).to_have_text(["fixed Lowering fails bisecting"])
    expect(page.locator("#trend .legendtext").first).to_have_text("failing")
    page.get_by_label("Label").select_option("hot")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#bugs tbody tr")).to_have_count(1)
    page.locator("#bugs").get_by_role("link", name="Lowering fails").click()
    expect(page.locator("#answer .sentence")).to_have_text("Fails on 2.1.0; fixed in 2.2.0.")
    expect(page.locator(".chart .annotation-text")).to_have_text("fixed in 2.2.0")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy the specifier").click()
    expect(page.get_by_role("button", name="Copy the specifier")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == ">=2.1.0,<2.2.0"
    page.mouse.click(*first_point(page, trace=1))
    expect(page.locator("h1")).to_have_text("Run of bug on 2.1.0")
    expect(page.locator("#log")).to_have_text("the traceback")
    page.get_by_role("link", name="Lowering fails").click()
    page.get_by_label("Address or URL").fill("reader@example.org")
    page.get_by_role("button", name="Subscribe").click()
    expect(page.locator("h1")).to_have_text("Check your mail")
    assert serious_findings(page) == []


@pytest.fixture
def every_page(service):
    """Their paths, with strangers' markup in every text that they show."""
    text = {"title": MARKUP, "labels": [MARKUP], "workaround": MARKUP, "code": f"# {MARKUP}\n{CODE}"}
    write_bug(service, **text, upstream="a/b#1", upstream_state="open", reported_version=MARKUP)
    write_bug(service, "odd", title=MARKUP)
    said = {"reason": MARKUP, "log": MARKUP, "timings": Timings(compile=2, call_ratio=0.5, kernels=2)}
    said["environment"] = Environment(compiler=MARKUP, packages={MARKUP: MARKUP})
    runs = stage(service, "release-cpu", {"bug": "F S I - FF PPP", "odd": "EE OO FPPFP P P F"}, **said)
    stage(service, "nightly-cpu", {"bug": "P600 P620", "odd": "PP OO"}, **said)
    commit = Commit(sha="a" * 40, title=MARKUP, url="https://github.com/a/b/commit/a", suspect=True)
    packages = [PackageChange(name=MARKUP, before=None, after=MARKUP)]
    finding = Finding(conclusion="native", before="2.5.0", after="2.6.0", commits=[commit], packages=packages)
    with service.database.write() as session:
        bisection = session.scalars(select(BisectionRow).filter_by(bug_id="bug")).one()
        record_finding(session, bisection, finding, "done")
        session.execute(update(BuildRow).values(published_at=now() - timedelta(days=9)))
        report_worker(session, MARKUP, ["cpu"], MARKUP, MARKUP)
        reader = SubscriberRow(transport="email", target="reader@example.org")
        for state in ("pending", "failed"):
            texts = {"subject": MARKUP, "body": MARKUP, "error": MARKUP}
            session.add(DeliveryRow(subscriber=reader, type="digest", state=state, **texts))
        session.add(StrikeRow(build_id=1, losses=99, lost_at=now()))
        session.add(
            QueueRow(
                position=0, channel="release-cpu", version="2.4.0", commit="", urgency="backfill", runs=2
            )
        )
        session.add(
            CandidateRow(upstream="a/b#2", title=MARKUP, state="pending", script=CODE, notes=[MARKUP])
        )
        return [
            *("/?group=1", "/bugs/bug?page=1", f"/runs/{runs[0].id}", "/builds/release-cpu/2.6", "/changes"),
            *("/compare?base=2.1&head=2.6", f"/bisections/{bisection.id}", "/triage", f"/known?text={BUG}"),
            "/compare?base=3.0.0.dev20260101&head=3.0.0.dev20260102&show=work",
            *("/operations", "/candidates", "/add", "/bugs/absent"),
        ]


def test_every_page_is_accessible_and_keeps_strangers_text_as_text(page, site, every_page):
    for number, path in enumerate(every_page):
        page.goto(site + path)
        expect(page.locator(".chart:not(:has(svg))")).to_have_count(0)
        assert page.locator("img[src=x], a[href='/x']").count() == 0, path
        assert MARKUP in page.locator("main").text_content() or path in ("/add", "/bugs/absent"), path
        # Each page is checked in both themes and at both widths, and the pairing alternates.
        for size, theme in zip((DESKTOP, PHONE), ("light", "dark")[:: 1 if number % 2 else -1], strict=True):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=theme)
            assert serious_findings(page) == [], (path, theme, size)
            page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.database("sqlite")
@pytest.mark.usefixtures("every_page")
def test_whatever_is_stuck_is_shown_without_an_address(client):
    page = client.get("/operations").text
    assert all(text in page for text in ("given up", "Every bug", "backfill", "refuses work"))
    assert "reader@example.org" not in page
    assert "nightly-cpu has had no new build for 9 days" in client.get("/").text


def test_strangers_text_stays_text_in_a_chart(page, site, service):
    write_bug(service, reported_error=None)
    page.clock.install()
    page.goto(f"{site}/bugs/bug")
    store_history(service, {"2.5.0": "F"}, signature=MARKUP)
    page.clock.fast_forward(11_000)  # The first chart comes by itself.
    expect(page.locator(".chart .point")).to_have_count(1)
    box = page.locator(".chart .point").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".hovertext")).to_contain_text("href='/x'>link</a> %{x}")
    assert page.locator("img[src=x], .chart a").count() == 0


def test_the_grid_works_by_keyboard_and_updates_under_it(page, site, service):
    write_bug(service, "a", title="First")
    write_bug(service, "b", title="Second")
    stage(service, "release-cpu", {"a": "F F -", "b": "P S -"})
    page.clock.install()
    page.goto(f"{site}/?sort=id")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.locator("#bugs").get_by_role("link", name="First").focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="2.2.0: skip")).to_be_focused()
    stage(service, "release-cpu", {"a": "- - F"})
    page.clock.fast_forward(11_000)
    expect(page.get_by_role("link", name="2.3.0: fail")).to_be_visible()
    expect(page.get_by_role("link", name="2.2.0: skip")).to_be_focused()


def test_a_bisection_is_asked_for_and_cancelled(page, site, service, token):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "- - - -"})
    page.goto(f"{site}/bugs/bug")
    form = page.locator("#bisect")
    form.get_by_text("Ask for a bisection").click()
    form.get_by_label("Good version").fill("v2.4")
    form.get_by_label("Bad version").fill("torch 2.9")
    for typed, refusal in (("wrong", "valid token"), (token, "offers both torch 2.4 and torch 2.9")):
        form.get_by_label("API token").fill(typed)
        form.get_by_role("button", name="Bisect").click()
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    form.get_by_label("Bad version").fill("2.1")
    form.get_by_role("button", name="Bisect").click()
    expect(page.locator(".sentence")).to_have_text("Narrowing: it lies between 2.1.0 and 2.4.0.")
    page.get_by_text("Cancel this bisection").click()
    page.get_by_label("API token").fill(token)
    page.get_by_role("button", name="Cancel it").click()
    expect(page.locator(".sentence")).to_have_text("Cancelled.")


def test_the_form_previews_and_keeps_what_was_typed(page, site, token):
    page.goto(f"{site}/add")
    page.get_by_label("Report, script").fill(CODE)
    page.get_by_label("API token").fill("wrong")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("valid token")
    expect(page.get_by_label("Report, script")).to_have_value(CODE)
    page.get_by_label("API token").fill(token)
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text("torch.compile(torch.sin)")
    page.get_by_role("button", name="Add to the catalog").click()
    expect(page.locator("#history")).to_contain_text("No results yet")


def test_a_candidate_is_approved_from_its_page(page, site, service, token):
    with service.database.write() as session:
        session.add(
            CandidateRow(upstream="a/b#1", title="T", state="pending", bug_id="new", script=CODE, notes=[])
        )
    page.goto(f"{site}/candidates")
    page.get_by_label("API token").fill(token)
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert (service.settings.own_catalog / "new.py").read_text() == CODE
