import base64
import json
import resource
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.outcomes import Timings
from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from compilewatch_server.db.models import BugRow, RunRow
from compilewatch_server.operations import importing
from tests.support.factories import store_history, write_bug
from tests.support.processes import compilewatch


def run(*arguments, **options):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], **options)


def as_version_1(export):
    header, *records, _ = export.read_text().strip().split("\n")
    return [json.dumps(json.loads(header) | {"version": 1}), *records]


@pytest.fixture
def export(service, tmp_path):
    write_bug(service)
    store_history(
        service, {"2.5.0": "FF", "2.6.0": "PPP"}, log="naïve\u2028log", timings=Timings(compile=1.5)
    )
    database = service.settings.database
    variables = {"COMPILEWATCH_DATABASE": database and database.get_secret_value()}
    assert (
        run("export", tmp_path / "out.jsonl", "--data", service.settings.data, env=variables).exit_code == 0
    )
    return tmp_path / "out.jsonl"


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Another installation, with an empty catalog."""
    monkeypatch.setenv("COMPILEWATCH_DATA", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("COMPILEWATCH_CATALOG", "[]")
    return TestClient(create_app(Service(load_settings())))


def test_history_arrives_whole_marked_and_only_once(export, client, elsewhere):
    assert "Imported 5 runs; 0 were" in run("import", export).output
    assert "Imported 0 runs; 5 were" in run("import", export).output
    here, there = (each.get("/api/v1/bugs/bug/history").json()["items"] for each in (client, elsewhere))
    assert there == [item | {"imported": True} for item in here]
    path = f"/api/v1/runs/{here[0]['run']}"
    assert elsewhere.get(path).json() == client.get(path).json() | {"imported": True}
    bug = elsewhere.get("/api/v1/bugs/bug").json()
    assert (bug["status"], bug["in_catalog"]) == ({"release": "fixed"}, False)
    assert run("export").stdout == export.read_text()


def test_an_export_holds_no_wheel_address(export):
    assert "index.invalid" not in export.read_text()


def test_compressed_and_windows_saved_forms(export, elsewhere, tmp_path):
    export.write_bytes(b"\xef\xbb\xbf" + export.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert "Imported 5 runs" in run("import", export).output
    run("export", tmp_path / "out.jsonl.gz")
    assert "5 were here already" in run("import", tmp_path / "out.jsonl.gz").output


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [*lines[:-2], lines[-2][:40]], "out.jsonl:10: Invalid JSON"),
        (lambda lines: lines[:-1], "its end marker is missing"),
        (lambda lines: lines[:-3], "its end marker is missing"),
        (lambda lines: [*lines[:-2], lines[-1]], "had 9 records, but this file has 8"),
        (lambda lines: [*lines, lines[-2]], "out.jsonl:12: this line follows the end marker"),
        (lambda lines: lines[1:], "out.jsonl:1: this is not an export"),
        (
            lambda lines: [json.dumps(json.loads(lines[0]) | {"version": 5}), *lines[1:]],
            "version 5 is unknown",
        ),
        (lambda lines: [*lines[:2], *lines[3:]], "on no earlier line"),
        (
            lambda lines: [line.replace("torch.sin", "torch.cos") for line in lines],
            "does not match its revision",
        ),
        (lambda lines: [line.replace('"pass"', '"fail"') for line in lines], "out.jsonl:8: a run is"),
    ],
)
def test_a_damaged_file_is_named_and_imports_nothing(export, elsewhere, damage, message):
    export.write_text("\n".join(damage(export.read_text().strip().split("\n"))))
    result = run("import", export)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert elsewhere.get("/api/v1/builds").json()["items"] == []


def test_a_build_that_was_never_run_stays_between_its_neighbours(export, elsewhere):
    build = {"type": "build", "channel": "release", "device": "cpu", "version": "2.5.1", "published_at": None}
    export.write_text("\n".join([*as_version_1(export), json.dumps(build)]))
    run("import", export)
    run("export", export)
    assert '"version":"2.5.1"' in export.read_text()
    assert elsewhere.get("/api/v1/bisections").json()["items"][0]["finding"]["untested"] == ["2.5.1"]


@pytest.mark.database("sqlite")
def test_other_writers_get_turns_and_an_interrupted_import_can_be_repeated(export, elsewhere, monkeypatch):
    database, counts = Service(load_settings()).database, []

    def write_in_between(_):
        with database.write() as session:
            counts.append(len(session.scalars(select(RunRow.id)).all()))
        if counts == [0, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(importing, "_RECORDS_AT_ONCE", 3)
    monkeypatch.setattr(importing, "time", SimpleNamespace(sleep=write_in_between))
    assert run("import", export).exit_code != 0
    assert "Imported 3 runs; 2 were" in run("import", export).output
    assert elsewhere.get("/api/v1/bugs/bug").json()["status"] == {"release": "fixed"}


@pytest.mark.database("sqlite")
def test_a_disk_that_takes_no_more_gives_a_message(export, elsewhere):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    lines = [json.loads(line) for line in as_version_1(export)]
    export.write_text(
        "\n".join(map(json.dumps, [*lines, *(lines[-1] | {"id": f"{n:032x}"} for n in range(3000))]))
    )
    done = compilewatch("import", export, preexec_fn=limit_files)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert "the import stopped: " in done.stderr


@pytest.mark.database("sqlite")
def test_a_bugs_files_and_a_failures_way_travel(service, elsewhere, tmp_path):
    (service.settings.own_catalog / "bug" / "data").mkdir(parents=True)
    (service.settings.own_catalog / "bug" / "data" / "x.bin").write_bytes(b"\0\xff")
    write_bug(service, files=["data/x.bin"])
    store_history(service, {"2.5.0": "F"}, way="export")
    run("export", tmp_path / "out.jsonl", "--data", service.settings.data)
    assert "Imported 1 runs" in run("import", tmp_path / "out.jsonl").output
    with Service(load_settings()).database.read() as session:
        assert base64.b64decode(session.get_one(BugRow, "bug").bug.files["data/x.bin"]) == b"\0\xff"
        assert session.scalar(select(RunRow.way)) == "export"
