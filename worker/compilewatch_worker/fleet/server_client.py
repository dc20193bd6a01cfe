"""Carries results and heartbeats to the server, and waits for it when it is away."""

import logging
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import requests
from pydantic import ValidationError

from compilewatch_common.fleet import HEARTBEAT_PATH, RESULTS_PATH, Heartbeat, HeartbeatReply, Receipt
from compilewatch_common.http import Api
from compilewatch_worker.fleet.spool import Spool

log = logging.getLogger(__name__)

_STEP_SECONDS = 1
_GATHERING_SECONDS = 2.5
"""The pause between deliveries in a job. A request costs the server far more than a result."""
_ABOUT_THE_CONTENT = {400, 413, 422, 500}
"""The statuses that blame the results that were sent."""
_TRIES = 3


class ServerClient:
    """Talks to the server, one request at a time, so that it hears everything in order."""

    def __init__(self, client: Api, spool: Spool, beat: Heartbeat, stopping: threading.Event) -> None:
        self.is_welcome = False
        """The server has taken a heartbeat, and has not turned us down since."""
        self.refusal: str | None = None
        self.revoked: str | None = None
        """The latest job that the server said is not ours."""
        self.closed_job: str | None = None
        """The job that we had when a sweep said that it was ending."""
        self.interval = 0.0
        """The seconds between heartbeats that the server last asked for."""
        self._is_spare = self._is_closing = False
        self._client = client
        self._spool = spool
        self._stopping = stopping
        self._beat = beat
        self._heard: Heartbeat | None = None
        self._next_beat = self._next_delivery = 0.0
        self._complaint: str | None = None
        self._speaking = threading.Lock()
        self._changing = threading.Lock()

    @property
    def unheard_job(self) -> str | None:
        """The job that the server last heard us run, if the next heartbeat is overdue."""
        is_overdue = time.monotonic() > self._next_beat + _STEP_SECONDS
        return self._heard.job if self._heard and is_overdue else None

    @property
    def is_dismissed(self) -> bool:
        """Whether the server has said that it has nothing more for us, and it has all our results."""
        is_spare = self._is_spare and self._heard == self._beat
        return (is_spare or self._is_closing) and not self._spool

    @property
    def complaint(self) -> str | None:
        """Why the server does not hear us, if it does not."""
        return (
            self._complaint
            and f"the server at {self._client.address} does not take its calls: {self._complaint}"
        )

    def say(self, **facts: Any) -> None:
        """Change what the heartbeats say from now on."""
        with self._changing:
            self._beat = self._beat.model_copy(update=facts)

    def claim(self, job_id: str) -> bool:
        self.say(job=job_id)
        self._until_heard()
        if self.revoked == job_id or self._stopping.is_set():
            self.say(job=None)
            return False
        return True

    def end(self, declined: str | None = None) -> None:
        """Give up the current job, once all its results are delivered."""
        self._until_heard()
        self.say(job=None, declined=declined, activity="", is_preparing=False)
        self._until_heard()

    def leave(self, seconds: float) -> None:
        """Tell the server that this worker is leaving. Results not delivered in time stay in the spool."""
        self.say(is_leaving=True)
        farewell = threading.Thread(target=self.exchange, daemon=True)
        farewell.start()
        farewell.join(seconds)

    def run(self) -> None:
        while not self._stopping.is_set():
            self.exchange(may_wait=True)
            self._stopping.wait(_STEP_SECONDS)

    def exchange(self, may_wait: bool = False) -> bool:
        """Send the results and the heartbeat that are due. Return whether nothing is left to tell."""
        with self._speaking:
            is_gathering = may_wait and self._beat.job and time.monotonic() < self._next_delivery
            while self._spool and not is_gathering and self._attempt(self._deliver):
                self._next_delivery = time.monotonic() + _GATHERING_SECONDS
                if self._beat.job and time.monotonic() > self._next_beat:
                    self._attempt(self._heartbeat)
            is_due = self._beat != self._heard or time.monotonic() > self._next_beat
            return (not is_due or self._attempt(self._heartbeat)) and not self._spool

    def _until_heard(self) -> None:
        while not (self._stopping.is_set() or self.exchange()):
            self._stopping.wait(_STEP_SECONDS)

    def _attempt(self, request: Callable[[], None]) -> bool:
        try:
            request()
        except (requests.RequestException, ValidationError) as error:
            status = error.response.status_code if isinstance(error, requests.HTTPError) else None
            if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                complaint = "it does not take `fleet.token` for a worker's token"
                self.is_welcome, self.refusal, self._heard = False, complaint, None
            elif isinstance(error, ValidationError):
                complaint = "its answer is not compilewatch's"
            else:
                complaint = (
                    f"it answers with status {status}" if status else str(error) or type(error).__name__
                )
            if complaint != self._complaint:
                log.warning("Waiting for the server at %s: %s", self._client.address, complaint)
            self._complaint = complaint
            return False
        if self._complaint and not self._spool:
            log.info("The server answers again")
            self._complaint = None
        return True

    def _heartbeat(self) -> None:
        beat = self._beat
        answer = HeartbeatReply.model_validate_json(
            self._post(HEARTBEAT_PATH, beat.model_dump_json().encode())
        )
        # The answer to a first heartbeat may be about an earlier worker of this name.
        self._is_spare, self._is_closing = answer.is_spare and beat == self._heard, answer.is_closing
        # A worker that is paid for by the hour asks every second whether it is still needed.
        pause = 0 if beat.until_idle and not beat.job else answer.interval - _STEP_SECONDS
        self._heard, self._next_beat = beat, time.monotonic() + pause
        self.is_welcome, self.refusal, self.interval = not answer.refusal, answer.refusal, answer.interval
        if beat.job and not answer.may_run:
            self.revoked = beat.job
            self.closed_job = beat.job if answer.is_closing else self.closed_job

    def _deliver(self) -> None:
        batch = self._spool.batch()
        if self._send(batch):
            return
        # A server that fails whatever it is sent is away. Otherwise the fault lies with some of them.
        self._post(RESULTS_PATH, b'{"results":[]}')
        for key, content in batch.items():
            if not any(self._send({key: content}) for _ in range(_TRIES)):
                self._spool.refuse(key, "the server fails on it")

    def _send(self, batch: dict[str, bytes]) -> bool:
        """Post a batch of results. Return False if the server cannot take this very content."""
        try:
            answer = self._post(RESULTS_PATH, b'{"results":[%s]}' % b",".join(batch.values()))
        except requests.HTTPError as error:
            if error.response.status_code in _ABOUT_THE_CONTENT:
                return False
            raise
        refused = Receipt.model_validate_json(answer).refused
        for position, key in enumerate(batch):
            if position in refused:
                self._spool.refuse(key, refused[position])
        self._spool.remove(batch)
        return True

    def _post(self, path: str, content: bytes) -> bytes:
        headers = {"Content-Type": "application/json"}
        response = self._client.post(path, data=content, headers=headers, allow_redirects=False)
        if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            raise requests.HTTPError(response=response)
        return response.content
