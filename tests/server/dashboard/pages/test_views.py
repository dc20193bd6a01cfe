"""The data of the front, build, comparison and operations pages."""

from datetime import timedelta

import pytest
from sqlalchemy import event, update

from compilewatch_common.outcomes import Environment
from compilewatch_server.db.models import BuildRow, ChannelRow, now
from compilewatch_server.store import freshness
from tests.support.factories import CODE, list_builds, report_worker, write_bug
from tests.support.scenes import stage, versions


def get(client, path, **params):
    response = client.get(f"/api/v1{path}", params=params)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.fixture
def four_bugs(service):
    write_bug(service, "broke", labels=["hot"])
    write_bug(service, "mended")
    write_bug(service, "hidden")
    write_bug(service, "idle", reported_kind="wrong", reported_error=None)
    stage(
        service,
        "release-cpu",
        {"broke": "P PP FF", "mended": "F FF PPP", "hidden": "- FF EEE", "idle": "P P S"},
    )


@pytest.mark.usefixtures("four_bugs")
def test_the_front_page_tells_fixes_from_fallbacks(client, service):
    list_builds(service, versions("release", 4), "release-cpu")
    front = get(client, "/front")
    (channel,) = front["channels"]
    assert (channel["channel"]["newest"], channel["channel"]["measured"]) == ("2.4.0", "2.3.0")
    groups = {
        name: [item["bug"] for item in each["items"]] for name, each in channel["news"]["groups"].items()
    }
    assert groups == {"regressed": ["broke"], "fixed": ["mended"], "fallback": ["hidden"]}
    assert [(p["failing"], p["passing"], p["silent"]) for p in front["trend"]["points"]] == [
        (1, 2, 0),
        (2, 2, 0),
        (1, 2, 1),
    ]
    stage(service, "release-cpu", {"broke": "- - - F"})
    write_bug(service, "mended", code=f"{CODE}# Another script.\n")
    (channel,) = get(client, "/front")["channels"]
    assert (channel["news"]["groups"], channel["earlier"]["groups"].keys()) == ({}, {"regressed", "fallback"})


@pytest.mark.usefixtures("four_bugs")
def test_the_grid_filters_counts_and_groups(client):
    def bugs(**params):
        return [row["bug"]["id"] for row in get(client, "/grid", **params)["items"]]

    grid = get(client, "/grid", sort="id")
    marks = {
        row["bug"]["id"]: [cell and cell[0] for cell in row["cells"]["release-cpu"]] for row in grid["items"]
    }
    assert (marks["hidden"], marks["idle"]) == ([None, "fail", "fallback"], ["pass", "pass", "skip"])
    assert grid["counts"] == {
        "all": 4,
        "failing": 1,
        "flaky": 0,
        "fixed": 2,
        "never_reproduced": 1,
        "passing": 0,
        "unknown": 0,
    }
    assert grid["labels"] == ["hot"]
    assert (bugs(label="hot"), bugs(kind="wrong"), bugs(q="MEND", status="fixed")) == (
        ["broke"],
        ["idle"],
        ["mended"],
    )
    grouped = get(client, "/grid", group=True, sort="id")["items"]
    assert [(row["bug"]["id"], row["alike"]) for row in grouped] == [
        ("broke", 3),
        ("hidden", 3),
        ("mended", 3),
        ("idle", 0),
    ]
    assert client.get("/?kind=&layer=&channel=&label=&q=&sort=title").status_code == 200
    assert [client.get(f"/?{query}").status_code for query in ("kind=odd", "page=0", "channel=x")] == [
        422,
        422,
        404,
    ]


