"""A suite on a server, with stand-in results: from its project to its tests' pages."""

import io
import re
import subprocess
import zipfile

import pytest
from sqlalchemy import select

from compilewatch_common.bugs import Bug, parse_stored_bug
from compilewatch_common.settings import load_settings
from compilewatch_common.settings.suites import SuiteSettings
from compilewatch_server.analysis.history_items import HistoryItem
from compilewatch_server.analysis.lock_entries import Results, Tracked, results_by_device
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, RevisionRow, SuiteFileRow
from compilewatch_server.operations.exporting import export_lines
from compilewatch_server.operations.importing import import_lines
from compilewatch_server.store.privacy import OPERATOR, read_as
from compilewatch_server.store.set_aside import TASK_LOSSES
from compilewatch_server.suites.snapshots import snapshot
from compilewatch_server.work.dispatcher import make_job
from tests.server.work.conftest import Desk
from tests.support.factories import list_builds, store, store_history
from tests.support.loops import planned
from tests.support.suites import TESTS, list_tests, write_project

HEALTHY, BROKEN = "tests/test_layers.py::test_layer[tanh]", "tests/test_layers.py::test_layer[<b>sinh]"


@pytest.fixture
def suite(service, client, bearer, tmp_path):
    """Returns a function that looks at the project again, lists its tests and gives the API's answer."""
    service.settings.suite = [SuiteSettings(name="tiny", project=str(write_project(tmp_path / "tiny")))]
    list_builds(service, ["2.5.0", "2.6.0"])

    def refresh(tests=(HEALTHY, BROKEN), errors=None):
        list_tests(service, "2.6.0", tests=tests, errors=errors or {})
        return client.get("/api/v1/suites/tiny", headers=bearer).json()

    return refresh


def ids(answer):
    return {each["test"]: each["bug"] for each in answer["tests"]}


def test_a_healthy_test_is_passing_and_no_test_is_counted_as_a_bug(suite, service, client):
    bugs = ids(suite())
    store_history(service, {"2.5.0": "P", "2.6.0": "P"}, bug=bugs[HEALTHY])
    assert "unknown" in client.get("/api/v1/suites/tiny/badge.svg").text
    store_history(service, {"2.5.0": "PPPPPP", "2.6.0": "FFF"}, bug=bugs[BROKEN])
    assert suite()["counts"] == {"passing": 1, "failing": 1}
    assert "1 failing" in client.get("/api/v1/suites/tiny/badge.svg").text
    assert "passing" in client.get(f"/api/v1/bugs/{bugs[HEALTHY]}/badge.svg").text
    text = client.get(f"/bugs/{bugs[HEALTHY]}").text
    assert "Passing" in text and "never reproduced" not in text.lower()
    assert "&lt;b&gt;sinh" in client.get("/suites/tiny").text and "tiny" in client.get("/suites").text
    assert client.get("/api/v1/bugs").json()["items"] == []
    assert len(client.get("/api/v1/bugs", params={"suite": "tiny"}).json()["items"]) == 2
    [healthy] = client.get("/api/v1/bugs", params={"suite": "tiny", "status": "passing"}).json()["items"]
    assert (healthy["id"], healthy["status"]) == (bugs[HEALTHY], {"release": "passing"})
    items = [
        HistoryItem(**each) for each in client.get(f"/api/v1/bugs/{bugs[HEALTHY]}/history").json()["items"]
    ]
    locked = results_by_device([Tracked(bugs[HEALTHY], "cpu", "passing", items)])
    assert locked == {"cpu": Results(passing=["2.5.0", "2.6.0"])}
    assert [build["tally"] for build in client.get("/api/v1/builds").json()["items"]] == [{}, {}]
    assert "tiny." not in client.get("/triage").text
    assert client.get("/api/v1/front").json()["trend"] is None
    assert "compilewatch explain" not in client.get(f"/bugs/{bugs[BROKEN]}").text
    assert [each["type"] for each in client.get("/api/v1/changes").json()["items"]] == ["regressed"]


