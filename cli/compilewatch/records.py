"""`export`, `import` and `token`: the commands that work on the database alone."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from sqlalchemy.exc import DBAPIError

from compilewatch.options import ConfigOption, DataOption, inert, say
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.resources import BUNDLED_HISTORY
from compilewatch_common.settings import load_settings
from compilewatch_server.alerts import subscriptions
from compilewatch_server.app.service import Service
from compilewatch_server.db.engine import Database
from compilewatch_server.operations import exporting, history_format, importing
from compilewatch_server.store import tokens
from compilewatch_server.store.privacy import Viewer, read_as

app = typer.Typer(add_completion=False)
token_app = typer.Typer(no_args_is_help=True, help="Manage the tokens that the API's writes need.")
app.add_typer(token_app, name="token")

_STANDARD_STREAM = Path("-")

ScopeOption = Annotated[
    list[str] | None,
    typer.Option(help=f"One of {', '.join(tokens.SCOPES)}; may be repeated. By default, the first three."),
]


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="Compressed if it ends in .gz.")] = _STANDARD_STREAM,
    note: Annotated[str, typer.Option(help="How the history was made, for whoever imports it.")] = "",
    private: Annotated[
        bool, typer.Option("--private", help="Include private suites, with their source and logs.")
    ] = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Write the history as JSON Lines, to a file or to standard output."""
    settings = load_settings(config, data)
    with read_as(Database.configured(settings).read(), Viewer.of(settings, private)) as session:
        if left_out := exporting.suites_left_out(session):
            say(
                f"These suites are private, and are left out unless you give --private: {', '.join(left_out)}"
            )
        lines = (f"{line}\n".encode() for line in exporting.export_lines(session, note))
        if file == _STANDARD_STREAM:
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


@app.command("import")
def import_(
    file: Annotated[Path | None, typer.Argument(help="An export, or - for standard input.")] = None,
    bundled: Annotated[bool, typer.Option("--bundled", help="The sweep of every minor release.")] = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Add an exported history to this one. Runs that are here already are left alone."""
    if (file is not None) == bundled:
        raise CompilewatchError("name a file to import, or give --bundled")
    path = file or BUNDLED_HISTORY
    settings = load_settings(config, data)
    try:
        service = Service(settings)
        imported = importing.import_lines(service.database, _lines(path), path, settings.data)
        service.assess()
    except (DBAPIError, OSError) as error:
        cause = str(error.orig).partition("\n")[0] if isinstance(error, DBAPIError) else error.strerror
        raise CompilewatchError(
            f"the import stopped: {cause}. Nothing is lost; once that is mended, run it again"
        ) from error
    if imported.note:
        say(imported.note)
    typer.echo(f"Imported {imported.added} runs; {imported.known} were here already.")


def _lines(path: Path) -> Iterator[str]:
    try:
        with (
            sys.stdin.buffer if path == _STANDARD_STREAM else path.open("rb") as raw,
            io.TextIOWrapper(gzip.open(raw) if path.suffix == ".gz" else raw, "utf-8-sig") as text,
        ):
            while line := text.readline(history_format.MAX_LINE_CHARACTERS + 1):
                yield line
    except UnicodeDecodeError as error:
        raise BadFile(path, None, "an export is UTF-8 text, in a file named .gz if compressed") from error
    except (OSError, EOFError, zlib.error) as error:
        raise BadFile(path, None, getattr(error, "strerror", None) or str(error)) from error


@token_app.command("create")
def create_token(
    name: str, scope: ScopeOption = None, config: ConfigOption = None, data: DataOption = None
) -> None:
    """Make a token and print it. It cannot be shown again."""
    scopes = " ".join(scope).replace(",", " ").split() if scope else tokens.USUAL_SCOPES
    with Database.configured(load_settings(config, data)).write() as session:
        token = tokens.create(session, name, scopes)
    typer.echo(token)


@token_app.command("list")
def list_tokens(config: ConfigOption = None, data: DataOption = None) -> None:
    """Print each token's name, when it was made, and its scopes."""
    with Database.configured(load_settings(config, data)).read() as session:
        for row in tokens.every(session):
            typer.echo(inert(f"{row.name}\t{row.created_at:%Y-%m-%d %H:%M} UTC\t{row.scopes}"))


@token_app.command("revoke")
def revoke_token(
    name: str,
    hand_over: Annotated[str | None, typer.Option(help="Give its subscriptions to this token.")] = None,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Make a token useless at once, and end its subscriptions or hand them over."""
    with Database.configured(load_settings(config, data)).write() as session:
        count = subscriptions.revoke_token(session, name, hand_over)
    if count:
        say(f"Subscriptions {f'handed over to {hand_over}' if hand_over else 'ended'}: {count}")
