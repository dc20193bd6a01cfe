"""What the loop asks of a way to reach workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from sqlalchemy.orm import Session

from compilewatch_common.jobs import Job
from compilewatch_server.work.sharing import Share, WorkerInfo


class Carrier(ABC):
    is_remote: ClassVar[bool]

    @property
    def may_plan(self) -> bool:
        """Whether this process, among all that share the database, is the one to plan now."""
        return True

    @abstractmethod
    def workers(self, session: Session) -> list[WorkerInfo]:
        """List the workers that are alive and fit."""

    @abstractmethod
    def send(self, job: Job, share: Share, after_result: Callable[[], None]) -> bool:
        """Get a job to a worker, and say whether that could be done.

        A carrier that returns only once the job has ended calls `after_result` as each result is stored.
        """

    @abstractmethod
    def tend_leases(self) -> float:
        """Do the carrier's own part in keeping leases, and return the seconds until that is next due."""

    def rest(self, activity: str) -> None:  # noqa: B027
        """Note what the loop is doing while it has no job to give."""

    def note_outage(self) -> None:  # noqa: B027
        """Note that the database could not be reached."""
