"""Writes and restores backups: a .tar.gz of a header, every table in a SQLite file, and our own bugs.

Being a database of ours, that file migrates like any other, so an old backup restores into a new release.
gzip's checksum covers all of it.
"""

import contextlib
import gzip
import json
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from compilewatch_common.bugs import ID_PATTERN, load_bug
from compilewatch_common.catalog import bug_files
from compilewatch_common.errors import BadFile, CompilewatchError, Conflict
from compilewatch_common.settings import Settings
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import now
from compilewatch_server.operations.copying import copy_database

VERSION = 1
_HEADER = "compilewatch-backup.json"
_TABLES = "compilewatch.db"
_FILE = r"\w[\w.+-]{0,99}(/\w[\w.+-]{0,99}){0,9}"
_MEMBER = re.compile(rf"{re.escape(_TABLES)}|catalog/([^/\0]{{1,200}}\.py|{ID_PATTERN}/{_FILE})")
_MAX_HEADER_BYTES = 10_000


def write_backup(settings: Settings, file: BinaryIO) -> dict[str, int]:
    """Write a backup, and return the number of rows by table."""
    if not settings.database:
        require_sqlite(settings)
    source = Database.configured(settings)
    with _scratch(settings.data) as scratch:
        with _opened(scratch) as snapshot:
            counts = copy_database(source, snapshot)
        if (scratch / f"{_TABLES}-wal").exists():  # SQLite does not say when that last step fails.
            raise CompilewatchError(f"the backup could not be finished; is there room in {settings.data}?")
        (scratch / _HEADER).write_text(json.dumps({"version": VERSION, "made_at": now().isoformat()}))
        with (
            gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=3) as packed,
            tarfile.open(fileobj=packed, mode="w|", dereference=True) as archive,
        ):
            for name in (_HEADER, _TABLES):
                archive.add(scratch / name, name)
            # After the tables, so that no bug in them lacks its file.
            for name in _catalog_files(settings.own_catalog):
                if _MEMBER.fullmatch(f"catalog/{name}"):
                    archive.add(settings.own_catalog / name, f"catalog/{name}")
    return counts


def restore_backup(settings: Settings, file: BinaryIO, name: object, replace: bool) -> dict[str, int]:
    """Load a backup, changing nothing until all of it has been read and found sound."""
    catalog = settings.own_catalog
    with _scratch(settings.data) as scratch, contextlib.ExitStack() as stack:
        _unpack(file, name, scratch)
        try:
            source = stack.enter_context(_opened(scratch))
        except CompilewatchError as error:
            raise BadFile(name, None, str(error).replace(str(scratch / _TABLES), "its database")) from error
        unpacked = scratch / "catalog"
        # Scripts go last, so that a server which is watching finds their files in place.
        paths = [path.relative_to(unpacked) for path in unpacked.rglob("*") if path.is_file()]
        paths.sort(key=lambda path: len(path.parts), reverse=True)
        for path in paths:
            present = catalog / path
            if not replace and present.exists() and present.read_bytes() != (unpacked / path).read_bytes():
                raise Conflict(f"{present} differs from the backup's; --replace overwrites it")
        staged = stack.enter_context(_scratch(catalog))  # From here they can be renamed into place.
        shutil.copytree(unpacked, staged, dirs_exist_ok=True)
        counts = copy_database(source, Database.configured(settings), replace)
        for path in paths:
            (catalog / path).parent.mkdir(parents=True, exist_ok=True)
            (staged / path).replace(catalog / path)
    return counts


def _catalog_files(folder: Path) -> Iterator[str]:
    """Yield the path from `folder` of each bug's script, and of the files that it names."""
    for path in filter(Path.is_file, bug_files([folder])):
        yield path.name
        with contextlib.suppress(BadFile):
            yield from (f"{path.stem}/{name}" for name in load_bug(path).files)


def require_sqlite(settings: Settings) -> None:
    """Refuse a folder without a database, since opening it would make an empty one."""
    if not (settings.data / _TABLES).exists():
        raise CompilewatchError(f"there is no SQLite database in {settings.data}")


def _unpack(file: BinaryIO, name: object, folder: Path) -> None:
    (folder / "catalog").mkdir()
    problem = "this is not a compilewatch backup"
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            with tarfile.open(fileobj=packed, mode="r|") as archive:
                first = archive.next()
                header = archive.extractfile(first) if first and first.name == _HEADER else None
                if header is None:
                    raise BadFile(name, None, problem)
                problem = "the backup is damaged"
                if json.loads(header.read(_MAX_HEADER_BYTES))["version"] != VERSION:
                    raise BadFile(name, None, "the backup's format is unknown; upgrade compilewatch")
                while member := archive.next():
                    is_ours = member.isfile() and _MEMBER.fullmatch(member.name)
                    if not is_ours or (content := archive.extractfile(member)) is None:
                        raise BadFile(name, None, f"{problem}: it holds {member.name!r:.80}")
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / member.name).open("wb") as copy:
                        shutil.copyfileobj(content, copy)
            while packed.read(1 << 20):  # The checksum is at the very end.
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError) as error:
        raise BadFile(name, None, f"{problem} ({error})") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BadFile(name, None, f"{problem}: its header cannot be read") from error
    if not (folder / _TABLES).exists() or not (folder / _TABLES).stat().st_size:
        raise BadFile(name, None, f"{problem}: it holds no database")


@contextlib.contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=parent) as folder:
        yield Path(folder)


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[Database]:
    database = Database(folder)
    try:
        yield database
    finally:
        database.engine.dispose()  # Closing folds the write-ahead log into the file.
