"""`export` and `import`: move a history out of the database and into it."""

import gzip
import io
import sys
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from compilewatch.arguments.base import STANDARD_STREAM
from compilewatch.arguments.database import ExportArguments, ImportArguments
from compilewatch.terminal import say
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.resources import BUNDLED_HISTORY
from compilewatch_common.settings import Settings
from compilewatch_server.alerts import configured
from compilewatch_server.catalog.sync import CatalogSync
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import ChannelRow
from compilewatch_server.operations import exporting, history_format, importing
from compilewatch_server.results.derivation import assess_pending
from compilewatch_server.store.privacy import Viewer, read_as
from compilewatch_server.work.polling import Poller


def export(given: ExportArguments) -> None:
    settings, file = given.settings, given.file
    site = settings.site if settings.public_url or settings.subscription else None
    with read_as(Database.configured(settings).read(), Viewer.of(settings, given.private)) as session:
        if left_out := exporting.suites_left_out(session):
            say(
                f"These suites are private, and are left out unless you give --private: {', '.join(left_out)}"
            )
        lines = (f"{line}\n".encode() for line in exporting.export_lines(session, given.note, site=site))
        if file == STANDARD_STREAM:
            sys.stdout.buffer.writelines(lines)
            return
        try:
            with TemporaryDirectory(dir=file.parent) as staging:
                staged = Path(staging, file.name)
                with gzip.open(staged, "wb") if file.suffix == ".gz" else staged.open("wb") as output:
                    output.writelines(lines)
                staged.replace(file)
        except OSError as error:
            raise BadFile(file, None, f"cannot be written: {error.strerror}") from error


def import_(given: ImportArguments) -> None:
    settings, path = given.settings, given.file or BUNDLED_HISTORY
    try:
        database = Database.configured(settings)
        CatalogSync(database, settings, threading.Event()).load()  # Each bug is assessed once, with its runs.
        configured.enlist(database, settings)
        imported = importing.import_lines(database, _lines(path), path, settings.data, settings.site)
        if imported.is_resumed:
            _read_indexes(database, settings)
        assess_pending(database, settings)
    except (DBAPIError, OSError) as error:
        cause = str(error.orig).partition("\n")[0] if isinstance(error, DBAPIError) else error.strerror
        raise CompilewatchError(
            f"the import stopped: {cause}. Nothing is lost; once that is mended, run it again"
        ) from error
    if imported.note:
        say(imported.note)
    if imported.is_resumed:
        say(f"This is the history of {imported.site} itself, so it goes on from here and repeats no alert.")
    elif imported.site:
        why = "this database is in use" if imported.site == settings.site else "that is not this `public_url`"
        say(f"This is the history of {imported.site}. Since {why}, its runs are marked as imported.")
    typer.echo(f"Imported {imported.added} runs; {imported.known} were here already.")


def _read_indexes(database: Database, settings: Settings) -> None:
    """Find the wheels of the channels that were being watched, which an export leaves out.

    An assessment without them would end each unfinished bisection, for lack of a build to run.
    """
    with database.read() as session:
        watched = set(session.scalars(select(ChannelRow.name).where(ChannelRow.polled_at.is_not(None))))
    poller = Poller(database, settings, threading.Event(), is_remote=False)
    for channel in settings.channels(has_gpu=True):
        if channel.name in watched:
            poller.poll(channel)


def _lines(path: Path) -> Iterator[str]:
    try:
        with (
            sys.stdin.buffer if path == STANDARD_STREAM else path.open("rb") as raw,
            io.TextIOWrapper(gzip.open(raw) if path.suffix == ".gz" else raw, "utf-8-sig") as text,
        ):
            while line := text.readline(history_format.MAX_LINE_CHARACTERS + 1):
                yield line
    except UnicodeDecodeError as error:
        raise BadFile(path, None, "an export is UTF-8 text, in a file named .gz if compressed") from error
    except (OSError, EOFError, zlib.error) as error:
        raise BadFile(path, None, getattr(error, "strerror", None) or str(error)) from error
