"""The views that a browser renders on a published site, held against the server's, tag by tag."""

import random
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from compilewatch_server.publishing.browser_templates import browser_templates
from compilewatch_server.web.rendering import environment
from tests.support.static_site import both_markups, visit

NIGHT = "3.0.0.dev202601"
GRID = {
    "q": ["generated 1", "LOWER", "#77", "https://github.com/pytorch/pytorch/issues/1003", "nasty.py", "<a"],
    "status": ["failing", "fixed", "flaky", "unknown", "never_reproduced"],
    "channel": ["release-cpu", "nightly-cpu", "nightly-cuda"],
    "device": ["cpu", "cuda"],
    "label": ["area: views", "<b>odd</b> label", "no such"],
    "kind": ["error", "wrong"],
    "layer": ["inductor"],
    "sort": ["changed", "title", "id", "signature"],
    "group": ["1"],
    "only": ["fallback", "unseen"],
    "page": ["2", "9"],
    "op": ["sin", "aten.sin_.default", "cos"],
    "upstream": ["1004", "Other/Repo#77"],
    "upstream_state": ["open"],
    "include_removed": ["true"],
    "devices_disagree": ["1"],
}
CHANGES = {
    "bug": ["nasty", "1001", "removed", "nobody", "#5"],
    "build": ["2.4", "torch==2.2.0", "2026-01-03", "2.6", "2.40", "old", "2025-01-01"],
    "channel": ["release-cpu", "nightly-cpu", "nowhere"],
    "type": ["regressed", "fixed", "slower"],
    "fallback": ["true", "false"],
    "state": ["final", "narrowing", "withdrawn"],
    "sort": ["found"],
    "order": ["oldest"],
    "include_withdrawn": ["1"],
    "page": ["2"],
}
TYPED = [
    "2.1",
    " v2.2.0+cpu ",
    "torch 2.3.*",
    "latest",
    "nightly",
    "20260102",
    "2.6",
    "2.77",
    "2026-02-30",
    "x",
]
COMPARE = [
    *({"base": "2.2", "head": typed} for typed in TYPED),
    *(
        {"base": "2026-01-01", "head": "2026-01-05", "show": each}
        for each in ("", "same", "different", "work")
    ),
    {"base": "2026-01-02", "head": "2026-01-05", "show": "work_moved"},
    {"base": "2026-01-05", "head": "2026-01-05", "head_channel": "nightly-cuda"},
    {"base": "2026-01-01", "head": "2026-01-03", "device": "cuda", "show": "one_sided"},
    {"base": "2.1", "head": "2.2", "base_channel": "nowhere"},
    {"base": "2.1"},
    {"show": "one_sided", "page": "2"},
]


def mixed(choices, count):
    """Every filter alone, and then so many seeded mixtures of two to four."""
    chance = random.Random(0)
    alone = [{name: value} for name, values in choices.items() for value in values]
    names = (chance.sample(sorted(choices), chance.randint(2, 4)) for _ in range(count))
    return alone + [{name: chance.choice(choices[name]) for name in each} for each in names]


ADDRESSES = {
    "grid": [f"/?{urlencode(query)}" for query in mixed(GRID, 20)]
    + ["/?channel=nightly-cpu&until=2026-01-02", f"/?channel=nightly-cpu&until={NIGHT}29"],
    "changes": [f"/changes?{urlencode(query)}" for query in mixed(CHANGES, 12)],
    "compare": [f"/compare?{urlencode(query)}" for query in COMPARE],
    "lists": [
        *(
            f"/builds/nightly-cpu/{NIGHT}03?{query}"
            for query in ("mark=fail", "mark=infra", "page=2", "mark=pass")
        ),
        "/builds/release-cpu/2.6.0?page=3",
        *(f"/triage?list={name}" for name in ("blockers", "closable", "closed_failing", "stale&page=2")),
        "/bugs/long?page=2",
        "/bugs/long?page=1",
    ],
}


@pytest.mark.parametrize("view", ADDRESSES)
def test_a_filtered_view_is_the_servers(rich, page, view):
    # Plotly takes most of a page's time, and no chart is compared here.
    page.route(
        "**/plotly.min.js",
        lambda route: route.fulfill(
            content_type="text/javascript", body="Plotly = { newPlot: () => new Promise(() => {}) }"
        ),
    )
    for address in ADDRESSES[view]:
        shown, served = both_markups(page, rich.url, rich.client, address)
        assert shown == served, address


def test_changes_with_one_cause_are_one_item_that_leads_to_them_all(rich, page):
    cause = next(each["cause"] for each in rich.client.get("/api/v1/changes?type=slower").json()["items"])
    visit(page, rich.url, "/changes?type=slower")
    expect(page.locator("tr.cause")).to_contain_text("5 slower")
    shown, served = both_markups(page, rich.url, rich.client, f"/changes?cause={cause}")
    assert shown == served and page.locator("tbody tr").count() == 5


