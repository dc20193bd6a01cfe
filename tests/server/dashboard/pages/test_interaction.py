"""In Chromium: refused forms, suggestions, fingers, keys, and pages that stay open."""

from itertools import pairwise

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from compilewatch_server.db.models import BisectionRow
from compilewatch_server.results import requested
from tests.support.factories import report_worker, write_bug
from tests.support.scenes import stage, versions

PHONE = {"width": 390, "height": 740}


def test_a_refused_bisection_returns_to_its_form_in_view_and_reloads(page, site, service, token):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "FF - PPP"})
    page.set_viewport_size(PHONE)
    page.goto(f"{site}/bugs/bug")
    form, posts = page.locator("#bisect"), []
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    form.get_by_text("Ask for a bisection").click()
    form.get_by_label("Good version").fill("torch==2.1")
    expect(page.locator("#versions option")).to_have_attribute("value", "2.1.0")
    form.get_by_label("Bad version").fill("soon")
    for typed, refusal in (("wrong", "compilewatch token create NAME"), (token, "'soon' is not a version")):
        form.get_by_label("API token").fill(typed)
        form.get_by_role("button", name="Bisect").click()
        expect(form.get_by_role("alert")).to_contain_text(refusal)
        expect(form.get_by_role("alert")).to_be_in_viewport(ratio=1)
        expect(form.get_by_role("alert")).not_to_contain_text("`")
        expect(form.get_by_label("API token")).to_have_value(typed)
    page.reload()
    expect(form.get_by_label("Bad version")).to_have_value("soon")
    assert (len(posts), token in page.evaluate("JSON.stringify(history.state)")) == (2, False)
    form.get_by_label("Bad version").fill("latest")
    form.get_by_label("API token").fill(token)
    form.get_by_role("button", name="Bisect").click()
    expect(page.locator("h1")).to_contain_text("Bisection")
    page.go_back()
    expect(form.get_by_label("Good version")).to_have_value("torch==2.1")


@pytest.mark.database("sqlite")
def test_a_form_that_is_too_large_comes_back_with_what_was_typed(client, service, token):
    write_bug(service)
    service.settings.api.max_body = 1000
    typed = {"good": "2.1", "bad": "2.2", "token": token}
    for more, status, message in (
        ({"x": "y" * 2000}, 413, "up to 1,000 bytes"),
        ({"bad": "9" * 101}, 422, "is 100"),
    ):
        refused = client.post("/bugs/bug", data=typed | more)
        assert (refused.status_code, message in refused.text, 'value="2.1"' in refused.text) == (
            status,
            True,
            True,
        )
    assert client.post("/bugs/bug", data=typed | {"x": "y" * 9000}).status_code == 413


def test_cancel_goes_when_the_bisection_ends(page, site, service):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "- -"})
    with service.database.write() as session:
        number = requested.request(session, "bug", "2.1", "2.2").id
    page.goto(f"{site}/bisections/{number}")
    expect(page.get_by_text("Cancel this bisection")).to_be_visible()
    with service.database.write() as session:
        session.execute(update(BisectionRow).values(stage="done"))
    expect(page.get_by_text("Cancel this bisection")).to_be_hidden()


def test_an_open_page_says_when_the_server_has_stopped_answering(page, site, service):
    with service.database.write() as session:
        report_worker(session, "one", ["cpu"], "")
    page.clock.install()
    page.goto(f"{site}/operations")
    heard = page.locator("#workers time")
    page.route("**/operations", lambda route: route.abort("connectionrefused"))
    page.clock.fast_forward(11_000)
    expect(page.get_by_role("alert")).to_contain_text("The server has not answered since")
    expect(heard).to_contain_text("UTC")
    page.unroute("**/operations")
    page.clock.fast_forward(11_000)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_every_tap_on_a_chart_opens_its_own_run_once(browser, site, service):
    write_bug(service)
    runs = stage(service, "nightly-cpu", {"bug": "F " * 30})
    with browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as context:
        context.set_default_timeout(180_000)  # It only stops a hang.
        page, opened = context.new_page(), []
        # An answer without content leaves the page as it is, ready for the next tap.
        page.route("**/runs/*", lambda route: (opened.append(route.request.url), route.fulfill(status=204)))
        page.goto(f"{site}/bugs/bug")
        older, tapped = page.get_by_role("button", name="Older"), set()
        while True:
            older.scroll_into_view_if_needed()
            area = page.locator(".nsewdrag").bounding_box()
            boxes = page.locator(".chart .point").evaluate_all(
                "all => all.map(point => [point.__data__.i, point.getBoundingClientRect()])"
            )
            shown = [(i, box) for i, box in boxes if area["x"] < box["x"] + 2 < area["x"] + area["width"] - 4]
            assert all(one["right"] <= other["left"] for (_, one), (_, other) in pairwise(shown))
            for index, box in shown:
                with page.expect_response("**/runs/*"):
                    page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
                assert opened == [f"{site}/runs/{runs[index].id}"]
                opened.clear()
                tapped.add(index)
            if older.is_disabled():
                break
            older.tap()
        assert tapped == set(range(30))


def test_arrow_keys_stay_on_the_marks_that_show(page, site, service):
    write_bug(service, title="First")
    stage(service, "nightly-cpu", {"bug": "F " * 28})
    page.set_viewport_size(PHONE)
    page.goto(site)
    page.locator("#bugs").get_by_role("link", name="First").focus()
    page.keyboard.press("ArrowRight")
    expect(page.locator("td .strip a:focus")).to_be_in_viewport(ratio=0.99)
    for _ in range(27):
        page.keyboard.press("ArrowRight")
    expect(page.get_by_role("link", name=f"{versions('nightly', 28)[-1]}: fail")).to_be_focused()
