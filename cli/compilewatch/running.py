"""`up`, `sweep`, `serve`, `worker` and `retry`.

Each imports its half only when it runs, so that a remote worker never loads the server.
"""

import contextlib
import signal
from pathlib import Path
from typing import Annotated

import typer

from compilewatch import logs
from compilewatch.options import ConfigOption, DataOption, say
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import Settings, load_settings
from compilewatch_common.vocabulary import Device

app = typer.Typer(add_completion=False)

PortOption = Annotated[int | None, typer.Option(help="The port to serve on; 8000 by default.")]


@app.command()
def up(config: ConfigOption = None, data: DataOption = None, port: PortOption = None) -> None:
    """Find builds, run the catalog on them, and serve the results, until stopped."""
    settings = begin(config, data, port)
    if settings.fleet.broker:
        raise CompilewatchError("`up` is for one machine; with `fleet.broker` set, run `serve` and `worker`")
    from compilewatch import serving

    with contextlib.suppress(KeyboardInterrupt):
        serving.up(settings)


@app.command()
def sweep(
    config: ConfigOption = None,
    data: DataOption = None,
    channel: Annotated[list[str] | None, typer.Option(help="Only this channel; may be repeated.")] = None,
    torch: Annotated[list[str] | None, typer.Option(help="Only this version; may be repeated.")] = None,
) -> None:
    """Do the same work once, without serving. Exits 1 if anything could not be reached, run or judged."""
    settings = begin(config, data)
    from compilewatch import serving

    raise typer.Exit(0 if serving.sweep(settings, channel or (), torch or ()) else 1)


@app.command()
def serve(config: ConfigOption = None, data: DataOption = None, port: PortOption = None) -> None:
    """Serve the pages and the API. With a broker, also plan the workers' jobs."""
    settings = begin(config, data, port)
    from compilewatch import serving

    with contextlib.suppress(KeyboardInterrupt):
        serving.serve(settings)


@app.command()
def worker(
    config: ConfigOption = None,
    data: DataOption = None,
    device: Annotated[
        Device | None, typer.Option(help="Run only this device's jobs. With a broker, cpu by default.")
    ] = None,
) -> None:
    """Run jobs from the broker until stopped. Without one, be the half of `up` that `serve` is not."""
    settings = begin(config, data)
    with contextlib.suppress(KeyboardInterrupt):
        if settings.fleet.broker:
            from compilewatch_worker.fleet.member import join_fleet

            join_fleet(settings, settings.fleet.broker, device or "cpu")
        else:
            from compilewatch import serving

            serving.work_locally(settings, device)


@app.command()
def retry(
    bugs: Annotated[list[str] | None, typer.Argument(help="Bug ids; everything by default.")] = None,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Hand out again what was set aside for killing workers."""
    from compilewatch_server.db.engine import Database
    from compilewatch_server.store import set_aside
    from compilewatch_server.store.references import find_bugs

    with Database.configured(load_settings(config, data)).write() as session:
        ids = [key for text in bugs or () for key in find_bugs(session, text)[:1] or [text]]
        released = set_aside.retry(session, ids)
        for bug in sorted(set(ids) - {each.bug for each in released}):
            raise CompilewatchError(f"{bug} is not set aside")
    for each in released:
        say(f"{each.subject} will be tried again on {each.channel} {each.build}")
    if not released:
        say("Nothing is set aside")


def begin(config: Path | None, data: Path | None, port: int | None = None) -> Settings:
    """Load the settings, set up the log, and make SIGTERM clean up as Ctrl-C does."""
    settings = load_settings(config, data, port=port)
    logs.configure(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return settings
