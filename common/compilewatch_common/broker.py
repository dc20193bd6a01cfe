"""The Celery application through which jobs reach remote workers."""

import contextlib
from collections.abc import Iterator
from typing import Any

from celery import Celery
from pydantic import SecretStr
from redis import Redis

from compilewatch_common.vocabulary import Device

TASK = "compilewatch.run"


def device_queue(device: Device) -> str:
    return f"compilewatch.{device}"


def own_queue(worker: str) -> str:
    """Name the queue for jobs on the build that this worker has warm."""
    return f"compilewatch.worker.{worker}"


def sign_of_life(job_id: str) -> str:
    """Name the short-lived key by which a worker shows the broker that it is still running a job."""
    return f"compilewatch.running.{job_id}"


@contextlib.contextmanager
def redis_of(app: Celery) -> Iterator[Redis]:
    """Connect to the broker as plain Redis, with one try. The address is in Celery's form, not Redis's."""
    with app.connection_for_write() as connection:
        channel: Any = connection.ensure_connection(max_retries=0).default_channel
        yield channel.client


def celery_app(broker: SecretStr) -> Celery:
    app = Celery("compilewatch", broker=broker.get_secret_value(), set_as_current=False)
    app.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_acks_late=True,
        task_publish_retry=False,  # The planner asks again.
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={
            "socket_connect_timeout": 5,
            "socket_timeout": 30,
            "socket_keepalive": True,
            "interval_start": 1,
            "interval_step": 1,
            "interval_max": 5,
        },
    )
    return app
