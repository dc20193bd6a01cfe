import json

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.jobs import Timings
from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.web.app import create_app
from tests.support.factories import store_history, write_bug


def run(*arguments, **options):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], **options)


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
        (lambda lines: [*lines[:-1], lines[-1][:40]], "out.jsonl:10: Invalid JSON"),
        (lambda lines: lines[1:], "out.jsonl:1: this is not an export"),
        (
            lambda lines: [json.dumps(json.loads(lines[0]) | {"version": 2}), *lines[1:]],
            "version 2 is unknown",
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
    export.write_text(f"{export.read_text()}{json.dumps(build)}\n")
    run("import", export)
    run("export", export)
    assert '"version":"2.5.1"' in export.read_text()
    assert elsewhere.get("/api/v1/bisections").json()["items"][0]["finding"]["untested"] == ["2.5.1"]