@pytest.mark.usefixtures("four_bugs")
def test_order_and_counts_follow_the_chosen_channel(client, service):
    write_bug(service, "gpu", devices=["cuda"], tied_to="cuda")
    write_bug(service, "both", devices=["cpu", "cuda"])
    list_builds(service, [], "release-cuda")
    stage(service, "nightly-cpu", {"broke": "F FPPFP", "mended": "P P", "idle": "S", "both": "F"})
    stage(service, "release-cpu", {"both": "- - F"})
    nightly = [row["bug"]["id"] for row in get(client, "/grid", channel="nightly-cpu")["items"]]
    assert nightly == ["both", "broke", "mended", "hidden", "idle"]
    for params in (
        {},
        {"channel": "nightly-cpu"},
        {"channel": "release-cuda"},
        {"device": "cuda"},
        {"device": "cpu"},
        {"q": "b"},
        {"layer": "dynamo"},
    ):
        for status, count in get(client, "/grid", **params)["counts"].items():
            chosen = params if status == "all" else params | {"status": status}
            assert len(get(client, "/bugs", **chosen)["items"]) == count, chosen


@pytest.mark.database("sqlite")
def test_older_builds_are_reached_a_window_at_a_time(client, service):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "P " * 200})
    seen, until = [], ""
    while until is not None:
        (channel,) = get(client, "/grid", channel="release-cpu", until=until)["channels"]
        seen, until = channel["builds"] + seen, channel["older"]
    assert set(seen) == set(versions("release", 200))
    trend = [point["build"] for point in get(client, "/front")["trend"]["points"]]
    assert (len(trend), trend[-1]) == (67, "2.200.0")


@pytest.mark.usefixtures("four_bugs")
def test_a_build_lists_the_worst_first(client):
    build = get(client, "/builds/release-cpu/v2.3")
    assert [(item["bug"], item["result"]["mark"]) for item in build["items"]] == [
        ("broke", "fail"),
        ("mended", "pass"),
        ("hidden", "fallback"),
        ("idle", "skip"),
    ]
    assert (build["previous"], build["next"], build["environment"]["compiler"]) == ("2.2.0", None, "g++ 12")
    assert [item["bug"] for item in get(client, "/builds/release-cpu/2.3.0", mark="skip")["items"]] == [
        "idle"
    ]
    assert client.get("/api/v1/builds/release-cpu/9.9").status_code == 404


@pytest.mark.usefixtures("four_bugs")
def test_builds_are_compared_across_versions_and_devices(client, service):
    found = client.get("/api/v1/compare?base=v2.2&head=2.3.0+cu121").json()
    assert [(item["bug"], item["difference"]) for item in found["items"]] == [
        ("broke", "worse"),
        ("mended", "better"),
        ("hidden", "different"),
    ]
    assert found["counts"]["one_sided"] == 1
    stage(
        service, "release-cuda", {"mended": "- - F"}, environment=Environment(compiler="g++ 12", gpu="H100")
    )
    found = get(client, "/compare", base="2.3", head="2.3", head_device="cuda")
    assert [(item["bug"], item["difference"]) for item in found["items"]] == [("mended", "worse")]
    assert found["environment"] == [{"name": "gpu", "before": None, "after": "H100"}]
    for head, status in (("9.9", 404), ("newest", 422)):
        assert client.get(f"/api/v1/compare?base=2.2&head={head}").status_code == status
        page = client.get(f"/compare?base=2.2&head={head}")
        assert (page.status_code, f'value="{head}"' in page.text) == (status, True)


@pytest.mark.usefixtures("four_bugs")
def test_an_earlier_revision_keeps_its_own_answer_and_pages(client, service):
    before = get(client, "/bugs/mended/overview")
    assert before["command"].endswith("compilewatch check mended.py --torch 2.2.0 --device cpu")
    write_bug(service, "mended", code=f"{CODE}# Another script.\n")
    assert get(client, "/bugs/mended/answer")["sentence"] == "Not run on CPU yet."
    assert get(client, "/bugs/mended/overview", revision=before["revision"])["answer"] == before["answer"]
    change = before["changes"][0]
    for path in (f"/bugs/mended?revision={before['revision']}", f"/runs/{change['run']}"):
        assert "an earlier revision" in client.get(path).text
    assert get(client, f"/bisections/{change['bisection']}/builds") == {"tried": [], "total": 0}


