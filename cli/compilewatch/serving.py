"""`up`, `serve` and `sweep`, and a `worker` that has no broker: the commands that plan or serve."""

import contextlib
import gc
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator, Sequence

import typer
import uvicorn
from pydantic import SecretStr
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from compilewatch.arguments.watching import ServeArguments, SweepArguments, UpArguments
from compilewatch.lasting import begin
from compilewatch.progress import Display, displayed
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.fleet import HEARTBEAT_PATH, RESULTS_PATH
from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_common.vocabulary import Device
from compilewatch_server.alerts import sender
from compilewatch_server.app import upkeep
from compilewatch_server.app.loop import Loop, local_loop
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from compilewatch_server.db.engine import Database
from compilewatch_server.work.celery_carrier import Broker, CeleryCarrier
from compilewatch_server.work.leadership import Leadership
from compilewatch_worker.running.worker import Worker
from compilewatch_worker.system.machine import gpu_problem, has_gpu, inspect_machine

log = logging.getLogger(__name__)

_TAKEOVER_SECONDS = 2
"""A planner that was just killed may take a moment to lose its lock."""
_ROLL_CALL_SECONDS = 3
"""Workers that find no server try again every second."""
_GPU_SECONDS = 60


def up(given: UpArguments) -> None:
    settings = begin(given)
    with contextlib.suppress(KeyboardInterrupt):
        inspect_machine()
        with _listening(settings) as listener, _one_machine(settings) as (service, loop):
            loop.start()
            _serve(service, listener)


def serve(given: ServeArguments) -> None:
    settings = begin(given)
    with (
        contextlib.suppress(KeyboardInterrupt),
        _listening(settings) as listener,
        Service(settings) as service,
    ):
        leadership = None
        if broker := settings.fleet.broker:
            leadership = service.hold(Leadership(settings, service.database, "planner"))
            carrier = CeleryCarrier(service.ledger, settings, leadership, Broker(broker))
            Loop(service, carrier, settings.channels(has_gpu=False)).start()
        _serve(service, listener, leadership)


def work_locally(settings: Settings, device: Device | None) -> None:
    if device == "cuda" and (problem := gpu_problem()):
        raise CompilewatchError(f"this machine has no working GPU: {problem}")
    with _one_machine(settings, device=device) as (service, loop):
        loop.start()
        upkeep.start(service)
        while not service.stopping.wait(_GPU_SECONDS):
            # A container gets its GPU back only by starting again.
            if device == "cuda" and (problem := gpu_problem()):
                raise CompilewatchError(
                    f"the worker stops, so that it can be restarted: it has no working GPU: {problem}"
                )


def sweep(given: SweepArguments) -> None:
    settings, names, versions = begin(given), given.channel or (), given.torch or ()
    with contextlib.ExitStack() as stack:
        if broker := settings.fleet.broker:
            planning = _through_fleet(settings, broker, names, versions)
        else:
            planning = _one_machine(settings, names, versions, display=stack.enter_context(displayed()))
        service, loop = stack.enter_context(planning)
        is_complete = loop.sweep()
        sender.drain(service.database, settings, service.stopping)
    raise typer.Exit(0 if is_complete else 1)


@contextlib.contextmanager
def _one_machine(
    settings: Settings,
    names: Sequence[str] = (),
    versions: Sequence[str] = (),
    device: Device | None = None,
    display: Display | None = None,
) -> Iterator[tuple[Service, Loop]]:
    channels = [each for each in _channels(settings, has_gpu(), names) if device in (None, each.device)]
    with (
        contextlib.closing(Worker(settings)) as worker,
        _planning_alone(settings) as (service, _),
        local_loop(
            service, display.following(worker.run) if display else worker.run, channels, versions
        ) as loop,
    ):
        try:
            yield service, loop
        finally:
            service.stop()  # Before the worker leaves, or the loop would hand it another job.


@contextlib.contextmanager
def _through_fleet(
    settings: Settings, broker: SecretStr, names: Sequence[str], versions: Sequence[str]
) -> Iterator[tuple[Service, Loop]]:
    """Plan for a fleet, serving only the two routes that workers post to."""
    channels = _channels(settings, True, names)
    with _planning_alone(settings) as (service, leadership), _listening(settings) as listener:
        app = create_app(service.web)
        server = _server(Router([Route(path, app) for path in (HEARTBEAT_PATH, RESULTS_PATH)]))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        carrier = CeleryCarrier(service.ledger, settings, leadership, Broker(broker))
        try:
            if settings.channel is None and not names:
                time.sleep(_ROLL_CALL_SECONDS)
                with service.database.read() as session:
                    channels = settings.channels(
                        any("cuda" in each.devices for each in carrier.workers(session))
                    )
            yield service, Loop(service, carrier, channels, versions)
        finally:
            server.should_exit = True
            thread.join()


def _channels(settings: Settings, gpu: bool, names: Sequence[str]) -> list[ChannelSettings]:
    known = {channel.name: channel for channel in settings.channels(gpu)}
    for name in set(names) - known.keys():
        raise CompilewatchError(f"there is no channel {name}; there are: {', '.join(known)}")
    return [channel for name, channel in known.items() if not names or name in names]


@contextlib.contextmanager
def _planning_alone(settings: Settings) -> Iterator[tuple[Service, Leadership]]:
    """Hold the planner's lock. End the command if another process gets it, as when PostgreSQL restarts."""
    # The lock comes before the service, which would load our catalog over the other planner's.
    database = Database.configured(settings)
    database.engine.dispose()
    leadership = Leadership(settings, database, "planner")
    place = settings.data if database.is_sqlite else "this database"
    taken = CompilewatchError(f"another `up`, `sweep`, `worker` or `serve` is at work in {place}")
    if not leadership.renew():
        time.sleep(_TAKEOVER_SECONDS)
        if not leadership.renew():
            raise taken

    def watch() -> float:
        if not leadership.is_anothers:
            return 1
        os.kill(os.getpid(), signal.SIGTERM)
        return threading.TIMEOUT_MAX

    try:
        with Service(settings) as service:
            service.hold(leadership)
            service.repeat("planner watch", watch)
            yield service, leadership
    finally:
        leadership.resign()
        if leadership.is_anothers:
            raise taken


def _listening(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        place = f"{settings.host}:{settings.port}"
        raise CompilewatchError(f"cannot serve on {place}: {error.strerror}; try --port") from error
    # asyncio does this only for sockets of its own making. Without it, each answer waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _serve(service: Service, listener: socket.socket, leadership: Leadership | None = None) -> None:
    settings = service.settings
    upkeep.start(service)
    upkeep.follow_github(service, leadership)
    log.info("Serving http://%s:%d (data in %s)", settings.host, settings.port, settings.data)
    server = _server(create_app(service.web))
    # A page makes tens of thousands of short-lived objects. By default, every few pages would have the
    # collector walk all that was imported.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    server.run([listener])


def _server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(app, log_config=None, log_level="warning", timeout_graceful_shutdown=3)
    )
