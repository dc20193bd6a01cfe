"""A real process that assesses and delivers, and kills itself at a chosen point."""

import multiprocessing
import os
import signal

from compilewatch_server.alerts import content, outbox, sender
from compilewatch_server.app.service import Service

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([sender.__name__, "pytest"])

# The function, and whether it runs before the kill.
POINTS = {
    "storing the change": (outbox, "record", True),
    "before the digest": (sender, "drain", False),
    "writing the digest": (content, "compose", True),
    "after the claim": (sender.Sender, "send", False),
    "before recording": (sender.Sender, "record", False),
}


def start(settings, point=None, barrier=None):
    process = processes.Process(target=_main, args=(settings, point, barrier), daemon=True)
    process.start()
    return process


def _main(settings, point, barrier):
    if point in POINTS:
        owner, name, runs = POINTS[point]
        real = getattr(owner, name)

        def die(*arguments, **options):
            if runs:
                real(*arguments, **options)
            os.kill(os.getpid(), signal.SIGKILL)

        setattr(owner, name, die)
    service = Service(settings)
    if barrier:
        barrier.wait()
    service.assess()
    sender.drain(service.database, service.settings, service.stopping)