def test_the_browser_knows_all_that_the_templates_use(rich, page):
    used = {"Filter": set(), "Test": set(), "node": set()}

    def note(part):
        if isinstance(part, dict):
            used["node"].add(part["type"])
            used.get(part["type"], set()).add(part.get("name"))
        for each in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
            note(each)

    note(list(browser_templates(environment)["trees"].values()))
    visit(page, rich.url, "/")
    known = page.evaluate(
        """async (root) => {
          const jinja = await import(`${root}/jinja.js`);
          const { renderer } = await import(`${root}/rendering.js`);
          const { filters, tests } = await renderer("/", {});
          return [filters, tests, { ...jinja.EXPRESSIONS, ...jinja.STATEMENTS }].map(Object.keys);
        }""",
        f"{rich.url}/static/site",
    )
    parts_of_others = {"Keyword", "Operand", "Pair", "Slice"}
    assert used["Filter"] - set(known[0]) == {"python"}  # No view shows a script.
    assert (used["Test"], used["node"] - parts_of_others) == (set(known[1]), set(known[2]))


def test_a_search_can_be_linked_to_and_back_returns_to_it(rich, page):
    visit(page, rich.url, "/")
    page.get_by_label("Search").fill("long history")
    page.get_by_label("Channel").select_option("nightly-cpu")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("table.grid a.title")).to_have_text(["A long history"])
    assert page.url.startswith(f"{rich.url}/?q=long+history&channel=nightly-cpu")
    expect(page.locator("#trend .main-svg").first).to_be_visible()
    page.get_by_role("link", name="A long history").last.click()
    expect(page.locator("#history .main-svg").first).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("long history")
    expect(page.locator("table.grid a.title")).to_have_count(1)
    page.locator("table.grid a.m").last.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Run of long on {NIGHT}31")


def test_a_chart_and_a_revision_lead_to_their_pages(rich, page):
    visit(page, rich.url, "/bugs/edited")
    page.locator("#history .point").last.click(force=True)
    expect(page).to_have_url(re.compile(rf"^{rich.url}/runs/\w+/$"))
    old = rich.client.get("/api/v1/bugs/edited").json()["revisions"][0]
    page.goto(f"{rich.url}/bugs/edited?revision={old}")
    expect(page.get_by_text("This is an earlier revision")).to_be_visible()


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("/?status=broken", "status must be one of"),
        ("/?channel=nowhere", "There is no channel nowhere"),
        ("/?torch=2.4", "This site cannot filter by torch"),
        ("/triage?list=<b>", "list must be one of"),
        ("/changes?page=0", "page must be a number from 1 up"),
    ],
)
def test_a_view_that_cannot_be_had_says_why_and_shows_no_other(rich, page, address, message):
    visit(page, rich.url, address)
    expect(page.locator("main")).to_contain_text(message)
    assert page.locator("table").count() == 0


def test_a_view_whose_data_does_not_arrive_shows_no_other(rich, page):
    page.route(re.compile(r"/data/grid"), lambda route: route.fulfill(status=404))
    visit(page, rich.url, "/?status=fixed")
    expect(page.locator("main")).to_have_text(re.compile("^This view could not be loaded.*answered 404"))


@pytest.mark.parametrize(("hours", "warnings"), [(47, []), (49, ["2 days"]), (24 * 40 + 1, ["40 days"])])
def test_a_site_warns_once_it_is_more_than_two_days_old(rich, page, hours, warnings):
    visit(page, rich.url, "/bugs/long")
    made = datetime.fromisoformat(page.locator("html").get_attribute("data-published"))
    expect(page.locator("footer")).to_contain_text(f"made on {made.astimezone(UTC):%Y-%m-%d %H:%M} UTC")
    page.clock.set_fixed_time(made + timedelta(hours=hours))
    for address in ("/bugs/long", "/?status=fixed"):
        visit(page, rich.url, address)
        assert re.findall(r"made (\d+ days) ago", page.locator("body").inner_text()) == warnings


@pytest.mark.parametrize("address", ["/?status=failing", "/bugs/nasty", "/api", "/compare?base=2.1&head=2.4"])
def test_a_phone_needs_no_sideways_scrolling_and_nothing_is_inaccessible(rich, browser, address):
    with browser.new_context(
        viewport={"width": 390, "height": 800}, has_touch=True, bypass_csp=True
    ) as phone:
        visit(page := phone.new_page(), rich.url, address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert [each["id"] for each in Axe().run(page).response["violations"]] == []
