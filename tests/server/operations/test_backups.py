import io
import random
import subprocess
import tarfile

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import Engine, select

from compilewatch_common.bugs import load_bug
from compilewatch_common.errors import BadFile, CompilewatchError, Conflict
from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import ChangeRow
from compilewatch_server.operations.backups import restore_backup, write_backup
from compilewatch_server.store import tokens
from tests.support.factories import store, store_history, write_bug
from tests.support.processes import COMMAND, compilewatch

HEADER = {"compilewatch-backup.json": b'{"version": 1}'}
only_sqlite = pytest.mark.database("sqlite")


def backup_of(service):
    file = io.BytesIO()
    write_backup(service.settings, file)
    return file.getvalue()


def restore(settings, content, replace=False):
    return restore_backup(settings, io.BytesIO(content), "backup.tar.gz", replace)


def packed(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def test_a_restored_installation_answers_alike_and_carries_on(service, client, token, elsewhere, contents):
    script = write_bug(service)
    store_history(service, {"2.5.0": "FFFFF", "2.6.0": "PPPPPP"}, log="a log")
    restore(elsewhere, backup_of(service))

    restored = Service(elsewhere)
    assert contents(restored.database) == contents(service.database)
    assert [path.read_text() for path in elsewhere.own_catalog.iterdir()] == [script.read_text()]
    answer = TestClient(create_app(restored)).get("/api/v1/bugs/bug").json()
    assert answer == client.get("/api/v1/bugs/bug").json()
    store_history(restored, {"2.5.0": "", "2.6.0": "", "2.7.0": "FFFFF"})
    with restored.database.read() as session:
        changes = session.execute(select(ChangeRow.id, ChangeRow.type).order_by(ChangeRow.id)).all()
    assert changes == [(1, "fixed"), (2, "regressed")]


@only_sqlite
def test_nothing_is_overwritten_unless_asked(service, contents):
    script = write_bug(service)
    store_history(service, {"2.5.0": "FF"})
    content, then, text = backup_of(service), contents(service.database), script.read_text()
    store(service, "2.5.0", "F")
    with pytest.raises(Conflict, match="not empty"):
        restore(service.settings, content)
    script.write_text("edited = True\n")
    with pytest.raises(Conflict, match=r"bug\.py differs"):
        restore(service.settings, content)
    assert (len(contents(service.database)["runs"]), script.read_text()) == (3, "edited = True\n")
    restore(service.settings, content, replace=True)
    assert (contents(service.database), script.read_text()) == (then, text)


@only_sqlite
def test_a_damaged_backup_is_refused_and_loses_nothing(service, contents):
    script = write_bug(service)
    content = backup_of(service)
    store_history(service, {"2.5.0": "FF"})
    before, choice = contents(service.database), random.Random(0)
    folders = (service.settings.data, script.parent)
    files = {path for folder in folders for path in folder.iterdir()}
    # gzip's own header, the first 10 bytes, holds nothing of ours.
    places = [*choice.sample(range(10, len(content) - 20), 40), *range(len(content) - 8, len(content))]
    damaged = [content[:at] for at in [0, *places]]
    damaged += [content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :] for at in places]
    for each in [*damaged, content + b"tail", b"plain text"]:
        with pytest.raises(BadFile, match=r"damaged|not a compilewatch backup"):
            restore(service.settings, each, replace=True)
    assert contents(service.database) == before
    assert {path for folder in folders for path in folder.iterdir()} == files


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"notes.txt": b""}, "not a compilewatch backup"),
        ({"compilewatch-backup.json": b"[]"}, "header cannot be read"),
        ({"compilewatch-backup.json": b'{"version": 2}'}, "upgrade compilewatch"),
        (HEADER, "holds no database"),
        (HEADER | {"compilewatch.db": b""}, "holds no database"),
        (HEADER | {"compilewatch.db": b"words " * 100}, "its database cannot be opened"),
        (HEADER | {"catalog/../outside.py": b""}, "it holds 'catalog/../outside.py'"),
        (HEADER | {f"catalog/{'x' * 300}.py": b""}, "it holds 'catalog/xxx"),
    ],
)
def test_an_archive_that_is_no_backup_is_refused(plain_settings, files, complaint):
    with pytest.raises(BadFile, match=complaint):
        restore(plain_settings, packed(files), replace=True)
    assert list(plain_settings.data.iterdir()) == []


@only_sqlite
def test_a_linked_bug_is_kept_and_what_is_no_bug_is_passed_over(service, tmp_path):
    script = write_bug(service)
    (script.parent / "linked.py").symlink_to(script)
    (script.parent / "dangling.py").symlink_to("absent")
    (script.parent / "folder.py").mkdir()
    (script.parent / f"{'x' * 250}.py").touch()
    other = load_settings(data=tmp_path / "other")
    restore(other, backup_of(service))
    restored = {path.name: path.read_text() for path in other.own_catalog.iterdir()}
    assert restored == dict.fromkeys(["bug.py", "linked.py"], script.read_text())


@only_sqlite
def test_rows_left_in_the_write_ahead_log_fail_the_backup(service, monkeypatch):
    """A disk that fills as SQLite closes leaves them there, as does not closing at all."""
    with monkeypatch.context() as patch, pytest.raises(CompilewatchError, match="is there room"):
        patch.setattr(Engine, "dispose", lambda _: None)
        backup_of(service)


@only_sqlite
def test_the_commands(service, tmp_path):
    with service.database.write() as session:
        tokens.create(session, "kept")
    file, here = tmp_path / "backup.tar.gz", ("--data", service.settings.data)
    file.write_text("last week's")
    assert "exists already" in compilewatch("backup", file, *here).stderr
    mistyped = compilewatch("backup", file, "--replace", "--data", tmp_path / "typo")
    assert (mistyped.returncode, file.read_text()) == (2, "last week's")
    assert compilewatch("backup", file, "--replace", *here).returncode == 0
    assert file.stat().st_mode & 0o777 == 0o600
    assert tarfile.is_tarfile(file)

    with subprocess.Popen([*COMMAND, "backup", "-", *here], stdout=subprocess.PIPE) as piped:
        assert compilewatch("restore", "-", "--data", tmp_path / "new", stdin=piped.stdout).returncode == 0
    with Database(tmp_path / "new").read() as session:
        assert [token.name for token in tokens.every(session)] == ["kept"]


@pytest.mark.database("sqlite")
def test_a_bugs_own_files_are_backed_up_with_it(service, tmp_path):
    folder = service.settings.own_catalog / "bug" / "data"
    folder.mkdir(parents=True)
    (folder / "x.bin").write_bytes(b"\0\xff")
    write_bug(service, files=["data/x.bin"])
    backup, other = io.BytesIO(), load_settings(data=tmp_path / "other")
    write_backup(service.settings, backup)
    restore_backup(other, io.BytesIO(backup.getvalue()), "backup", replace=False)
    assert load_bug(other.own_catalog / "bug.py").files == {"data/x.bin": "AP8="}
