"""Adding and removing bugs through the server."""

import base64
import shlex
import subprocess

import pytest
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from compilewatch_common.bugs import Metadata, load_bug, render_bug
from compilewatch_server.alerts import content
from compilewatch_server.catalog import sync
from compilewatch_server.db.models import BugRow, ChangeRow
from tests.server.alerts.story import change
from tests.support.factories import CODE, write_bug
from tests.support.pages import read, texts

on_sqlite = pytest.mark.database("sqlite")
FILES = {"helper.py": b"SIZE = 2\n", "data/input.bin": b"\x00\xff"}
WITH_FILES = {
    "report": render_bug(Metadata(title="With files", files=list(FILES)), CODE),
    "files": {name: base64.b64encode(data).decode() for name, data in FILES.items()},
}


def folder_contents(service):
    folder = service.settings.own_catalog
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.fixture
def database_fails(monkeypatch):
    """Makes storing the catalog fail from then on, as it does when the database goes away."""

    def away(*_, **__):
        raise OperationalError("", None, Exception())

    return lambda: monkeypatch.setattr(sync, "_store", away)


@on_sqlite
def test_a_post_that_answers_503_leaves_no_file(service, client, bearer, database_fails, monkeypatch):
    service.catalog.refresh()
    database_fails()
    assert client.post("/api/v1/bugs", json=WITH_FILES, headers=bearer).status_code == 503
    assert folder_contents(service) == []
    monkeypatch.undo()
    assert client.post("/api/v1/bugs", json=WITH_FILES, headers=bearer).status_code == 201


@on_sqlite
def test_a_delete_that_answers_503_removes_no_file(service, client, bearer, database_fails):
    write_bug(service)
    database_fails()
    assert client.delete("/api/v1/bugs/bug", headers=bearer).status_code == 503
    assert folder_contents(service) == ["bug.py"]


def test_files_are_submitted_downloaded_and_removed_with_their_bug(service, client, bearer, tmp_path):
    refused = client.post("/api/v1/bugs", json={"report": WITH_FILES["report"]}, headers=bearer)
    assert (refused.status_code, "helper.py" in refused.text, folder_contents(service)) == (422, True, [])
    bug = client.post("/api/v1/bugs", json=WITH_FILES, headers=bearer).json()["id"]
    change(service, "P", "O", bug)
    with service.database.read() as session:
        [told] = content.told(session, "http://testserver", select(ChangeRow))
        stored = session.get_one(BugRow, bug).bug
    fetch, unpack = told.command.partition(" && ")[0].split(" | ")
    archive = client.get(shlex.split(fetch)[-1]).content
    subprocess.run(shlex.split(unpack), input=archive, cwd=tmp_path, check=True)
    assert load_bug(tmp_path / f"{bug}.py").revision == stored.revision
    assert {name: (tmp_path / bug / name).read_bytes() for name in FILES} == FILES

    (service.settings.own_catalog / bug / "notes.txt").write_text("Not the bug's.")
    assert client.delete(f"/api/v1/bugs/{bug}", headers=bearer).status_code == 204
    assert folder_contents(service) == [bug, f"{bug}/notes.txt"]
    assert client.get(shlex.split(fetch)[-1]).content == archive


@on_sqlite
def test_a_bug_is_removed_by_its_issue_only_if_that_names_no_other(service, client, bearer):
    for name in ("pt7", "pt7-2"):
        write_bug(service, name, upstream="pytorch/pytorch#7")
    statuses = [client.delete(f"/api/v1/bugs/{name}", headers=bearer).status_code for name in ("7", "pt7-2")]
    assert (statuses, folder_contents(service)) == ([409, 204], ["pt7.py"])


@on_sqlite
def test_the_form_refuses_in_its_own_words_and_keeps_what_was_typed(client, token):
    for typed, said in (
        ({"report": "It crashes."}, "Nothing was added: the report holds no Python code."),
        ({"report": "x" * 900_000}, "900,000 bytes, which is too many: the limit is 500,000"),
        ({"report": "é" * 300_000}, "600,000 bytes, which is too many: the limit is 500,000"),
        (
            {"report": "It crashes.", "upstream": "that one"},
            "Nothing was added: give the upstream issue as its URL",
        ),
    ):
        page = client.post("/add", data=typed | {"token": token})
        assert (page.status_code, said in page.text) == (422, True), said
        assert all(value in page.text for value in typed.values())


@on_sqlite
def test_the_upstream_field_takes_any_spelling_of_an_issue(client, bearer):
    for upstream in ("issue 7", "github.com/pytorch/pytorch/issues/7#top"):
        submission = {"report": CODE, "upstream": upstream, "preview": True}
        assert client.post("/api/v1/bugs", json=submission, headers=bearer).json()["id"] == "pt7"


def test_the_importers_notes_stay_with_the_bug(client, token):
    page = client.post("/add", data={"report": f"```python\n{CODE}```", "token": token, "action": "add"})
    assert page.url.path.startswith("/bugs/")
    assert "The report names no torch version." in texts(read(client, page.url.path), "#notes li")