def test_a_change_in_the_project_starts_a_new_history(suite, service, client, tmp_path):
    bug = ids(suite())[BROKEN]
    store_history(service, {"2.5.0": "PPP"}, bug=bug)
    (tmp_path / "tiny/tiny/__init__.py").write_text("# Now it is broken.\n")
    assert ids(suite([BROKEN])) == {BROKEN: bug}
    for number in range(3):
        store(service, "2.6.0", "F", bug=bug, fresh=number == 1)
    assert client.get("/api/v1/changes").json()["items"] == []
    assert [each["build"] for each in client.get(f"/api/v1/bugs/{bug}/history").json()["items"]] == ["2.6.0"]


def test_a_project_that_cannot_be_read_or_listed_keeps_its_tests_and_says_why(suite, tmp_path):
    before = ids(suite())
    (tmp_path / "tiny/tests/test_layers.py").write_text(f"import absent\n{TESTS}")
    found = suite([], {"tests/test_layers.py": "ModuleNotFoundError: absent"})
    assert (ids(found), found["is_changing"], "absent" in found["problems"][0]) == (before, True, True)
    (tmp_path / "tiny/pyproject.toml").unlink()
    assert any("neither a wheel nor a folder" in text for text in suite()["problems"])


@pytest.mark.parametrize("trouble", ["a file cannot be imported", "a file is no bug", "the project is gone"])
def test_the_badge_is_not_passing_while_some_tests_cannot_be_seen(suite, service, client, tmp_path, trouble):
    def badge_after(*listing):
        store_history(service, {"2.6.0": "P"}, bug=ids(suite(*listing))[HEALTHY])
        return re.search(
            "<title>torch.compile: (.*)</title>", client.get("/api/v1/suites/tiny/badge.svg").text
        )[1]

    assert badge_after([HEALTHY]) == "passing"
    (tmp_path / "tiny/tests/test_more.py").write_text("# /// script\n# colour = \n# ///\n")
    if trouble == "the project is gone":
        (tmp_path / "tiny/pyproject.toml").unlink()
    more = ["tests/test_more.py::test_it"] if trouble == "a file is no bug" else []
    errors = {} if more else {"tests/test_more.py": "ModuleNotFoundError: absent"}
    assert badge_after([HEALTHY, *more], errors) == "unknown"


def test_our_own_files_inside_a_project_are_not_packed(tmp_path):
    folder = write_project(tmp_path / "tiny")
    (folder / "watch.toml").write_text('data = "state"\n')
    (folder / "state").mkdir()
    (folder / "state/compilewatch.db").touch()
    packed = snapshot(
        SuiteSettings(name="tiny", project=str(folder)), load_settings(folder / "watch.toml").own_paths
    )
    names = zipfile.ZipFile(io.BytesIO(packed.archive)).namelist()
    assert "project/pyproject.toml" in names
    assert [name for name in names if "watch" in name] == []


def test_a_suite_that_is_no_longer_configured_is_retired(suite, service, client):
    bug = ids(suite())[HEALTHY]
    service.settings.suite = []
    assert (suite()["status"], client.get(f"/api/v1/bugs/{bug}").json()["in_catalog"]) == (404, False)


def test_a_git_project_is_packed_as_its_folder_is_without_its_links(tmp_path):
    folder = write_project(tmp_path / "tiny")
    (tmp_path / "private").write_text("not the project's")
    (folder / "tests/link.txt").symlink_to(tmp_path / "private")
    for command in (
        "init -qb main",
        "add .",
        "-c user.name=Test -c user.email=test@example.org commit -qm Start",
    ):
        subprocess.run(["git", "-C", folder, *command.split()], check=True)
    cloned = snapshot(SuiteSettings(name="tiny", project=folder.as_uri(), ref="main"), ())
    assert cloned.digest == snapshot(SuiteSettings(name="tiny", project=str(folder)), ()).digest
    assert "tree/tests/link.txt" not in zipfile.ZipFile(io.BytesIO(cloned.archive)).namelist()


