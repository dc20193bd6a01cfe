"""Opens and closes jobs, so that each attempt is asked of one worker at a time and stored once.

Each task gets a pending result, whose id is the only one under which its result is stored. That id outlives a
lost job, and goes to the next job that asks for the same attempt.
So whichever copy of the result comes first is kept, and the other is ignored.
"""

import logging
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from compilewatch_common.fleet import Assignment
from compilewatch_common.jobs import Job, Result
from compilewatch_server.db.models import BugRow, BuildRow, now
from compilewatch_server.db.models.fleet import JobRow, MemberRow, PendingResultRow, StrikeRow
from compilewatch_server.store import ingest
from compilewatch_server.store.fleet_status import BUG_LOSSES, BUILD_LOSSES

log = logging.getLogger(__name__)


def open_job(
    session: Session, job: Job, worker: str | None, input_versions: Mapping[str, int]
) -> Assignment | None:
    """Record a job and its pending results, leaving out bugs whose input version has since moved on."""
    build, commit, moment = job.build, job.overlay.commit if job.overlay else "", now()
    build_id = session.scalars(
        select(BuildRow.id).filter_by(channel=build.channel, version=build.version)
    ).one()
    bug_ids = {task.bug.id for task in job.tasks}
    check = next((task.check for task in job.tasks if task.check), "")
    here = (
        PendingResultRow.build_id == build_id,
        PendingResultRow.commit == commit,
        PendingResultRow.check_id == check,
    )
    earlier = session.scalars(
        select(PendingResultRow).where(*here, PendingResultRow.bug_id.in_(bug_ids))
    ).all()
    present = session.execute(select(BugRow.id, BugRow.input_version).where(BugRow.id.in_(bug_ids)))
    out = {pending.bug_id for pending in earlier if pending.job_id}
    free = (bug_ids if check else {bug for bug, count in present if count == input_versions[bug]}) - out
    tasks = [task for task in job.tasks if task.bug.id in free]
    if not tasks:
        return None

    lapsed = defaultdict(list)
    for pending in sorted(earlier, key=lambda each: each.losses):
        lapsed[pending.bug_id, pending.revision, pending.fresh, pending.probe].append(pending)
    job_id, rows = uuid.uuid4().hex, []
    for position, task in enumerate(tasks):
        same = lapsed[task.bug.id, task.bug.revision, task.fresh, task.probe]
        old = same.pop() if same else PendingResultRow(id=uuid.uuid4().hex, losses=0)
        rows.append(
            {"id": old.id, "losses": old.losses, "retried_at": old.retried_at, "position": position}
            | {"bug_id": task.bug.id, "revision": task.bug.revision, "fresh": task.fresh, "probe": task.probe}
            | {"job_id": job_id, "build_id": build_id, "commit": commit, "issued_at": moment}
            | {"check_id": check}
        )
    session.execute(delete(PendingResultRow).where(*here, PendingResultRow.bug_id.in_(free)))
    times = {"issued_at": moment, "renewed_at": moment}
    session.add(
        JobRow(id=job_id, device=build.device, build_id=build_id, worker=worker, is_running=False, **times)
    )
    session.flush()
    session.execute(insert(PendingResultRow).execution_options(render_nulls=True), rows)
    return Assignment(**dict(job, tasks=tasks), id=job_id, tickets=[row["id"] for row in rows])


def close_job(session: Session, job: JobRow, is_excused: bool = False) -> None:
    """End a job. One that was begun and not finished counts against its tasks, unless it is excused."""
    if job.is_running and not is_excused:
        left = session.scalars(
            select(PendingResultRow).filter_by(job_id=job.id).order_by(PendingResultRow.position)
        ).all()
        if left:
            _blame(session, job, left)
    session.execute(update(PendingResultRow).filter_by(job_id=job.id).values(job_id=None))
    session.delete(job)
    session.flush()


def infra(pending: PendingResultRow, build: BuildRow, reason: str) -> Result:
    """Make the result of an attempt that our side failed to make."""
    return Result(
        verdict="infra",
        reason=reason,
        log=f"infra: {reason}\n",
        bug=pending.bug_id,
        revision=pending.revision,
        channel=build.channel,
        build=build.version,
        probe=pending.probe,
        overlay=pending.commit or None,
        check=pending.check_id or None,
    )


def _blame(session: Session, job: JobRow, left: Sequence[PendingResultRow]) -> None:
    """Count a loss against the tasks that were running: the first ones without a result."""
    build, member = session.get_one(BuildRow, job.build_id), session.get(MemberRow, job.worker)
    place = f"{build.channel} {build.version}"
    log.warning("%s  %s was lost with %d runs to go; they are planned again", place, job.worker, len(left))
    suspects = left[: member.slots if member else 1]
    for pending in suspects:
        pending.losses += 1
    for pending in {each.bug_id: each for each in suspects if each.losses == BUG_LOSSES}.values():
        log.warning("%s  %s  set aside: it keeps killing workers", place, pending.bug_id)
        # Only now are the lost attempts recorded, so that no bisection waits for this build any longer.
        reason = "the worker was lost while this ran"
        ingest.store_results(session, [infra(pending, build, reason) for _ in range(BUG_LOSSES)])
    if len({pending.bug_id for pending in left}) > 1 and not (left[0].commit or left[0].check_id):
        strike = session.get(StrikeRow, build.id) or StrikeRow(
            build_id=build.id, losses=0, lost_at=job.issued_at
        )
        # Jobs that were lost together, as when the network fails, count once.
        if job.issued_at >= strike.lost_at:
            strike.losses, strike.lost_at = strike.losses + 1, now()
            session.add(strike)
            if strike.losses == BUILD_LOSSES:
                log.warning("%s  set aside: it keeps killing workers", place)
