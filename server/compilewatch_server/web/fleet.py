"""The two routes that remote workers call. They are no part of the public API."""

from fastapi import APIRouter, Depends

from compilewatch_common.fleet import (
    HEARTBEAT_PATH,
    RESULTS_PATH,
    Delivery,
    Heartbeat,
    HeartbeatReply,
    Receipt,
)
from compilewatch_server.store import activity
from compilewatch_server.web.dependencies import Context, validate_worker
from compilewatch_server.work import leases

router = APIRouter(include_in_schema=False, dependencies=[Depends(validate_worker)])


@router.post(HEARTBEAT_PATH)
def heartbeat(beat: Heartbeat, context: Context) -> HeartbeatReply:
    with context.database.write() as session:
        answer = leases.hear(session, context.ledger, beat, context.settings.fleet.lease)
        is_wanted = not answer.may_run and activity.runs_remaining(session)
    if is_wanted:
        context.wake.set()
    return answer


@router.post(RESULTS_PATH)
def results(delivery: Delivery, context: Context) -> Receipt:
    return context.ledger.accept(delivery.results)
