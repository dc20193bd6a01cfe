"""The command line's entry point: the list of commands, and how one is started.

A command is a dataclass of `arguments/` and a function that takes one. The function's module is imported only
once the arguments are accepted, so `--help` and a refusal never wait for the server or the worker to load.
"""

import contextlib
import dataclasses
import gc
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from compilewatch.arguments import catalog, database, delivering, judging, publishing, watching
from compilewatch.arguments.base import Arguments
from compilewatch.terminal import exiting_on_error, say
from compilewatch_common.errors import CompilewatchError

COMMANDS: dict[str, tuple[type[Arguments], str]] = {
    "up": (watching.UpArguments, "serving:up"),
    "sweep": (watching.SweepArguments, "serving:sweep"),
    "serve": (watching.ServeArguments, "serving:serve"),
    "worker": (watching.WorkerArguments, "working:work"),
    "publish": (publishing.PublishArguments, "publish:publish"),
    "deliver": (delivering.DeliverArguments, "deliver:deliver"),
    "retry": (watching.RetryArguments, "maintenance:retry"),
    "check": (judging.CheckArguments, "check:check"),
    "explain": (judging.ExplainArguments, "explain:explain"),
    "vary": (judging.VaryArguments, "vary:vary"),
    "try": (judging.TryArguments, "trying:try_patch"),
    "exposure": (judging.ExposureArguments, "exposure:exposure"),
    "lock": (catalog.LockArguments, "lock:lock"),
    "add": (catalog.AddArguments, "add:add"),
    "bisect": (judging.BisectArguments, "bisect:bisect"),
    "export": (database.ExportArguments, "records:export"),
    "import": (database.ImportArguments, "records:import_"),
    "token create": (database.CreateTokenArguments, "tokens:create"),
    "token list": (database.ListTokensArguments, "tokens:list_"),
    "token revoke": (database.RevokeTokenArguments, "tokens:revoke"),
    "migrate": (database.MigrateArguments, "maintenance:migrate"),
    "backup": (database.BackupArguments, "maintenance:backup"),
    "restore": (database.RestoreArguments, "maintenance:restore"),
    "copy": (database.CopyArguments, "maintenance:copy"),
}
"""Each command's arguments, and the module and function of this package that carry it out."""
_GROUPS = {"token": "Manage the tokens that the API's writes need."}


def _command(arguments: type[Arguments], function: str) -> Callable[..., None]:
    """Make the function that Typer reads a command's parameters and help from, and calls."""

    def run(**values: Any) -> None:
        with exiting_on_error(arguments.refusal_status), _loading():
            given = arguments(**values)
        with _loading():
            from compilewatch import logs

            work = pkgutil.resolve_name(f"compilewatch.{function}")
        logs.start()
        work(given)

    shared = {field.name for field in dataclasses.fields(Arguments)}
    parameters = sorted(
        inspect.signature(arguments).parameters.values(), key=lambda each: each.name in shared
    )
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__doc__ = arguments.__doc__
    return run


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    """Keep the garbage collector away from what imports make. It stays for good, so a search is wasted."""
    loaded = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > loaded:
            gc.freeze()
        gc.enable()


class _Commands(TyperGroup):
    """Builds only the command that is asked for, and words the errors that reach the top."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys(name.split()[0] for name in COMMANDS))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.list_commands(ctx):
            return None
        built = typer.Typer(name=cmd_name, add_completion=False)
        if cmd_name in _GROUPS:
            built.callback(no_args_is_help=True, help=_GROUPS[cmd_name])(lambda: None)
        for name, command in COMMANDS.items():
            if name.split()[0] == cmd_name:
                built.command(name.split()[-1])(_command(*command))
        return typer.main.get_command(built)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, typer.Exit):
            raise
        except (CompilewatchError, OSError) as error:
            say(f"error: {error}")
            raise typer.Exit(2) from error
        except Exception as error:
            # Usage errors pass through here too, and must not wait for SQLAlchemy to load.
            errors = sys.modules.get("sqlalchemy.exc")
            if not (errors and isinstance(error, errors.OperationalError)):
                raise
            say(f"error: the database cannot be used: {str(error.orig).splitlines()[0]}")
            raise typer.Exit(2) from error


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        typer.echo(f"compilewatch {metadata.version('compilewatch')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Re-run known torch.compile bugs on every PyTorch nightly and release."""
