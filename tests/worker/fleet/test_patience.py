from types import SimpleNamespace

import pytest

from compilewatch_common.errors import CompilewatchError
from compilewatch_worker.fleet import patience


@pytest.fixture
def check_at(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(patience, "time", clock)
    waiting = patience.Patience(lease=60)

    def check_at(seconds, trouble=None, has_job=False):
        clock.monotonic = lambda: seconds
        waiting.check(trouble, has_job)

    return check_at


def test_a_trouble_must_last_five_minutes_without_a_break(check_at):
    check_at(290, "no server")
    check_at(295)
    check_at(590, "no server", has_job=True)
    with pytest.raises(CompilewatchError, match="gives up after 305 s: no server"):
        check_at(600, "no server", has_job=True)


def test_a_server_that_answers_but_never_plans_is_given_up_on(check_at):
    check_at(5000, has_job=True)
    check_at(6700)
    with pytest.raises(CompilewatchError, match="Check that the server plans"):
        check_at(6900)
