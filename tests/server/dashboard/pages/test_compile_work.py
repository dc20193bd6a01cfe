"""Compile work and the other timings: in a bug's chart, on a run's page, and over the whole catalog."""

import json

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from compilewatch_common.outcomes import Environment, Timings
from compilewatch_common.settings.suites import SuiteSettings
from compilewatch_server.db.models import BugRow
from tests.support.factories import counted, list_builds, store, write_bug
from tests.support.pages import read, texts, words
from tests.support.scenes import stage, versions
from tests.support.suites import list_tests, write_project

CLOCK = Timings(compile=7.77, eager=1e-5, compiled=2e-5)
FIGURES = {"kernels": 2, "code_bytes": 5200, "call_ratio": 0.5, "call_ratio_spread": 0.04}


def catalog(service, histories, **fields):
    for bug in histories:
        write_bug(service, bug, title=f"Title of {bug}", reported_error=None)
    return stage(service, "release-cpu", histories, **fields)


def lines(client, name, bug="bug"):
    figure = json.loads(read(client, f"/bugs/{bug}").select_one(".chart script").text)
    return [trace["y"] for trace in figure["data"] if trace["name"] == name]


def work_of(client, version):
    return client.get(f"/api/v1/builds/release-cpu/{version}").json()["compile_work"]


def test_a_line_joins_only_counts_that_can_be_compared(client, service):
    write_bug(service)
    list_builds(service, builds := versions("release", 8))
    newer = {"environment": Environment(compiler="g++ 12", python="3.13.1")}
    for build, letter, fields in (
        (builds[0], "P", {"timings": CLOCK}),
        (builds[1], "P", {"timings": counted(600)}),
        (builds[3], "P", {"timings": counted(601)}),
        (builds[4], "P", {"timings": counted(900), "fresh": True}),
        (builds[5], "F", {"timings": counted(10)}),
        (builds[6], "P", {"timings": counted(700)} | newer),
        (builds[7], "P", {"timings": counted(701)} | newer),
    ):
        store(service, build, letter, **fields)
    assert lines(client, "compile work") == [
        [None, 1_000_000, None, 1_001_000, None, None, None, None],
        [None, None, None, None, 1_300_000, None, None, None],
        [None, None, None, None, None, None, 1_100_000, 1_101_000],
    ]
    assert lines(client, "Inductor")[0][:4] == [None, 0, None, 0.0017]
    assert lines(client, "compile time") == []
    page = read(client, "/bugs/bug")
    assert texts(page, ".shares > span") == ["■ Dynamo 36%", "● Inductor 64%"]
    assert texts(page, "#history td.number") == [
        "1.101 M",
        "1.100 M",
        "",
        "1.300 M",
        "1.001 M",
        "1.000 M",
        "",
    ]


def test_a_line_ends_where_the_verdict_changes(client, service):
    catalog(service, {"bug": "F600 F600 F600"}, kind="wrong", graphs=1)
    stage(service, "release-cpu", {"bug": "- - - P650"})
    stage(service, "release-cpu", {"bug": "- - - - F600"}, kind="wrong", graphs=1)
    assert [[each is not None for each in line] for line in lines(client, "compile work")] == [
        [True, True, True, False, False],
        [False, False, False, True, False],
        [False, False, False, False, True],
    ]


def test_times_are_joined_only_on_one_machine_and_come_from_the_repeat_that_has_them(client, service):
    write_bug(service)
    list_builds(service, builds := versions("release", 3))
    for build, cpu, seconds in zip(builds, ("slow", "fast", "fast"), (4, 2, None), strict=True):
        timings = counted() | FIGURES | {"compile": seconds}
        store(service, build, "P", timings=timings, environment=Environment(cpu=cpu))
    store(service, builds[2], "P", timings=counted(601) | {"compile": 3}, environment=Environment(cpu="fast"))
    assert lines(client, "compile work") == [[1_000_000] * 3]
    assert lines(client, "kernels") == [[2, 2, 2]]
    assert lines(client, "compile time") == [[4, None, None], [None, 2, 3]]
    assert lines(client, "run time") == [[0.5, None, None], [None, 0.5, 0.5]]


