"""Budgets, models, files and ways of compiling, on the pages and in the API."""

import json

from compilewatch_common.outcomes import Environment, Timings
from compilewatch_common.signatures import symptom
from tests.support.factories import CODE, list_builds, store, write_bug
from tests.support.pages import read, texts


def test_a_budgeted_quantity_is_charted_against_its_budget(client, service):
    write_bug(service, reported_error=None, max_graphs=2, max_slowdown=1.5)
    list_builds(service, ["2.1.0", "2.2.0", "2.3.0"])
    store(service, "2.1.0", "F", **symptom("max_graphs")._asdict(), graphs=9, timings=Timings(slowdown=1.2))
    store(service, "2.2.0", "P", timings=Timings(slowdown=0.8))
    page = read(client, "/bugs/bug")
    figure = json.loads(page.select_one(".chart script").text)
    budgets = {shape["yref"]: shape["y0"] for shape in figure["layout"]["shapes"]}
    charted = {t["name"]: (t["y"], budgets[t["yaxis"]]) for t in figure["data"] if "yaxis" in t}
    assert charted == {"graphs": ([9, 1, None], 2), "compiled / eager": ([1.2, 0.8, None], 1.5)}
    assert texts(page, "#keys li")[0] == "It fails if it compiles more than 2 graphs."
    bug = client.get("/api/v1/bugs/bug").json()
    assert (bug["max_graphs"], bug["max_slowdown"], bug["max_graph_breaks"]) == (2, 1.5, None)
    for kind, rows in (("recompile", 1), ("error", 0)):
        grid = read(client, f"/?kind={kind}")
        assert texts(grid, "[name=kind] [selected]") == [kind]
        assert len(grid.select("#grid a.title")) == rows


def test_models_files_and_the_way_are_shown_for_each_revision(client, service):
    (folder := service.settings.own_catalog / "bug").mkdir()
    (folder / "helper.py").write_text("x = 1\n")
    write_bug(service, models=["org/tiny@v1"], files=["helper.py"])
    list_builds(service, ["2.1.0"])
    run = store(service, "2.1.0", "F", way="aoti", environment=Environment(models={"org/tiny@v1": "c" * 40}))
    write_bug(service, code=f"{CODE}# Without either.\n")
    assert client.get("/api/v1/bugs/bug").json()["files"] == []
    page = read(client, f"/bugs/bug?revision={run.revision}")
    assert texts(page, "#keys li") == ["It loads org/tiny@v1.", "It comes with helper.py."]
    assert texts(page, "#answer dd")[-1] == "AOTInductor"
    assert client.get(page.select_one("a[download$='.tar.gz']")["href"]).status_code == 200
    assert client.get(f"/api/v1/runs/{run.id}").json()["way"] == "aoti"
    shown = texts(read(client, f"/runs/{run.id}"), "main")[0]
    assert all(text in shown for text in ("AOTInductor", "org/tiny@v1 at commit cccccccccccc", ".tar.gz"))
