"""The two routes that remote workers call. They are no part of the public API."""

from fastapi import APIRouter, Depends

from compilewatch_common.fleet import HEARTBEAT_PATH, RESULTS_PATH, Answer, Delivery, Heartbeat, Receipt
from compilewatch_server import activity
from compilewatch_server.fleet import intake, leases
from compilewatch_server.web.dependencies import TheService, check_worker

router = APIRouter(include_in_schema=False, dependencies=[Depends(check_worker)])


@router.post(HEARTBEAT_PATH)
def heartbeat(beat: Heartbeat, service: TheService) -> Answer:
    with service.database.write() as session:
        answer = leases.hear(session, beat, service.settings.fleet.lease)
        is_wanted = not answer.may_run and activity.remaining(session)
    if is_wanted:
        service.news.set()
    return answer


@router.post(RESULTS_PATH)
def results(delivery: Delivery, service: TheService) -> Receipt:
    return intake.accept(service.database, delivery.results)
