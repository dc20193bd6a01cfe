"""Puts a remote worker together, and keeps it going until it is interrupted."""

import contextlib
import logging
import platform
import re
import socket
import threading
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError
from pydantic import SecretStr
from redis import RedisError

from compilewatch_common.broker import TASK, celery_app, device_queue, own_queue, redis_of, sign_of_life
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.fleet import Heartbeat
from compilewatch_common.http import Api
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import Device
from compilewatch_worker.fleet.fitness import Fitness
from compilewatch_worker.fleet.patience import Patience
from compilewatch_worker.fleet.runner import Runner
from compilewatch_worker.fleet.server_client import ServerClient
from compilewatch_worker.fleet.spool import Spool
from compilewatch_worker.running.worker import Worker
from compilewatch_worker.system.gpu import runs_at_once

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5
_FAREWELL_SECONDS = 4
_REQUEST_SECONDS = 30


def join_fleet(settings: Settings, broker: SecretStr, device: Device, until_idle: bool = False) -> None:
    """Take jobs from the broker until a KeyboardInterrupt, then hand back the current one.

    With `until_idle`, also return once the server has nothing for this worker.
    """
    if settings.fleet.token is None:
        raise CompilewatchError(
            "a worker needs `fleet.token`: the server's own, or one with the scope `worker`"
        )
    stopping, app = threading.Event(), celery_app(broker)
    server, slots = settings.fleet.server or settings.site, runs_at_once(settings.jobs, device)
    client = Api(server, _REQUEST_SECONDS, settings.fleet.token.get_secret_value())
    with (
        contextlib.closing(Worker(settings)) as worker,
        contextlib.closing(Spool(settings.data / "spool")) as spool,
    ):
        # The spool's name outlives a restart, and so tells the server at once that the last job was lost.
        host = re.sub(r"[^A-Za-z0-9.-]", "-", socket.gethostname())
        name = spool.folder.name.replace("worker", host, 1)
        log.info("Worker %s takes %s jobs and reports to %s", name, device, server)
        fitness = Fitness(settings, device, app)
        beat = Heartbeat(
            worker=name,
            devices=[device],
            machine=platform.machine(),
            slots=slots,
            problem=fitness.problem(),
            until_idle=until_idle,
        )
        server_client = ServerClient(client, spool, beat, stopping)
        runner = Runner(worker, spool, server_client, fitness, stopping)
        queues = [own_queue(name), device_queue(device)]
        threads = [
            threading.Thread(target=server_client.run, name="server_client", daemon=True),
            threading.Thread(target=_consume, args=(app, queues, runner), name="jobs", daemon=True),
        ]
        try:
            for thread in threads:
                thread.start()
            _watch(threads, runner, app, Patience(settings.fleet.lease) if until_idle else None)
        finally:
            stopping.set()
            fitness.show(is_healthy=False)
            server_client.leave(_FAREWELL_SECONDS)


def _watch(threads: list[threading.Thread], runner: Runner, app: Celery, patience: Patience | None) -> None:
    """Look after the worker. If it has a `patience`, return once it is no longer needed."""
    fitness, server_client, said = runner.fitness, runner.server, None
    while all(thread.is_alive() for thread in threads):
        problem = fitness.problem()
        server_client.say(problem=problem)
        if fitness.has_lost_gpu:
            raise CompilewatchError(f"the worker stops, so that it can be restarted: {problem}")
        problem = problem or server_client.refusal
        if problem != said:
            log.warning("This worker takes %s", f"no jobs: {problem}" if problem else "jobs again")
            said = problem
        fitness.show(is_healthy=not problem)
        runner.spool.tend()
        runner.drop_if_closed()
        if patience:
            if server_client.is_dismissed and not problem:
                log.info("The fleet has nothing more for this worker")
                return
            patience.check(server_client.complaint or problem, runner.has_job)
        _show_life(app, server_client)
        threads[0].join(_CHECK_SECONDS)
    raise CompilewatchError("the worker has broken down; the cause is above")


def _show_life(app: Celery, server_client: ServerClient) -> None:
    """Tell the broker of a job that the server is not hearing of, so that it is not taken for deadly."""
    if job := server_client.unheard_job:
        with contextlib.suppress(OperationalError, RedisError), redis_of(app) as redis:
            # The server asks for four heartbeats in a lease, so this is gone before a dead worker's lease is.
            redis.set(sign_of_life(job), 1, px=round(2000 * server_client.interval))


def _consume(app: Celery, queues: list[str], runner: Runner) -> None:
    """Run Celery's worker, and its tasks, in this thread, without its signal handlers and logging."""

    @app.task(name=TASK, shared=False)
    def run(message: str) -> None:
        runner.receive(message)

    runner.wait_until_ready()
    app.set_current()
    quiet: dict[str, Any] = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    app.WorkController(queues=queues, pool="solo", concurrency=1, **quiet).start()
