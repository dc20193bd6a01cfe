"""`compilewatch worker`: run jobs, for a fleet or for a `serve` on this machine.

Each case imports its half only when it runs, so that a remote worker never loads the server.
"""

import contextlib

from compilewatch.arguments.watching import WorkerArguments
from compilewatch.lasting import begin


def work(given: WorkerArguments) -> None:
    settings = begin(given)
    with contextlib.suppress(KeyboardInterrupt):
        if settings.fleet.broker:
            from compilewatch_worker.fleet.member import join_fleet

            join_fleet(settings, settings.fleet.broker, given.device or "cpu", given.until_idle)
        else:
            from compilewatch.serving import work_locally, work_until_idle

            (work_until_idle if given.until_idle else work_locally)(settings, given.device)
