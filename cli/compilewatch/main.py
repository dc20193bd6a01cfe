"""The command line's entry point."""

import logging
from typing import Any

import typer
from typer.core import TyperGroup

from compilewatch.add import add
from compilewatch.check import check
from compilewatch.options import inert, say
from compilewatch.running import serve, sweep, up
from compilewatch_common.errors import CompilewatchError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except CompilewatchError as error:
            say(f"error: {error}")
            raise typer.Exit(2) from error


class _InertFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return inert(super().format(record))


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (up, sweep, serve, check, add):
    app.command()(command)


@app.callback()
def main() -> None:
    """Re-run known torch.compile bugs on every PyTorch nightly and release."""
    handler = logging.StreamHandler()
    handler.setFormatter(_InertFormatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    for package in ("compilewatch", "compilewatch_server"):
        logging.getLogger(package).setLevel(logging.INFO)