def test_operations_show_workers_and_failed_installs(client, service):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "P II"}, reason="the wheel is gone")
    with service.database.write() as session:
        report_worker(session, "gpu-1", ["cuda"], "", "no sandbox")
    found = get(client, "/operations")
    assert [(each["name"], each["problem"]) for each in found["workers"]] == [("gpu-1", "no sandbox")]
    assert [(each["version"], each["bugs"], each["reason"]) for each in found["broken"]] == [
        ("2.2.0", 1, "the wheel is gone")
    ]


def test_a_builds_date_survives_either_database(service):
    list_builds(service, ["2.1.0"])
    moment = now()
    with service.database.write() as session:
        session.execute(update(BuildRow).values(published_at=moment))
        assert freshness.channels(session)[0].newest_at.isoformat() == moment.isoformat()


@pytest.mark.database("sqlite")
@pytest.mark.parametrize(
    ("channel", "history", "days", "quiet"),
    [
        ("nightly-cpu", "P", 2, None),
        ("nightly-cpu", "P", 4, "no_build"),
        ("nightly-cpu", "P I", 0.5, None),
        ("nightly-cpu", "P I", 2, "no_result"),
        ("release-cpu", "- P", 100, None),
        ("release-cpu", "P", 130, "no_build"),
    ],
)
def test_a_channel_goes_quiet_at_its_own_pace(service, channel, history, days, quiet):
    write_bug(service)
    stage(service, channel, {"bug": history})
    with service.database.write() as session:
        session.execute(update(BuildRow).values(published_at=now()))
        assert freshness.channels(session, now() + timedelta(days=days))[0].quiet == quiet
        session.execute(update(ChannelRow).values(polled_at=None))
        assert freshness.channels(session, now() + timedelta(days=days))[0].quiet is None


@pytest.mark.database("sqlite")
def test_no_page_makes_more_queries_for_more_rows(client, service):
    def grow(first, last, builds):
        for number in range(first, last):
            write_bug(service, f"b{number}", upstream=f"a/b#{number}", upstream_state="open")
        for channel in ("release-cpu", "nightly-cpu"):
            stories = {f"b{n}": ("PP FF " if n % 2 else "FF PPP ") * builds for n in range(last)}
            results = stage(service, channel, stories | {"b1": "I " + stories["b1"][3:]})
        return results[0].id

    def queries(run):
        counts = {}
        for path in (
            *(
                "/",
                "/?group=1",
                "/bugs/b0",
                f"/runs/{run}",
                "/builds/release-cpu/2.2",
                "/compare",
                "/changes",
            ),
            *("/bisections/1", "/triage", "/known?text=cannot+lower+this+operator", "/operations"),
        ):
            statements.clear()
            assert client.get(path).status_code == 200, path
            counts[path.replace(run, "")] = len(statements)
        return counts

    statements = []
    event.listen(service.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    few = queries(grow(0, 2, 1))
    assert min(few.values()) > 0
    assert queries(grow(2, 12, 4)) == few


@pytest.mark.database("sqlite")
def test_triage_and_lookups_do_no_more_work_for_more_builds(client, service):
    def work(builds):
        """Counts the steps of SQLite's virtual machine, on a second request for each page."""
        stage(service, "release-cpu", {"a": "F " * builds, "b": "F " * builds})
        counts = {}
        for path in ("/triage", "/known?text=cannot+lower+this+operator"):
            client.get(path)
            steps.clear()
            assert "/bugs/b" in client.get(path).text
            counts[path] = len(steps)
        return counts

    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.append(1), 1)

    for name in "ab":
        write_bug(service, name, upstream=f"a/{name}#1", upstream_state="closed")
    steps = []
    event.listen(service.database.engine, "checkout", count_steps)
    few = work(10)
    assert min(few.values()) > 0
    assert work(60) == few
