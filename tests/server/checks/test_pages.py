"""The pages of checks, used in Chromium on a phone."""

from playwright.sync_api import expect

from tests.server.checks.test_checks import Worker
from tests.server.dashboard.pages.test_browser import MARKUP, serious_findings
from tests.server.dashboard.pages.test_forms_in_browser import expect_refusal, press, reload_without_posting
from tests.support.factories import CODE, FINDINGS
from tests.support.patches import SMALL

PHONE = {"width": 390, "height": 740}


def ask(page, token, torch="2.5", **fields):
    for name, text in (fields | {"torch": torch, "token": token}).items():
        page.locator(f"[name={name}]").fill(text)
    press(page, "Check")


def test_a_pasted_script_is_refused_mended_judged_and_added(page, site, service, token):
    worker = Worker(service, script=[FINDINGS["F"] | {"reason": MARKUP}])
    page.set_viewport_size(PHONE)
    page.goto(f"{site}/checks")
    ask(page, token, "1.2", script=f"{CODE}# {MARKUP}\n")
    expect_refusal(page, "No check was started: no cpu channel of this server offers torch 1.2")
    reload_without_posting(page)
    expect(page.locator("[name=script]")).to_have_value(f"{CODE}# {MARKUP}\n")
    ask(page, token)
    expect(page.locator("#result")).to_contain_text("Queued")
    page.get_by_label("API token").last.fill("wrong")
    worker.work()
    expect(page.locator("#result .verdicts")).to_contain_text(MARKUP)
    assert (serious_findings(page), page.evaluate("document.documentElement.scrollWidth <= innerWidth")) == (
        [],
        True,
    )
    press(page, "Add it as a bug")
    expect_refusal(page, "Nothing was added")
    addresses = []
    for _ in range(2):
        page.get_by_label("API token").last.fill(token)
        press(page, "Add it as a bug")
        addresses.append(page.url)
        page.go_back()
    assert (len(set(addresses)), "/bugs/" in addresses[0]) == (1, True)


def test_each_number_of_a_patch_equals_its_list(page, site, service, token):
    worker = Worker(service, mended="FP", hurt="PF", same="PP", other="PP", left="FP")
    page.goto(f"{site}/checks")
    ask(page, token, patch=SMALL, bugs="mended, hurt same;other")
    worker.work()
    expect(page.locator("#result h2")).to_have_text("The patch fixes 1, breaks 1, 2 unchanged")
    expect(page.locator("#result h3, #result > details > summary")).to_have_text(
        ["Broken: 1", "Fixed: 1", "Unchanged: 2"]
    )
    expect(page.locator("#result .verdicts a")).to_have_text(["hurt", "mended", "other", "same"])
    assert serious_findings(page) == []
