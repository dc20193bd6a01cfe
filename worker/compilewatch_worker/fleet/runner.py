"""Runs the job in each message, if the server says that it is still wanted."""

import logging
import threading
import time
from dataclasses import dataclass, field

from pydantic import ValidationError

from compilewatch_common.jobs import Job, Progress
from compilewatch_common.tasks import Reply, Result, Task, is_mishap
from compilewatch_worker.fleet.fitness import Fitness
from compilewatch_worker.fleet.server_client import ServerClient
from compilewatch_worker.fleet.spool import Spool
from compilewatch_worker.running.worker import Worker
from compilewatch_worker.system.processes import kill_tethered

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.2


class _HandBack(Exception):
    """Stops a job, leaving the rest of it to another worker or to later."""


@dataclass
class Runner:
    worker: Worker
    spool: Spool
    server: ServerClient
    fitness: Fitness
    stopping: threading.Event
    _job_id: str = field(default="", init=False)
    _is_dropped: bool = field(default=False, init=False)
    _dropping: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def has_job(self) -> bool:
        return bool(self._job_id)

    def receive(self, message: str) -> None:
        """Run a message's job, then wait until fit for another: an unfit worker must not empty the queue."""
        try:
            job = Job.model_validate_json(message)
        except ValidationError as error:
            log.warning("A message from the broker is no job: %s", error.errors()[0]["msg"])
            return
        self.fitness.check_gpu()
        if self.fitness.own_problem():
            self._end(declined=job.id)
        elif self.server.claim(job.id):
            self._run(job)
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        while self.stopping.is_set() or not self.server.is_welcome or self.fitness.own_problem():
            time.sleep(_WAIT_SECONDS)

    def drop_if_closed(self) -> None:
        """End the job's processes if its sweep has ended. This is called from another thread."""
        with self._dropping:
            if self._job_id and self.server.closed_job == self._job_id:
                if not self._is_dropped:
                    log.info("The sweep has ended. Its job is stopped, and no further result of it counts")
                self._is_dropped = True
                kill_tethered()

    def result(self, task: Task, result: Result) -> None:
        if self._is_dropped:
            raise _HandBack  # A script that we killed has not crashed.
        if is_mishap(result) and not result.trouble:
            self.fitness.check_gpu()
        if self.stopping.is_set() or (is_mishap(result) and self.fitness.own_problem()):
            raise _HandBack  # Another worker can do it now, where `infra` would be retried slowly.
        self.spool.put(Reply.to(task, result))
        self._go_on()

    def progress(self, progress: Progress) -> None:
        self._go_on()
        if not progress.done:
            self.server.say(activity=progress.text, is_preparing=progress.stage == "preparing")
            log.info("%s", progress.text)

    def _go_on(self) -> None:
        if self.stopping.is_set() or self.server.revoked == self._job_id:
            raise _HandBack

    def _run(self, job: Job) -> None:
        self._job_id = job.id
        declined = None
        try:
            self.worker.run(job, self)
        except _HandBack:
            declined = job.id
        except Exception:
            # The server counts it against the tasks that were running, as if we had died of it.
            log.exception("The job on %s failed", job.target)
        with self._dropping:
            was_dropped, self._job_id, self._is_dropped = self._is_dropped, "", False
        if was_dropped:
            self.worker.release()
        self._end(declined)

    def _end(self, declined: str | None) -> None:
        self.server.say(problem=self.fitness.own_problem())
        self.server.end(declined)
