"""The arguments of the commands that work on the database alone: history, tokens and upkeep."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from compilewatch.arguments.base import STANDARD_STREAM, Arguments, require_file
from compilewatch_common.errors import CompilewatchError, Conflict
from compilewatch_common.scopes import SCOPES, USUAL_SCOPES, Scope, read_scopes

ReplaceOption = Annotated[bool, typer.Option("--replace", help="Discard what is there already.")]


@dataclass(kw_only=True)
class ExportArguments(Arguments):
    """Write the history as JSON Lines, to a file or to standard output."""

    file: Annotated[Path, typer.Argument(help="Compressed if it ends in .gz.")] = STANDARD_STREAM
    note: Annotated[str, typer.Option(help="How the history was made, for whoever imports it.")] = ""
    private: Annotated[
        bool, typer.Option("--private", help="Include private suites, with their source and logs.")
    ] = False


@dataclass(kw_only=True)
class ImportArguments(Arguments):
    """Add an exported history to this one. Runs that are here already are left alone."""

    file: Annotated[Path | None, typer.Argument(help="An export, or - for standard input.")] = None
    bundled: Annotated[bool, typer.Option("--bundled", help="The sweep of every minor release.")] = False

    def refuse_mistakes(self) -> None:
        if (self.file is not None) == self.bundled:
            raise CompilewatchError("name a file to import, or give --bundled")
        if self.file:
            require_file(self.file)


@dataclass(kw_only=True)
class CreateTokenArguments(Arguments):
    """Make a token and print it. It cannot be shown again."""

    name: Annotated[str, typer.Argument()]
    scope: Annotated[
        list[str] | None,
        typer.Option(help=f"One of {', '.join(SCOPES)}; may be repeated. By default, the first three."),
    ] = None

    def refuse_mistakes(self) -> None:
        _ = self.scopes

    @property
    def scopes(self) -> tuple[Scope, ...]:
        return read_scopes(" ".join(self.scope).replace(",", " ").split()) if self.scope else USUAL_SCOPES


@dataclass(kw_only=True)
class ListTokensArguments(Arguments):
    """Print each token's name, when it was made, and its scopes."""


@dataclass(kw_only=True)
class RevokeTokenArguments(Arguments):
    """Make a token useless at once, and end its subscriptions or hand them over."""

    name: Annotated[str, typer.Argument()]
    hand_over: Annotated[str | None, typer.Option(help="Give its subscriptions to this token.")] = None


@dataclass(kw_only=True)
class MigrateArguments(Arguments):
    """Create the tables, or bring them up to this release, and exit."""


@dataclass(kw_only=True)
class BackupArguments(Arguments):
    """Write the whole database and your own bugs to one file. Servers may keep running."""

    file: Annotated[Path, typer.Argument(help="The .tar.gz to write, or - for standard output.")]
    replace: ReplaceOption = False

    def refuse_mistakes(self) -> None:
        path = self.file
        if path == STANDARD_STREAM:
            if sys.stdout.isatty():
                raise CompilewatchError("a backup is not for the terminal; send it to a file")
        elif not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise CompilewatchError(f"{path} is no place for a file")
        elif path.exists() and not self.replace:
            raise Conflict(f"{path} exists already; --replace overwrites it")


@dataclass(kw_only=True)
class RestoreArguments(Arguments):
    """Load a backup into SQLite or PostgreSQL, whichever it came from. Stop the servers first."""

    file: Annotated[Path, typer.Argument(help="What `backup` wrote, or - for standard input.")]
    replace: ReplaceOption = False

    def refuse_mistakes(self) -> None:
        require_file(self.file)


@dataclass(kw_only=True)
class CopyArguments(Arguments):
    """Copy everything from the data folder's SQLite file to the configured PostgreSQL database."""

    replace: ReplaceOption = False

    def read_inputs(self) -> None:
        if not self.settings.database:
            raise CompilewatchError("name the PostgreSQL database in `database` or COMPILEWATCH_DATABASE")
