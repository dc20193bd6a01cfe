"""Printing to the terminal, and ending a command with a message."""

import contextlib
import sys
from collections.abc import Iterator

import typer

from compilewatch_common.errors import CompilewatchError


def inert(text: str) -> str:
    """Replace the characters of strangers' text that a terminal would act on."""
    return "".join(char if char.isprintable() or char in "\n\t" else "\ufffd" for char in text)


def say(text: str) -> None:
    """Print progress or a complaint to standard error, leaving standard output to results."""
    typer.echo(inert(text), sys.stderr)  # Left to choose, `echo` would write past a progress bar.


@contextlib.contextmanager
def exiting_on_error(status: int) -> Iterator[None]:
    """Print an error that the user can act on, and exit with this status."""
    try:
        yield
    except (CompilewatchError, OSError) as error:
        say(f"error: {error}")
        raise typer.Exit(status) from error
