from unittest.mock import Mock

import pytest
from celery import Celery

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import load_settings
from compilewatch_worker.fleet.fitness import Fitness
from compilewatch_worker.fleet.member import _watch
from tests.support.environments import plug_in_gpu

GONE = "#!/bin/sh\necho 'Failed to initialize NVML: Unknown Error'; exit 255\n"


def test_a_worker_waits_for_a_gpu_that_it_never_had_and_stops_when_it_loses_one(tmp_path, monkeypatch):
    tool = plug_in_gpu(tmp_path, monkeypatch)
    states, told = [tool.read_text(), GONE], []
    tool.write_text(GONE)
    fitness = Fitness(load_settings(data=tmp_path), "cuda", Celery(broker="memory://", set_as_current=False))

    def change_the_gpu(_):
        tool.write_text(states.pop(0))
        fitness.check_gpu()

    server = Mock(refusal=None, unheard_job=None, say=lambda problem: told.append(bool(problem)))
    with pytest.raises(CompilewatchError, match=r"can be restarted: .*NVML: Unknown Error"):
        _watch([Mock(join=change_the_gpu)], Mock(fitness=fitness, server=server), Mock(), None)
    assert told == [True, False, True]
