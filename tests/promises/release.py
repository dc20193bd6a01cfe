"""Reads what the release left in `released/`, and compares today's answers and rows with it."""

import gzip
import json
import tarfile
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import MetaData, NullPool, create_engine, select

FOLDER = Path(__file__).parent / "released"
BACKUP = FOLDER / "backup.tar.gz"
EXPORT = FOLDER / "export.jsonl.gz"
VARIES = "<varies>"
"""Stands for any value. The field itself must be there."""

_WORDING = {"sentence", "summary", "command"}
"""Fields whose text is for people, and may be reworded."""
_RECOMPUTED_TABLES = {"alembic_version", "summaries", "standings", "points", "needs", "packs", "queue"}
_RECOMPUTED_COLUMNS = {"bugs.news", "bugs.assessed", "builds.tally"}


def recorded(name, folder=FOLDER):
    content = (folder / name).read_bytes()
    return json.loads(gzip.decompress(content) if name.endswith(".gz") else content)


def unpack_database(folder):
    """Put the release's SQLite file into a data folder, and return its path."""
    folder.mkdir(exist_ok=True)
    path = folder / "compilewatch.db"
    path.write_bytes(gzip.decompress((FOLDER / "compilewatch.db.gz").read_bytes()))
    return path


def bug_files():
    """Return the content of the installation's own bug files, by name."""
    with tarfile.open(BACKUP) as archive:
        members = [member for member in archive if member.name.startswith("catalog/")]
        return {Path(member.name).name: archive.extractfile(member).read() for member in members}


def unpack_bugs(folder):
    for name, content in bug_files().items():
        (folder / name).write_bytes(content)


def losses(released, today, path=""):
    """List what a released JSON value had and today's lacks or says otherwise. New fields are allowed."""
    if isinstance(released, dict) and isinstance(today, dict):
        found = [f"{path}.{key} is gone" for key in released if key not in today]
        for key in released.keys() & today.keys():
            if not (key in _WORDING and released[key] and today[key]):
                found += losses(released[key], today[key], f"{path}.{key}")
        return found
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return [loss for n, old in enumerate(released) for loss in losses(old, today[n], f"{path}[{n}]")]
    return [] if released in (VARIES, today) else [f"{path} was {released!r} and is {today!r}"]


def stored_rows(url):
    """Return the rows of every table, without what is recomputed from the runs."""
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    schema = MetaData()
    schema.reflect(engine)
    with engine.connect() as connection:
        return {
            name: [
                {
                    key: _plain(value)
                    for key, value in row.items()
                    if f"{name}.{key}" not in _RECOMPUTED_COLUMNS
                }
                for row in connection.execute(select(table)).mappings()
            ]
            for name, table in schema.tables.items()
            if name not in _RECOMPUTED_TABLES
        }


def missing_rows(released, today):
    """List the released rows that today's lack. New tables, columns, rows and JSON fields are allowed."""
    return [
        (table, row)
        for table, rows in released.items()
        for row in rows
        if not any(_holds(other, row) for other in today.get(table, []))
    ]


def _holds(today, released):
    if isinstance(released, dict) and isinstance(today, dict):
        return all(key in today and _holds(today[key], value) for key, value in released.items())
    return today == released


def _plain(value):
    """Return a time as SQLite does: in UTC, with no zone."""
    is_zoned = isinstance(value, datetime) and value.tzinfo
    return value.astimezone(UTC).replace(tzinfo=None) if is_zoned else value
