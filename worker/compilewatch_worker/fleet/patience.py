"""How long a worker that is to leave when idle stays on while it can do nothing."""

import time

from compilewatch_common.errors import CompilewatchError

_TROUBLED_LEASES = 5
"""Five minutes by default, which is enough for a server or a broker to restart."""
_UNPLANNED_LEASES = 30
"""Longer, because a planner may be waiting for git before it knows what is left."""


class Patience:
    def __init__(self, lease: float) -> None:
        self._lease = lease
        self._well_at = self._busy_at = time.monotonic()

    def check(self, trouble: str | None, has_job: bool) -> None:
        """Raise once a trouble has lasted too long, or the wait for either a job or leave to go."""
        moment = time.monotonic()
        self._well_at = self._well_at if trouble else moment
        self._busy_at = moment if has_job else self._busy_at
        if (lasted := moment - self._well_at) > _TROUBLED_LEASES * self._lease:
            raise CompilewatchError(f"the worker gives up after {lasted:.0f} s: {trouble}")
        if (lasted := moment - self._busy_at) > _UNPLANNED_LEASES * self._lease:
            raise CompilewatchError(
                f"the worker gives up after {lasted:.0f} s with no job and no word that none is left. "
                "Check that the server plans, and that it uses this worker's broker."
            )
