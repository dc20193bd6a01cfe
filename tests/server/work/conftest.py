import pytest
from pydantic import SecretStr
from sqlalchemy import select

from compilewatch_common.fleet import HEARTBEAT_PATH, RESULTS_PATH, HeartbeatReply, Receipt
from compilewatch_common.outcomes import Outcome
from compilewatch_common.tasks import Reply
from compilewatch_server.db.models import BugRow, RunRow, now
from compilewatch_server.store.set_aside import set_aside
from compilewatch_server.work.dispatcher import make_job
from compilewatch_server.work.planner import not_handed_out
from compilewatch_server.work.sharing import Share
from tests.support.factories import CODE, FINDINGS, list_builds
from tests.support.loops import planned
from tests.support.services import Redis

SECRET = "a secret that both sides know"


class Desk:
    """A server in this process, with the test playing both the planner and the workers."""

    def __init__(self, service, client):
        self.service, self.client = service, client
        service.settings.fleet = service.settings.fleet.model_copy(update={"token": SecretStr(SECRET)})
        client.headers["Authorization"] = f"Bearer {SECRET}"

    def stock(self, bugs):
        for name in bugs:
            (self.service.settings.own_catalog / f"{name}.py").write_text(CODE)
        self.service.catalog.refresh()

    def plan(self):
        """The job for the most urgent work that no job has, and each bug's input version."""
        batches = planned(self.service, list_builds(self.service, ["2.5.0"]), started_at=now())
        with self.service.database.read() as session:
            batches = not_handed_out(session, batches)
            versions = dict(session.execute(select(BugRow.id, BugRow.input_version)).all())
        return batches[0] if batches else None, versions

    def hand_out(self, plan=None, worker=None):
        batch, versions = plan or self.plan()
        return batch and self.service.ledger.open(
            make_job(self.service.database, batch), Share(batch, worker), versions
        )

    def beat(self, worker="a", job=None, **facts):
        beat = {
            "worker": worker,
            "devices": ["cpu"],
            "machine": None,
            "slots": 1,
            "job": job and job.id,
        } | facts
        return HeartbeatReply(**self.client.post(HEARTBEAT_PATH, json=beat).raise_for_status().json())

    def results(self, job, letter="P"):
        return [Reply.to(task, Outcome(**FINDINGS[letter])) for task in job.tasks]

    def post(self, results):
        body = {"results": [result.model_dump(mode="json") for result in results]}
        return Receipt(**self.client.post(RESULTS_PATH, json=body).raise_for_status().json())

    def rows(self, query):
        with self.service.database.read() as session:
            return [tuple(row) for row in session.execute(query)]

    def runs(self):
        return sorted(self.rows(select(RunRow.bug_id, RunRow.verdict)))

    def set_aside(self):
        with self.service.database.read() as session:
            return [(each.bug, each.build) for each in set_aside(session)]


@pytest.fixture
def desk(service, client):
    return Desk(service, client)


@pytest.fixture
def redis():
    with Redis(durable=False) as server:
        yield server
