import pytest
from pydantic import SecretStr
from sqlalchemy import select

from compilewatch_common.fleet import HEARTBEAT_PATH, RESULTS_PATH, HeartbeatReply, Receipt
from compilewatch_common.jobs import Outcome
from compilewatch_server.db.models import BugRow, RunRow, now
from compilewatch_server.fleet.pending_results import open_job
from compilewatch_server.fleet.state import BlockedWork
from compilewatch_server.scheduling.jobs import make_job
from compilewatch_server.scheduling.planner import Scope, plan
from compilewatch_server.store import fleet_status
from tests.support.factories import CODE, FINDINGS, list_builds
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
        """The first batch's work that no job has, and each bug's news."""
        scope = Scope([list_builds(self.service, ["2.5.0"])], now())
        with self.service.database.read() as session:
            holds = BlockedWork(session)
            batches = [
                holds.not_handed_out(holds.not_set_aside(b)) for b in plan(session, scope, now()).batches
            ]
            news = dict(session.execute(select(BugRow.id, BugRow.input_version)).all())
        return (
            make_job(
                self.service.database,
                self.service.settings,
                self.service.coordinator,
                batches[0],
                batches[0].runs,
            )
            if batches
            else None
        ), news

    def hand_out(self, planned=None, worker=None):
        job, news = planned or self.plan()
        with self.service.database.write() as session:
            return job and open_job(session, job, worker, news)

    def beat(self, worker="a", job=None, **facts):
        beat = {"worker": worker, "device": "cpu", "slots": 1, "job": job and job.id} | facts
        return HeartbeatReply(**self.client.post(HEARTBEAT_PATH, json=beat).raise_for_status().json())

    def results(self, job, letter="P"):
        return [job.result(task, Outcome(**FINDINGS[letter])) for task in job.tasks]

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
            return [(each.bug, each.build) for each in fleet_status.set_aside(session)]


@pytest.fixture
def desk(service, client):
    return Desk(service, client)


@pytest.fixture
def redis():
    with Redis(durable=False) as server:
        yield server