def many_tests(folder, count):
    code = "".join(f"def test_{n}(values):\n    assert values.sum() == {n}\n" for n in range(count))
    (folder / "tests/test_many.py").write_text(f"\n{code}\n\n")
    return code, [f"tests/test_many.py::test_{n}" for n in range(count)]


def test_a_file_is_stored_exported_and_sent_once_however_many_tests_it_has(
    suite, service, client, bearer, tmp_path
):
    code, tests = many_tests(tmp_path / "tiny", 60)
    bug = ids(suite(tests))[tests[7]]
    [batch, *_] = planned(service, list_builds(service, ["2.5.0", "2.6.0"]))
    job = make_job(service.database, batch)
    with service.database.read() as session:
        lines = list(export_lines(read_as(session, OPERATOR), ""))
        stored = [*session.scalars(select(BugRow.script)), *session.scalars(select(RevisionRow.script))]
        stored += session.scalars(select(SuiteFileRow.code))
    copies = ["".join(texts).count("def test_59") for texts in (stored, lines, [job.model_dump_json()])]
    assert (len(job.tasks), copies) == (60, [1, 1, 0])

    answer = client.get(f"/api/v1/bugs/{bug}", headers=bearer).json()
    as_one_file = Bug(id=bug, script=answer["script"], meta=parse_stored_bug(bug, answer["script"], "").meta)
    assert (answer["script"].endswith(code), as_one_file.revision) == (True, answer["revision"])
    elsewhere = Database(tmp_path / "elsewhere")
    import_lines(elsewhere, lines, "the export", tmp_path)
    with elsewhere.read() as session:
        assert session.get_one(BugRow, bug).bug.text == answer["script"]


def test_a_listing_that_kills_workers_is_set_aside_until_the_project_changes(service, client, tmp_path):
    service.settings.suite = [SuiteSettings(name="tiny", project=str(write_project(tmp_path / "tiny")))]
    desk, listings = Desk(service, client), service.ledger.sources["listings"]
    listings.poll()
    for _ in range(TASK_LOSSES):
        job = desk.hand_out()
        assert [task.type for task in job.tasks] == ["list_tests"]
        desk.beat("a", job)
        desk.beat("a")
    view = client.get("/api/v1/operations").json()
    assert (desk.hand_out(), len(view["set_aside"]), "tests of tiny@" in view["set_aside"][0]["subject"]) == (
        None,
        1,
        True,
    )
    assert "could not be listed on 2.5.0" in client.get("/api/v1/suites/tiny").json()["problems"][0]

    (tmp_path / "tiny/tests/size.txt").write_text("8")
    listings.poll()
    assert (desk.set_aside(), len(desk.hand_out().tasks)) == ([], 1)


@pytest.mark.parametrize(("verdict", "minutes"), [("infra", 10), ("skip", 24 * 60)])
def test_a_listing_that_fails_is_tried_again_after_a_pause_or_a_restart(
    service, client, tmp_path, verdict, minutes
):
    service.settings.suite = [SuiteSettings(name="tiny", project=str(write_project(tmp_path / "tiny")))]
    desk, channel = Desk(service, client), list_builds(service, ["2.5.0"])
    service.ledger.sources["listings"].poll()
    replies = desk.results(desk.hand_out(), verdict[0].upper())
    assert [desk.post(replies).stored for _ in range(2)] == [1, 0]
    due = [bool(planned(service, channel, later=60 * minutes + shift)) for shift in (-30, 30)]
    assert (due, len(desk.hand_out().tasks)) == ([False, True], 1)


def test_a_suites_variables_go_to_its_tests_as_written_and_pytest_is_given_its_folders(
    suite, service, monkeypatch
):
    monkeypatch.setenv("BACKEND", "the server's own")
    [settings] = service.settings.suite
    settings.env = {"BACKEND": "$BACKEND"}
    bug = ids(suite())[HEALTHY]
    with service.database.write() as session:
        assert session.get(BugRow, bug).bug.meta.env == {"BACKEND": "$BACKEND"}
    assert snapshot(settings, ()).test_paths == ["tests"]
    with pytest.raises(ValueError, match="env"):
        SuiteSettings(name="tiny", project=".", env=["BACKEND"])
