"""Add, Candidates, "Is this known?" and subscriptions, used in Chromium on a phone."""

import pytest
from playwright.sync_api import expect

from compilewatch_common.settings.tables import AlertSettings
from compilewatch_server.db.models import CandidateRow
from tests.server.alerts.story import begin, deliver
from tests.support.factories import BUG, CODE, write_bug
from tests.support.receivers import WebhookReceiver


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 390, "height": 740})
    yield page
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()


def reload_without_posting(page):
    assert page.reload().request.method == "GET"


def expect_refusal(page, text):
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text(text)
    expect(alert).to_be_in_viewport()
    expect(alert).not_to_contain_text("`")


def test_back_from_a_match_shows_the_matches_again(phone, site, service):
    write_bug(service, title="Lowering fails")
    phone.goto(f"{site}/known")
    phone.get_by_label("Traceback").fill(BUG)
    press(phone, "Look it up")
    with phone.expect_navigation():
        phone.get_by_role("link", name="Lowering fails").click()
    phone.go_back()
    expect(phone.locator("#found")).to_contain_text("1 known bug fails like this")
    reload_without_posting(phone)
    expect(phone.get_by_label("Traceback")).to_have_value(BUG)


def test_a_link_to_the_open_form_empties_it(phone, site):
    phone.goto(f"{site}/subscribe")
    phone.get_by_label("Address or URL").fill("https://bot.example/hook")
    press(phone, "Subscribe")
    expect_refusal(phone, "choose a webhook or chat")
    with phone.expect_navigation():
        phone.get_by_role("link", name="Alerts").click()
    for _ in range(2):
        expect(phone.get_by_label("Address or URL")).to_have_value("")
        expect(phone.get_by_role("alert")).to_have_count(0)
        reload_without_posting(phone)


def test_a_preview_is_brought_into_view(phone, site, token):
    phone.goto(f"{site}/add")
    phone.get_by_label("Report, script").fill(CODE)
    phone.get_by_label("API token").fill(f"{token} ")
    press(phone, "Preview")
    expect(phone.get_by_role("status")).to_be_in_viewport(ratio=1)


def test_too_long_a_report_returns_to_the_form(phone, site, token):
    phone.goto(f"{site}/add")
    report = phone.get_by_label("Report, script")
    report.evaluate("field => { field.value = ('x'.repeat(999) + '\\n').repeat(1100) }")
    phone.get_by_label("API token").fill(token)
    press(phone, "Preview")
    expect_refusal(phone, "the limit is 500,000")
    assert len(report.input_value()) == 1_100_000


def test_a_decision_is_confirmed_and_undone(phone, site, service, token):
    with service.database.write() as session:
        session.add(
            CandidateRow(upstream="a/b#1", title="T", state="pending", bug_id="new", script=CODE, notes=[])
        )
    phone.goto(f"{site}/candidates")
    phone.get_by_label("API token").fill("wrong")
    press(phone, "Approve")
    expect_refusal(phone, "valid token")
    phone.get_by_label("API token").fill(token)
    press(phone, "Approve")
    expect(phone.get_by_role("status")).to_contain_text("is in the catalog as new")
    press(phone, "Undo")
    assert list(service.settings.own_catalog.iterdir()) == []
    press(phone, "Reject")
    reload_without_posting(phone)
    phone.get_by_role("link", name="Rejected 1").click()
    expect(phone.get_by_role("button", name="Undo")).to_be_visible()


def test_a_subscription_is_refused_made_and_tested(phone, site, service, token):
    begin(service, upstream="pytorch/pytorch#7")
    with WebhookReceiver() as hook:
        service.settings.alerts = AlertSettings(**hook.settings)
        phone.goto(f"{site}/subscribe")
        expect(phone.locator("datalist option")).to_have_attribute("value", "bug")
        phone.locator("[name=bug]").fill("issue 7")
        phone.get_by_label("Address or URL").fill(hook.url)
        phone.get_by_label("Send by").select_option("webhook")
        press(phone, "Subscribe")
        expect_refusal(phone, "valid token")
        phone.get_by_label("API token").fill(token)
        press(phone, "Subscribe")
        expect(phone.get_by_role("status")).to_have_text("You are subscribed.")
        reload_without_posting(phone)
        expect(phone.locator(".banner")).to_have_count(0)

        hook.answers = [(500, {})]
        for outcome in ("A test is tried only once", "arrived"):
            press(phone, "Send a test")
            expect(phone.get_by_role("status")).to_contain_text("is being sent")
            deliver(service)
            expect(phone.get_by_role("status")).to_contain_text(outcome)
        backgrounds = "rows => rows.map(row => getComputedStyle(row).backgroundColor)"
        assert len(set(phone.locator(".deliveries li").evaluate_all(backgrounds))) == 2
        for _ in range(9):
            press(phone, "Send a test")
        expect_refusal(phone, "Nothing was done: too many tests")
        reload_without_posting(phone)
        expect(phone.get_by_role("alert")).to_have_count(0)
