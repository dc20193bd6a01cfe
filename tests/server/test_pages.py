"""The pages in Chromium, over stored results."""

import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect

from compilewatch_common.jobs import Environment, Timings
from compilewatch_server.models import CandidateRow
from compilewatch_server.web.app import create_app
from tests.support.factories import CODE, store, store_history, write_bug

MARKUP = "<img src=x onerror=alert(1)></script>'\"<a href='/x'>link</a>"


@pytest.fixture
def site(service):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(service), log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def first_point(page):
    point = page.locator(".chart .point").first.bounding_box()
    return point["x"] + point["width"] / 2, point["y"] + point["height"] / 2


def test_from_the_list_through_a_chart_to_a_log(page, site, service):
    write_bug(service, title="Lowering fails")
    write_bug(service, "other", title="Something else")
    store_history(service, {"2.5.0": "FF", "2.6.0": "EEE"}, log="the traceback")
    page.goto(site)
    page.get_by_role("link", name="fixed 1").click()
    expect(page.locator("#bugs tbody tr")).to_contain_text(
        ["fixed in 2.6.0 falls back to eager"], use_inner_text=False
    )
    page.get_by_role("link", name="Lowering fails").click()
    expect(page.locator(".chart .annotation-text")).to_have_text("fixed in 2.6.0")
    page.mouse.click(*first_point(page))
    expect(page.locator("#log")).to_have_text("the traceback")


def test_timings_from_unlike_hardware_are_not_joined(page, site, service):
    write_bug(service)
    store_history(service, {"2.5.0": "", "2.6.0": ""})
    for build, cpu in (("2.5.0", "slow"), ("2.6.0", "fast")):
        store(service, build, "P", timings=Timings(compile=2), environment=Environment(cpu=cpu))
    page.goto(f"{site}/bugs/bug")
    expect(page.locator(".legendtext")).to_have_text(["compile, machine 1", "compile, machine 2"])


def test_strangers_text_stays_text(page, site, service):
    write_bug(service, title=MARKUP, labels=[MARKUP], workaround=MARKUP, code=f"# {MARKUP}\n")
    store_history(service, {"2.5.0": "F"}, signature=MARKUP, reason=MARKUP, log=MARKUP)
    page.goto(f"{site}/bugs/bug")
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.mouse.move(*first_point(page))
    expect(page.locator(".hovertext")).to_contain_text("<a href='/x'>link</a>")
    assert page.locator("main img, a[href='/x']").count() == 0
    page.mouse.click(*first_point(page))
    expect(page.locator("#log")).to_have_text(MARKUP)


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
