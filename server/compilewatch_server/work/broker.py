"""The server's side of the broker."""

import contextlib
import logging
from collections.abc import Sequence

from kombu import Queue
from kombu.exceptions import OperationalError
from pydantic import SecretStr
from redis import RedisError

from compilewatch_common.broker import TASK, celery_app, device_queue, own_queue, redis_of, sign_of_life
from compilewatch_common.jobs import Job
from compilewatch_server.analysis.bug_analysis import Urgency

log = logging.getLogger(__name__)

_PRIORITY_STEP = 3
"""On Redis, Celery's priorities are 0, 3, 6 and 9, and 0 goes first."""
_STEPS = {Urgency.CONFIRMATION: 0, Urgency.NEWEST: 1, Urgency.BISECTION: 2, Urgency.CHECK: 2}


class Broker:
    def __init__(self, broker: SecretStr) -> None:
        self._app = celery_app(broker)
        self._app.conf.broker_transport_options |= {"max_retries": 0}
        self._problem: str | None = None

    def send(self, job: Job, urgency: Urgency, worker: str | None) -> bool:
        """Publish a job, and return whether the broker took it."""
        try:
            with self._app.connection_for_write() as connection:
                self._app.send_task(
                    TASK,
                    [job.model_dump_json()],  # As text, or Celery would revive a table with a `__type__`.
                    task_id=job.id,
                    argsrepr=job.id,
                    queue=own_queue(worker) if worker else device_queue(job.target.build.device),
                    priority=_PRIORITY_STEP * _STEPS.get(urgency, 3),
                    connection=connection,
                )
        except (OperationalError, RedisError) as error:
            if self._problem != str(error):
                log.warning("The broker takes no jobs: %s", error)
            self._problem = str(error)
            return False
        self._problem = None
        return True

    def still_running(self, job_ids: Sequence[str]) -> set[str]:
        """Pick the jobs whose workers still show the broker a sign of life. None do if the broker is away."""
        if job_ids:
            with contextlib.suppress(OperationalError, RedisError), redis_of(self._app) as redis:
                return {key for key in job_ids if redis.exists(sign_of_life(key))}
        return set()

    def clear(self, worker: str) -> None:
        """Empty the queue of a worker that may never come back."""
        with (
            contextlib.suppress(OperationalError, RedisError),
            self._app.connection_for_write() as connection,
        ):
            Queue(own_queue(worker), channel=connection.default_channel).purge()
