"""`migrate`, `backup`, `restore` and `copy`: the commands that look after a database."""

from pathlib import Path
from typing import Annotated

import typer

from compilewatch.options import ConfigOption, DataOption, say
from compilewatch_common.settings import load_settings
from compilewatch_server.database import Database

app = typer.Typer(add_completion=False)


@app.command()
def migrate(config: ConfigOption = None, data: DataOption = None) -> None:
    """Create the tables, or bring them up to this release, and exit."""
    Database.configured(load_settings(config, data))
    say("The database is up to date.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="The file to write.")]) -> None:
    """Write the database and your own bugs to one file."""
    raise NotImplementedError


@app.command()
def restore(file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")]) -> None:
    """Load a backup."""
    raise NotImplementedError


@app.command()
def copy() -> None:
    """Copy everything from SQLite to PostgreSQL."""
    raise NotImplementedError
