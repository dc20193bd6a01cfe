"""Options and terminal output that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", envvar="COMPILEWATCH_CONFIG", help="The TOML configuration file."),
]
DataOption = Annotated[
    Path | None, typer.Option("--data", help="The folder for the database and the installed builds.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
OneJsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
ScriptArgument = Annotated[str, typer.Argument(help="A file, or a bug's id.", show_default=False)]


def inert(text: str) -> str:
    """Replace the characters of strangers' text that a terminal would act on."""
    return "".join(char if char.isprintable() or char in "\n\t" else "\ufffd" for char in text)


def say(text: str) -> None:
    """Print progress or a complaint to standard error, leaving standard output to results."""
    typer.echo(inert(text), sys.stderr)  # Left to choose, `echo` would write past a progress bar.
