"""The real planner and loop, for tests whose worker only reports."""

from datetime import timedelta

from compilewatch_common.tasks import Reply
from compilewatch_server.app.loop import Loop
from compilewatch_server.db.models import now
from compilewatch_server.work.local_carrier import LocalCarrier
from compilewatch_server.work.planner import plan
from compilewatch_server.work.source import Scope


def one_machine(service, run_job, channels, versions=(), backfills=True):
    devices = [channel.device for channel in channels]
    carrier = LocalCarrier(service.ledger, service.settings, run_job, devices, service.stopping)
    return Loop(service, carrier, channels, versions, backfills)


def ends_well(loop):
    """Do all the work once, and say whether everything could be reached, run and assessed."""
    return loop.report(len(loop.run_once().retries))


def planned(service, *channels, later=0, started_at=None):
    """The batches that are due so many seconds from now."""
    with service.database.read() as session:
        scope = Scope(channels, started_at or now() - timedelta(days=9))
        return plan(session, service.ledger.sources.values(), scope, now() + timedelta(seconds=later)).batches


def reply_at_once(service, tasks, results):
    """Store a job's results in one go, as a remote worker's are."""
    service.ledger.accept(
        [Reply.to(*each).model_dump(mode="json") for each in zip(tasks, results, strict=True)]
    )
