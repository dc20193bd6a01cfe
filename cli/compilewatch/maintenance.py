"""`migrate`, `backup`, `restore` and `copy`: the commands that look after a database."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from compilewatch.options import ConfigOption, DataOption, say
from compilewatch.running import begin
from compilewatch_common.errors import CompilewatchError, Conflict
from compilewatch_server.db.engine import Database
from compilewatch_server.operations.backups import require_sqlite, restore_backup, write_backup
from compilewatch_server.operations.copying import copy_database

app = typer.Typer(add_completion=False)

_STREAM = Path("-")
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Discard what is there already.")]


@app.command()
def migrate(config: ConfigOption = None, data: DataOption = None) -> None:
    """Create the tables, or bring them up to this release, and exit."""
    Database.configured(begin(config, data))
    say("The database is up to date.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The .tar.gz to write, or - for standard output.")],
    replace: ReplaceOption = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Write the whole database and your own bugs to one file. Servers may keep running."""
    settings = begin(config, data)
    with _writing(file, replace) as output:
        counts = write_backup(settings, output)
    _report("Backed up", counts)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="What `backup` wrote, or - for standard input.")],
    replace: ReplaceOption = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Load a backup into SQLite or PostgreSQL, whichever it came from. Stop the servers first."""
    settings = begin(config, data)
    with sys.stdin.buffer if file == _STREAM else file.open("rb") as content:
        _report("Restored", restore_backup(settings, content, content.name, replace))


@app.command()
def copy(replace: ReplaceOption = False, config: ConfigOption = None, data: DataOption = None) -> None:
    """Copy everything from the data folder's SQLite file to the configured PostgreSQL database."""
    settings = begin(config, data)
    if not settings.database:
        raise CompilewatchError("name the PostgreSQL database in `database` or COMPILEWATCH_DATABASE")
    require_sqlite(settings)
    _report("Copied", copy_database(Database(settings.data), Database.configured(settings), replace))


@contextlib.contextmanager
def _writing(path: Path, replace: bool) -> Iterator[BinaryIO]:
    """Open a file that appears whole or not at all, and that only its owner can read."""
    if path == _STREAM:
        if sys.stdout.isatty():
            raise CompilewatchError("a backup is not for the terminal; send it to a file")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise CompilewatchError(f"{path} is no place for a file")
    if path.exists() and not replace:
        raise Conflict(f"{path} exists already; --replace overwrites it")
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=path.parent) as folder:
        partial = Path(folder, "partial")
        partial.touch(0o600)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def _report(verb: str, counts: dict[str, int]) -> None:
    say(f"{verb} {sum(counts.values()):,} rows: {counts['bugs']:,} bugs and {counts['runs']:,} runs.")
