"""`up`, `sweep` and `serve`: the commands that keep a database."""

import contextlib
import logging
import signal
import socket
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
import uvicorn
from filelock import FileLock, Timeout

from compilewatch.options import ConfigOption, DataOption
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import Settings, load_settings
from compilewatch_server.dispatch import Dispatcher
from compilewatch_server.github_sync import GitHubSync
from compilewatch_server.service import Service
from compilewatch_server.web.app import create_app
from compilewatch_worker.machine import has_gpu, inspect_machine
from compilewatch_worker.worker import Worker

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)

PortOption = Annotated[int | None, typer.Option(help="The port to serve on; 8000 by default.")]


@app.command()
def up(config: ConfigOption = None, data: DataOption = None, port: PortOption = None) -> None:
    """Find builds, run the catalog on them, and serve the results, until stopped."""
    settings = load_settings(config, data, port=port)
    inspect_machine()
    with _listening(settings) as listener, _dispatching(settings) as (service, dispatcher):
        dispatcher.start()
        _serve(service, listener)


@app.command()
def sweep(
    config: ConfigOption = None,
    data: DataOption = None,
    channel: Annotated[list[str] | None, typer.Option(help="Only this channel; may be repeated.")] = None,
    torch: Annotated[list[str] | None, typer.Option(help="Only this version; may be repeated.")] = None,
) -> None:
    """Do the same work once, without serving. Exits 1 if a channel was unreachable or infra remains."""
    with _dispatching(load_settings(config, data), channel or (), torch or ()) as (_, dispatcher):
        is_complete = dispatcher.sweep()
    raise typer.Exit(0 if is_complete else 1)


@app.command()
def serve(config: ConfigOption = None, data: DataOption = None, port: PortOption = None) -> None:
    """Serve the pages and the API, without running anything."""
    settings = load_settings(config, data, port=port)
    with _listening(settings) as listener:
        _serve(Service(settings), listener)


@contextlib.contextmanager
def _dispatching(
    settings: Settings, names: Sequence[str] = (), versions: Sequence[str] = ()
) -> Iterator[tuple[Service, Dispatcher]]:

    gpu = has_gpu()
    channels = [channel for channel in settings.channels(gpu) if not names or channel.name in names]
    for name in set(names) - {channel.name for channel in channels}:
        known = ", ".join(channel.name for channel in settings.channels(gpu))
        raise CompilewatchError(f"there is no channel {name}; there are: {known}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        worker = stack.enter_context(contextlib.closing(Worker(settings)))
        try:
            stack.enter_context(FileLock(settings.data / "planner.lock", timeout=2))
        except Timeout as error:
            raise CompilewatchError(f"another `up` or `sweep` is at work in {settings.data}") from error
        service = Service(settings)
        stack.callback(service.stop)
        yield service, Dispatcher(service, worker.run, channels, versions)


def _listening(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        place = f"{settings.host}:{settings.port}"
        raise CompilewatchError(f"cannot serve on {place}: {error.strerror}; try --port") from error


def _serve(service: Service, listener: socket.socket) -> None:

    service.watch_catalog()
    settings = service.settings
    if search := settings.github.search:
        service.repeat("github", GitHubSync(service, search).step)
    log.info("Serving http://%s:%d (data in %s)", settings.host, settings.port, settings.data)
    config = uvicorn.Config(create_app(service), log_level="warning", timeout_graceful_shutdown=3)
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
