"""What people stored with the release opens whole: its database, its backup, its export and its bug files."""

import gzip
import hashlib
import json

import pytest

from compilewatch_common.bugs import load_bug
from compilewatch_common.resources import MIGRATIONS
from tests.promises import release
from tests.promises.release import losses, missing_rows, recorded, stored_rows
from tests.support.processes import compilewatch

ANSWERS = recorded("answers.json.gz")
BEARER = {"Authorization": f"Bearer {recorded('access.json')['token']}"}
BUGS = recorded("bugs.json.gz")


@pytest.fixture(scope="module")
def released_rows(tmp_path_factory):
    rows = stored_rows(f"sqlite:///{release.unpack_database(tmp_path_factory.mktemp('released'))}")
    assert [table for table in rows if not rows[table]] == []
    # An upgrade ends the jobs that were out, and workers report again. The rest is only renamed.
    del rows["fleet_jobs"], rows["fleet_members"]
    for ticket in rows["fleet_tickets"]:
        del ticket["position"]
        ticket.update(job_id=None, order={name: ticket.pop(name) for name in ("fresh", "probe")})
    for bug in rows["bugs"]:
        bug["is_tracked"] = bug.pop("in_catalog")
    names = {"trials": "commit_runs", "fleet_tickets": "tickets", "fleet_strikes": "strikes"}
    return {names.get(table, table): its for table, its in rows.items()}


def database_url(settings):
    if settings.database:
        return settings.database.get_secret_value()
    return f"sqlite:///{settings.data / 'compilewatch.db'}"


def run(settings, *arguments):
    config = settings.data.with_name("config.toml")
    database = f'database = "{database_url(settings)}"\n' if settings.database else ""
    config.write_text(f'data = "{settings.data}"\ncatalog = ["{settings.own_catalog}"]\n{database}')
    done = compilewatch(*arguments, "--config", config)
    assert done.returncode == 0, done.stderr
    return done.stdout


def lost_answers(client):
    found = []
    for path, answer in ANSWERS.items():
        response = client.get(f"/api/v1/{path}", headers=BEARER)
        assert response.status_code == 200, (path, response.text)
        found += losses(answer, response.json(), path)
    return found


@pytest.mark.database("sqlite")
def test_the_database_keeps_its_rows_its_answers_and_its_token(settings, released_rows, request):
    release.unpack_database(settings.data)
    release.unpack_bugs(settings.own_catalog)
    client = request.getfixturevalue("client")  # Starting migrates.
    assert missing_rows(released_rows, stored_rows(database_url(settings))) == []
    assert lost_answers(client) == []

    *_, waiting = ANSWERS["bisections"]["items"]
    assert client.delete(f"/api/v1/bisections/{waiting['id']}").status_code == 401
    assert client.delete(f"/api/v1/bisections/{waiting['id']}", headers=BEARER).is_success


def test_the_backup_restores(settings, released_rows, request):
    run(settings, "restore", release.BACKUP)
    assert {path.name: path.read_bytes() for path in settings.own_catalog.iterdir()} == release.bug_files()
    assert missing_rows(released_rows, stored_rows(database_url(settings))) == []
    assert lost_answers(request.getfixturevalue("client")) == []


@pytest.mark.database("sqlite")
def test_the_export_imports(settings, request):
    release.unpack_bugs(settings.own_catalog)
    run(settings, "import", release.EXPORT)
    client = request.getfixturevalue("client")
    for bug in ANSWERS["bugs"]["items"]:
        assert losses(bug["standing"], client.get(f"/api/v1/bugs/{bug['id']}").json()["standing"]) == []

    _, *records = map(json.loads, gzip.decompress(release.EXPORT.read_bytes()).splitlines())
    _, *today = map(json.loads, run(settings, "export").splitlines())
    assert {record["type"] for record in records} == {"revision", "build", "environment", "run"}
    assert [record for record in records if all(losses(record, other) for other in today)] == []


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_file_keeps_its_revision_and_its_metadata(name, tmp_path):
    path = tmp_path / f"{name}.py"
    path.write_text(BUGS[name]["script"], encoding="utf-8")
    bug = load_bug(path)
    assert losses(BUGS[name], bug.model_dump(mode="json") | {"revision": bug.revision}) == []


@pytest.mark.parametrize(("name", "digest"), recorded("migrations.json").items(), ids=lambda text: text[:4])
def test_a_released_migration_is_unedited(name, digest):
    assert hashlib.sha256((MIGRATIONS / "versions" / name).read_bytes()).hexdigest() == digest
