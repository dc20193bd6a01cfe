"""`migrate`, `backup`, `restore`, `copy` and `retry`: the commands that look after a database."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from compilewatch.arguments.base import STANDARD_STREAM
from compilewatch.arguments.database import BackupArguments, CopyArguments, MigrateArguments, RestoreArguments
from compilewatch.arguments.watching import RetryArguments
from compilewatch.lasting import begin
from compilewatch.terminal import say
from compilewatch_common.errors import CompilewatchError
from compilewatch_server.db.engine import Database
from compilewatch_server.operations.backups import require_sqlite, restore_backup, write_backup
from compilewatch_server.operations.copying import copy_database
from compilewatch_server.store import set_aside
from compilewatch_server.store.references import find_bugs


def migrate(given: MigrateArguments) -> None:
    Database.configured(begin(given))
    say("The database is up to date.")


def backup(given: BackupArguments) -> None:
    settings = begin(given)
    with _writing(given.file) as output:
        counts = write_backup(settings, output)
    _report("Backed up", counts)


def restore(given: RestoreArguments) -> None:
    settings = begin(given)
    with sys.stdin.buffer if given.file == STANDARD_STREAM else given.file.open("rb") as content:
        _report("Restored", restore_backup(settings, content, content.name, given.replace))


def copy(given: CopyArguments) -> None:
    settings = begin(given)
    require_sqlite(settings)
    _report("Copied", copy_database(Database(settings.data), Database.configured(settings), given.replace))


def retry(given: RetryArguments) -> None:
    with Database.configured(given.settings).write() as session:
        ids = [key for text in given.bugs or () for key in find_bugs(session, text)[:1] or [text]]
        released = set_aside.retry(session, ids)
        for bug in sorted(set(ids) - {each.bug for each in released}):
            raise CompilewatchError(f"{bug} is not set aside")
    for each in released:
        say(f"{each.subject} will be tried again on {each.channel} {each.build}")
    if not released:
        say("Nothing is set aside")


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that appears whole or not at all, and that only its owner can read."""
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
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
