"""One sweep: the loop and the upkeep, once, until the work is done or the time for it has run out."""

import logging
import math
import time
from collections import Counter
from typing import NamedTuple

from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.app import upkeep
from compilewatch_server.app.loop import Loop
from compilewatch_server.app.service import Service
from compilewatch_server.db.models import now
from compilewatch_server.store import problems
from compilewatch_server.work.background import Errand
from compilewatch_server.work.retries import WORTH_WAITING
from compilewatch_server.work.source import Plan

log = logging.getLogger(__name__)

_LEFT = {
    Urgency.CONFIRMATION: "to confirm a change",
    Urgency.NEWEST: "on the newest builds",
    Urgency.BISECTION: "for bisections",
    Urgency.CHECK: "for checks",
    Urgency.BACKFILL: "on older builds",
    Urgency.EXPLANATION: "to explain failures",
    Urgency.VARIATION: "to try variants",
}
_NO_RESULT = (
    "The last sweep ran out of time before it had a single result. "
    "Give it longer with `--for`, or see its log for what it waited for."
)


class Swept(NamedTuple):
    is_well: bool
    """Nothing is wrong, although work may be left."""
    is_cut_short: bool
    """Threads and processes may still be at work that nothing waits for. The caller must end them."""


def sweep(service: Service, loop: Loop, device: Device | None, until: float = math.inf) -> Swept:
    """Work until nothing is left, or until the monotonic clock says `until`, and then take stock."""
    service.ledger.shuts_at = until
    upkeep.tidy_once(service)
    retention = Errand("retention", lambda: upkeep.expire_logs_once(service))
    # In a thread, because an install, a download or a script cannot be asked to return at a given time.
    work = Errand("sweep", lambda: loop.run_once(max(0, until - time.monotonic())))
    has_ended = work.wait(until)
    outstanding = work.result() if has_ended else None
    loop.end()
    if outstanding is None:
        is_well = _cut_short(service, loop, device)
    else:
        _note_progress(service, device, has_stalled=False)
        is_well = loop.report(len(outstanding.retries))
    if has_expired := retention.wait(until):
        retention.result()
    return Swept(is_well, is_cut_short=not (has_ended and has_expired))


def _cut_short(service: Service, loop: Loop, device: Device | None) -> bool:
    """Say what is left, and return whether all else is well."""
    service.stop()
    left, ledger = loop.take_stock(), service.ledger
    soon = sum(due - now() <= WORTH_WAITING for due in left.retries)
    log.warning("The time is up. Results stored: %d. %s", ledger.results_taken, _worded(left, soon))
    for name in loop.unpolled:
        log.warning("The index of %s had not answered yet, so it may have builds that were not seen", name)
    has_stalled = not ledger.results_taken and (
        bool(loop.unpolled) or any(not batch.source.takes_minutes for batch in left.batches)
    )
    _note_progress(service, device, has_stalled)
    if has_no_start := bool(left.batches) and not ledger.jobs_begun:
        log.warning("No worker had begun a job")
    return loop.report(len(left.retries) - soon) and not (loop.unpolled or has_no_start)


def _note_progress(service: Service, device: Device | None, has_stalled: bool) -> None:
    """Have a sweep that got nowhere listed as a problem, until one gets further."""
    with service.database.write() as session:
        if has_stalled:
            log.warning("%s", _NO_RESULT)
            problems.report(session, upkeep.STALLED_SWEEP, device or "", _NO_RESULT)
        else:
            problems.clear(session, upkeep.STALLED_SWEEP, device)


def _worded(left: Plan, retries: int) -> str:
    counts = Counter[Urgency]()
    for batch in left.batches:
        counts[batch.urgency] += len(batch.orders)
    parts = [f"{counts[urgency]} {_LEFT[urgency]}" for urgency in sorted(counts)]
    parts += [f"{retries} to try again after `infra`"] * bool(retries)
    parts += ["an unknown number that were still being planned"] * (not left.is_whole)
    return f"Runs left for the next sweep: {', '.join(parts) or 'none'}"
