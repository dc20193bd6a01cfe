"""Checks whether this worker can take a job: its disk, its GPU and the broker."""

import contextlib
import logging
import time

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import Device
from compilewatch_worker.system.disk import require_room
from compilewatch_worker.system.machine import InfraError, gpu_problem

log = logging.getLogger(__name__)

_BROKER_SECONDS = 5
_GPU_SECONDS = 60


class Fitness:
    def __init__(self, settings: Settings, device: Device, app: Celery) -> None:
        self._settings = settings
        self._device = device
        self._app = app
        self._broker: str | None = None
        self._gpu: str | None = None
        self._had_gpu = False
        self._broker_due = self._gpu_due = 0.0

    def problem(self) -> str | None:
        """Say why this worker cannot take a job, if so. It is quick enough to ask every second."""
        if time.monotonic() > self._gpu_due:
            self.check_gpu()
        if time.monotonic() > self._broker_due:
            self._broker, self._broker_due = self._broker_problem(), time.monotonic() + _BROKER_SECONDS
        return self.own_problem() or self._broker

    def own_problem(self) -> str | None:
        """Say what would spoil a job that has arrived: a full disk or a lost GPU."""
        try:
            require_room(self._settings.data)
        except InfraError as error:
            return str(error)
        return self._gpu

    def check_gpu(self) -> None:
        cause = gpu_problem() if self._device == "cuda" else None
        self._gpu = cause and f"it has no working GPU: {cause}"
        self._had_gpu |= not cause
        self._gpu_due = time.monotonic() + _GPU_SECONDS

    @property
    def has_lost_gpu(self) -> bool:
        """Whether a GPU that worked has gone. A container gets it back only by starting again."""
        return self._had_gpu and self._gpu is not None

    def show(self, is_healthy: bool) -> None:
        """Create or remove the file that a container's health check looks for."""
        if path := self._settings.fleet.health_file:
            with contextlib.suppress(OSError):
                path.touch() if is_healthy else path.unlink()

    def _broker_problem(self) -> str | None:
        try:
            with self._app.connection_for_read() as connection:
                connection.ensure_connection(max_retries=0)
        except (OperationalError, RedisError) as error:
            if not self._broker:
                log.warning("The broker does not answer: %s", error)
            return "it cannot reach the broker"  # Anyone may read this, so it names no address.
        return None