def test_clock_times_are_on_no_page(client, service):
    run, *_ = catalog(service, {"bug": "P P"}, timings=CLOCK)
    for path in ("/", "/bugs/bug", f"/runs/{run.id}", "/builds/release-cpu/2.2.0", "/compare?show=same"):
        page = client.get(path).text
        assert not any(text in page for text in ("7.77", "7.8", "µs", "Compile work", "compile work")), path
    assert client.get("/api/v1/front").json()["compile_work"] is None


def test_a_run_shows_its_figures(client, service):
    [run] = catalog(service, {"bug": "P600"}, timings=FIGURES | {"compile": 1.5})
    shown = words(read(client, f"/runs/{run.id}").select_one("main"))
    for figure in (
        "1,000,000 calls 400,000 Dynamo 600,000 Inductor",
        "2, in 5.2 kB of code",
        "1.50 s of CPU time",
        "0.5\N{MULTIPLICATION SIGN} eager, spread 0.04",
    ):
        assert figure in shown


def test_the_catalogs_figure_equals_the_list_behind_it(client, service):
    movers = {f"up{n}": f"P600 P{640 + 10 * n}" for n in range(5)}
    others = {"down": "P600 P535", "still": "P600 P601", "slight": "P600 P615", "new": "- P600"}
    catalog(service, movers | others | {"broken": "P600 F900", "eager": "P600 E100", "old": "P P700"})
    work = work_of(client, "2.2.0")
    assert work == client.get("/api/v1/front").json()["compile_work"]
    assert (work["base"], work["bugs"], work["moved"]) == ("2.1.0", 8, 7)
    assert work["ratio"] == pytest.approx(
        (1.04 * 1.05 * 1.06 * 1.07 * 1.08 * 0.935 * 1.001 * 1.015) ** (1 / 8)
    )
    assert [each["bug"] for each in work["most_moved"]] == ["up4", "up3", "down", "up2", "up1"]
    for path in ("/", "/builds/release-cpu/2.2.0", "/compare"):
        page = read(client, path)
        assert texts(page, ".work > b") == ["+3.0%"]
        assert texts(page, ".movers li")[2] == "\N{MINUS SIGN}6.5% Title of down most in Inductor"
        _, everything, moved = page.select(".work a")
        assert (words(everything), words(moved)) == ("8 bugs", "7 moved by 1% or more")
        listed = texts(read(client, everything["href"]), "#results a.title")
        assert (len(listed), listed[:5]) == (8, texts(page, ".movers a"))
        assert texts(read(client, moved["href"]), "#results a.title") == listed[:7]
    assert texts(read(client, moved["href"]), "td.number")[0] == "1.000 M → 1.080 M +8.0%"
    assert work_of(client, "2.1.0") is None


def test_a_bug_whose_verdict_changed_is_left_out(client, service):
    catalog(service, {"fixed": "F600 -", "same": "F600 F600"}, kind="wrong", graphs=1)
    stage(service, "release-cpu", {"fixed": "- P900"})
    assert work_of(client, "2.2.0") == {"base": "2.1.0", "bugs": 1, "ratio": 1, "moved": 0, "most_moved": []}
    assert texts(read(client, "/"), ".work")[0].startswith("0.0% against 2.1.0, over 1 bug that")


def test_builds_that_ran_few_bugs_or_compiled_nothing_are_passed_over(client, service):
    histories = {f"bug{n}": "P600 O - - - - - P650" for n in range(4)}
    catalog(service, histories | {"bisected": "P600 O P600 P600 P600 P600 P600 P650"})
    work = work_of(client, "2.8.0")
    assert (work["base"], work["bugs"], work["ratio"]) == ("2.1.0", 5, pytest.approx(1.05))
    assert (work_of(client, "2.7.0")["base"], work_of(client, "2.7.0")["bugs"]) == ("2.6.0", 1)


