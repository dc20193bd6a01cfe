"""A suite on a server, with stand-in results: from its project to its tests' pages."""

import io
import re
import subprocess
import zipfile

import pytest

from compilewatch_common.settings import load_settings
from compilewatch_common.settings.suites import SuiteSettings
from compilewatch_server.analysis.history_items import HistoryItem
from compilewatch_server.analysis.lock_entries import Results, Tracked, results_by_device
from compilewatch_server.suites.snapshots import snapshot
from tests.support.factories import list_builds, store, store_history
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
