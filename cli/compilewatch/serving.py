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
from compilewatch.time_limit import TimeLimit
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.fleet import HEARTBEAT_PATH, RESULTS_PATH
from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_common.vocabulary import Device
from compilewatch_server.alerts import sender
from compilewatch_server.app import sweeping, upkeep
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
            Loop(service, carrier, settings.channels(has_gpu=False), follows_gpus=True).start()
        _serve(service, listener, leadership)


def work_locally(settings: Settings, device: Device | None) -> None:
    """Plan and run jobs on this machine until stopped."""
    with _one_machine(settings, device=device) as (service, loop):
        loop.start()
        upkeep.start(service)
        while not service.stopping.wait(_GPU_SECONDS):
            # A container gets its GPU back only by starting again.
            if device == "cuda" and (problem := gpu_problem()):
                raise CompilewatchError(
                    f"the worker stops, so that it can be restarted: it has no working GPU: {problem}"
                )


def work_until_idle(settings: Settings, device: Device | None) -> None:
    """Plan and run jobs on this machine until none is left, which is a sweep."""
    with _one_machine(settings, device=device) as (service, loop):
        swept = sweeping.sweep(service, loop, device)
        sender.drain(service.database, settings, service.stopping)
    raise typer.Exit(0 if swept.is_well else 1)


def sweep(given: SweepArguments) -> None:
    settings, names, versions, device = begin(given), given.channel or (), given.torch or (), given.device
    with TimeLimit(given.started_at, given.seconds) as limit, contextlib.ExitStack() as stack:
        if broker := settings.fleet.broker:
            planning = _through_fleet(settings, broker, names, versions, device)
        else:
            planning = _one_machine(settings, names, versions, device, stack.enter_context(displayed()))
        service, loop = stack.enter_context(planning)
        swept = sweeping.sweep(service, loop, device, limit.work_ends_at)
        status = 0 if swept.is_well else 1
        if not given.no_alerts:
            limit.if_time_runs_out(status, "The time is up. Alerts that were not sent stay in the outbox")
            _send_alerts(service, limit.seconds_left)
        limit.if_time_runs_out(status, "")
        if swept.is_cut_short:
            limit.exit(status)
    raise typer.Exit(status)


def _send_alerts(service: Service, seconds: float) -> None:
    """Send what is due. A receiver that hangs is given up on while there is still time to record that."""
    settings = service.settings
    timeout = min(settings.alerts.timeout, max(seconds - 1, 1))
    hurried = settings.model_copy(update={"alerts": settings.alerts.model_copy(update={"timeout": timeout})})
    sender.drain(service.database, hurried, service.stopping)


@contextlib.contextmanager
def _one_machine(
    settings: Settings,
    names: Sequence[str] = (),
    versions: Sequence[str] = (),
    device: Device | None = None,
    display: Display | None = None,
) -> Iterator[tuple[Service, Loop]]:
    if device == "cuda" and (problem := gpu_problem()):
        raise CompilewatchError(f"this machine has no working GPU: {problem}")
    channels = _channels(settings, device is not None or has_gpu(), names, device)
    with (
        contextlib.closing(Worker(settings)) as worker,
        _planning_alone(settings) as (service, _),
        local_loop(
            service,
            display.following(worker.run) if display else worker.run,
            channels,
            versions,
            device=device,
        ) as loop,
    ):
        try:
            yield service, loop
        finally:
            service.stop()  # Before the worker leaves, or the loop would hand it another job.


@contextlib.contextmanager
def _through_fleet(
    settings: Settings,
    broker: SecretStr,
    names: Sequence[str],
    versions: Sequence[str],
    device: Device | None,
) -> Iterator[tuple[Service, Loop]]:
    """Plan for a fleet, serving only the two routes that workers post to."""
    channels = _channels(settings, True, names, device)
    follows_gpus = settings.channel is None and not (names or device)
    with _planning_alone(settings) as (service, leadership), _listening(settings) as listener:
        app = create_app(service.web)
        server = _server(Router([Route(path, app) for path in (HEARTBEAT_PATH, RESULTS_PATH)]))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        carrier = CeleryCarrier(service.ledger, settings, leadership, Broker(broker))
        try:
            if follows_gpus:
                time.sleep(_ROLL_CALL_SECONDS)
                with service.database.read() as session:
                    channels = settings.channels(
                        any("cuda" in each.devices for each in carrier.workers(session))
                    )
            yield (
                service,
                Loop(service, carrier, channels, versions, device=device, follows_gpus=follows_gpus),
            )
        finally:
            server.should_exit = True
            thread.join()


def _channels(
    settings: Settings, gpu: bool, names: Sequence[str], device: Device | None
) -> list[ChannelSettings]:
    """Choose the channels that `--channel` and `--device` ask for, and refuse a choice that cannot be met."""
    known = {channel.name: channel for channel in settings.channels(gpu)}
    for name in names:
        if name not in known:
            raise CompilewatchError(f"there is no channel {name}; there are: {', '.join(known)}")
        if device not in (None, known[name].device):
            raise CompilewatchError(f"the channel {name} is for {known[name].device}, and not for {device}")
    asked = [channel for name, channel in known.items() if not names or name in names]
    chosen = [channel for channel in asked if device in (None, channel.device)]
    if device and not chosen:
        raise CompilewatchError(f"there is no channel for {device}; there are: {', '.join(known) or 'none'}")
    return chosen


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