def test_a_suites_tests_do_not_count_and_a_private_one_has_no_lines(client, service, bearer, tmp_path):
    service.settings.suite = [SuiteSettings(name="tiny", project=str(write_project(tmp_path / "tiny")))]
    list_builds(service, versions("release", 2))
    list_tests(service, "2.1.0", tests=["tests/test_layers.py::test_a"])
    with service.database.read() as session:
        test = session.scalars(select(BugRow.id)).one()
    write_bug(service)
    stage(service, "release", {test: "P600 P900", "bug": "P600 P600"})
    work = client.get("/api/v1/front", headers=bearer).json()["compile_work"]
    assert (work["bugs"], work["ratio"]) == (1, 1)
    assert lines(client, "compile work", test) == []
    assert "1300000" in client.get(f"/bugs/{test}", headers=bearer).text


def test_changes_in_work_are_worded_in_the_news_and_on_the_bugs_page(client, service):
    catalog(service, {f"up{n}": f"PPP600 PPP{640 + 10 * n}" for n in range(3)} | {"down": "PPP600 PPP560"})
    for path in ("/", "/builds/release-cpu/2.2.0"):
        shared, own = texts(read(client, path), ".news:not(.movers) > li")
        assert shared.startswith("3 bugs One cause: compile work rose by 5.0% on average, most in Inductor")
        assert own.startswith("faster \N{MINUS SIGN}4.0% Title of down compile work fell, most in Inductor")
    assert "compile work rose by 5.0% on average" in words(read(client, "/changes").select_one("tr.cause"))
    assert "3 bugs compile slower in 2.2.0, with 5% more compile work" in client.get("/feed.atom").text
    [change] = texts(read(client, "/bugs/up0"), "#changes li")
    assert change.startswith("slower +4.0% 2.1.0 → 2.2.0 release-cpu · compile work rose, most in Inductor")


@pytest.mark.parametrize("width", [1400, 390])
def test_a_small_step_stands_out_and_the_views_take_turns(page, site, service, width):
    def heights(plot):
        points = page.locator(f".chart .subplot.{plot} .point")
        return points.evaluate_all("all => all.map(point => point.getBoundingClientRect().y)")

    catalog(service, {"bug": "P600 - P601 P631"}, timings=FIGURES)
    page.set_viewport_size({"width": width, "height": 900})
    page.clock.install()
    page.goto(f"{site}/bugs/bug")
    expect(page.locator(".chart .xy2 .js-line")).to_have_count(1)
    first, second, third = heights("xy2")
    assert abs(first - second) < 3
    assert second - third > 30
    assert page.locator(".chart").bounding_box()["height"] < 400
    expect(page.locator(".views button")).to_have_text(["By layer", "Kernels", "Code size", "Run time"])
    expect(page.locator(".chart .xy3 .js-line")).to_have_count(2)
    page.get_by_role("button", name="Run time").click()
    expect(page.locator(".chart .xy3 .errorbar path")).to_have_count(3)
    stage(service, "release-cpu", {"bug": "- - - - P631"}, timings=FIGURES)
    page.clock.fast_forward(11_000)
    expect(page.locator(".chart .xy3 .errorbar path")).to_have_count(4)
    expect(page.get_by_role("button", pressed=True)).to_have_text("Run time")
    expect(page.locator(".chart .y3title")).to_have_text("compiled / eager")


def test_zooming_fits_the_axis_to_the_builds_in_sight(page, site, service):
    catalog(service, {"bug": "P9000 P600 P600 P630"})
    page.goto(f"{site}/bugs/bug")
    points, top = (
        page.locator(".chart .xy2 .point"),
        "document.querySelector('.chart').layout.yaxis2.range[1]",
    )
    points.first.scroll_into_view_if_needed()
    start, end = points.nth(1).bounding_box(), points.last.bounding_box()
    page.mouse.move(start["x"] - 40, start["y"] - 20)
    page.mouse.down()
    page.mouse.move(end["x"] + 40, start["y"] - 20, steps=5)
    page.mouse.up()
    page.wait_for_function(f"() => {top} < 1.1e6")
    page.mouse.dblclick(start["x"] + 40, start["y"] - 20)
    page.wait_for_function(f"() => {top} > 9.4e6")
