"""The command line's entry point.

A command's module is imported only when it is used: the server's libraries take over a second to load,
and `check` and `add` should not wait for them.
"""

import importlib
from typing import Any

import typer
from typer.core import TyperGroup

from compilewatch import logs
from compilewatch.options import say
from compilewatch_common.errors import CompilewatchError

_MODULE_BY_COMMAND = {
    **dict.fromkeys(("up", "sweep", "serve", "worker", "retry"), "running"),
    "check": "check",
    "explain": "explain",
    "vary": "vary",
    "try": "trying",
    "exposure": "exposure",
    "lock": "lock",
    "add": "add",
    "bisect": "bisect",
    **dict.fromkeys(("export", "import", "token"), "records"),
    **dict.fromkeys(("migrate", "backup", "restore", "copy"), "maintenance"),
}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULE_BY_COMMAND)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _MODULE_BY_COMMAND:
            return None
        module = importlib.import_module(f"compilewatch.{_MODULE_BY_COMMAND[cmd_name]}")
        return typer.main.get_group(module.app).commands[cmd_name]

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, typer.Exit):
            raise
        except (CompilewatchError, OSError) as error:
            say(f"error: {error}")
            raise typer.Exit(2) from error
        except Exception as error:
            from sqlalchemy.exc import OperationalError

            if not isinstance(error, OperationalError):
                raise
            say(f"error: the database cannot be used: {str(error.orig).splitlines()[0]}")
            raise typer.Exit(2) from error


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Re-run known torch.compile bugs on every PyTorch nightly and release."""
    logs.start()
