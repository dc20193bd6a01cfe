"""Pages that stay open, or are used twice, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from compilewatch_common.settings.tables import AlertSettings
from tests.server.alerts.story import deliver
from tests.support.factories import CODE, list_builds, write_bug
from tests.support.receivers import WebhookReceiver
from tests.support.scenes import stage


@pytest.fixture
def managing(page, site, service, client, bearer):
    """Opens the page of a subscription that has had a test message. The page's clock is the test's."""
    write_bug(service, title="Lowering fails")
    with WebhookReceiver() as hook:
        service.settings.alerts = AlertSettings(**hook.settings)
        link = hook.subscribe(client, bearer, bug="bug")["manage_url"]
        client.post("/api/v1/subscriptions/1/test", headers=bearer)
        deliver(service)
    page.clock.install()
    page.goto(f"{site}/subscriptions/{link.rpartition('/')[2]}")
    return page


def test_the_manage_page_names_its_bug_and_keeps_its_times_while_the_server_is_away(managing):
    expect(managing.get_by_role("link", name="Lowering fails")).to_be_visible()
    managing.route("**/subscriptions/*", lambda route: route.abort("connectionrefused"))
    managing.clock.fast_forward(11_000)
    expect(managing.get_by_role("alert")).to_contain_text("has not answered")
    expect(managing.locator(".deliveries")).to_contain_text(re.compile(r"\d\d:\d\d UTC"))


def test_the_manage_page_says_that_its_subscription_has_ended_elsewhere(managing, client, bearer):
    client.delete("/api/v1/subscriptions/1", headers=bearer)
    managing.clock.fast_forward(11_000)
    expect(managing.get_by_role("alert")).to_contain_text("have ended")


def test_a_second_click_on_unsubscribe_is_answered_as_the_first(managing, client):
    client.post(managing.locator("form[action$=remove]").get_attribute("action"))
    managing.get_by_role("button", name="Unsubscribe").click()
    expect(managing.get_by_role("heading", level=1)).to_have_text("Unsubscribed")


def test_a_check_ages_and_is_cancelled_from_its_page_or_its_list(page, site, service, client, token, bearer):
    service.settings.channel = [list_builds(service, ["2.5.0"])]
    asked = [
        client.post("/api/v1/checks", json={"script": CODE, "torch": "2.5"}, headers=bearer) for _ in "ab"
    ]
    page.clock.install()
    page.goto(f"{site}/checks/{asked[0].json()['id']}")
    page.get_by_text("Cancel this check").click()
    page.locator("#cancel").get_by_label("API token").fill(token)
    page.get_by_role("button", name="Cancel it").click()
    expect(page.get_by_role("status")).to_have_text("This check was cancelled.")
    page.clock.fast_forward("03:05:00")
    expect(page.locator(".byline")).to_contain_text("asked for 3 hours ago")

    page.goto(f"{site}/operations")
    page.get_by_role("link", name="open or cancel them").click()
    page.get_by_label("API token").fill(token)
    page.get_by_role("button", name="List them").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("main")).to_contain_text("None is unfinished.")


@pytest.mark.parametrize("width", [390, 1280])
def test_a_charts_axis_labels_only_builds_that_have_a_point(page, site, service, width):
    write_bug(service)
    stage(service, "release", {"bug": "FF - - FF - - - FF - - - - PPP - -"})
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{site}/bugs/bug")
    expect(page.locator(".xtick").last).to_have_text("2.13.0")
    assert set(page.locator(".xtick").all_text_contents()) <= {"2.1.0", "2.4.0", "2.8.0", "2.13.0"}
