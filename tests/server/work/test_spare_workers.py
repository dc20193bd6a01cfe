"""When the planner tells a worker that it has nothing for it."""

import pytest
from pydantic import SecretStr
from sqlalchemy import select

from compilewatch_common.settings import STANDARD_INDEXES
from compilewatch_server.app.loop import Loop
from compilewatch_server.db.models import ChannelRow, now
from compilewatch_server.work import polling
from compilewatch_server.work.celery_carrier import Broker, CeleryCarrier
from compilewatch_server.work.dispatcher import Dispatcher
from compilewatch_server.work.leadership import Leadership
from compilewatch_server.work.source import Scope
from tests.support.factories import list_builds
from tests.support.processes import eventually


@pytest.fixture
def carrier(service, redis):
    leadership = Leadership(service.settings, service.database, "planner")
    leadership.renew()
    service.hold(leadership)
    yield CeleryCarrier(service.ledger, service.settings, leadership, Broker(SecretStr(redis.url)))
    leadership.resign()


def test_not_while_its_results_await_assessment_or_a_retry(desk, carrier):
    service = desk.service
    desk.stock("a")
    scope = Scope([list_builds(service, ["2.5.0"])], now())
    dispatcher = Dispatcher(service.ledger, service.settings, carrier, scope, service.assess)

    def is_spare(**options):
        commits = service.ledger.sources["commit_runs"]
        commits.catch_up(scope)
        eventually(lambda: not commits._advancing.is_busy)
        dispatcher.round(**options)
        return desk.beat().is_spare

    job = desk.hand_out()
    assert not desk.beat().is_spare
    assert not is_spare(), "a job is on its way"
    desk.beat(job=job)
    desk.post(desk.results(job))
    desk.beat()
    assert not is_spare(), "the result may need confirming"
    service.assess()
    assert not is_spare(unpolled={"cpu"})
    assert is_spare(unpolled={"cuda"})
    assert not desk.beat().is_spare, "each answer rests on a plan of its own"

    desk.stock("b")
    job = desk.hand_out()
    desk.beat(job=job)
    desk.post(desk.results(job, "I"))
    desk.beat()
    service.assess()
    assert not is_spare()


@pytest.mark.database("sqlite")
def test_not_before_the_default_channels_of_its_gpu_have_been_polled(desk, carrier, monkeypatch):
    service = desk.service
    service.settings.channel = None
    monkeypatch.setattr(polling, "discover", lambda *_: [])
    desk.beat("gpu", devices=["cuda"])
    loop = Loop(service, carrier, service.settings.channels(has_gpu=False), follows_gpus=True)
    loop.work()
    assert not desk.beat("gpu", devices=["cuda"]).is_spare
    loop.start()
    eventually(lambda: desk.beat("gpu", devices=["cuda"]).is_spare)
    assert {name for name in STANDARD_INDEXES if "cuda" in name} <= {
        n for (n,) in desk.rows(select(ChannelRow.name))
    }
