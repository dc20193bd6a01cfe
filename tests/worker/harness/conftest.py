"""One real torch build, installed and warmed once for all of these tests."""

import contextlib

import pytest

from compilewatch.check import in_order
from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.settings import ChannelSettings, load_settings
from compilewatch_common.tasks import Judge, Reply
from compilewatch_server.work.discovery import discover
from compilewatch_server.work.validation import read_reply
from compilewatch_worker.running.worker import Setup, Worker
from tests.support.wheels import stand_in


@pytest.fixture(scope="session")
def lab(tmp_path_factory, torch_wheel):
    """The settings of an installation whose one channel offers the real wheel and a few small packages."""
    folder = tmp_path_factory.mktemp("lab")
    stand_in(folder / "wheels", "cw_extra", "1.0", requires=["torch"], code="FACTOR = 3\n")
    stand_in(folder / "wheels", "cw_picky", "1.0", requires=["torch<2"])
    (folder / "wheels" / torch_wheel.name).symlink_to(torch_wheel)
    (folder / "lab.toml").write_text(
        'data = "data"\nmemory_limit = "2 GB"\nsandbox = "required"\n'
        '[[channel]]\nname = "lab"\nindex = "wheels"\n'
    )
    return folder / "lab.toml"


@pytest.fixture(scope="session")
def build(lab):
    return discover(ChannelSettings(name="lab", index=str(lab.parent / "wheels")), None)[0].spec


@pytest.fixture(scope="session")
def warm_worker(lab):
    with contextlib.closing(Worker(load_settings(lab))) as worker:
        yield worker


@pytest.fixture(scope="session")
def judge_all(warm_worker, build):
    def run(tasks):
        outcomes = list(in_order(warm_worker, Setup(build, "cpu"), tasks, print))
        replies = (
            read_reply(Reply.to(*each).model_dump(mode="json")) for each in zip(tasks, outcomes, strict=True)
        )
        assert [each for each in replies if isinstance(each, str)] == [], "a server would refuse these"
        return outcomes

    return run


@pytest.fixture(scope="session")
def study_all(warm_worker, build):
    """Gives the explanation or the report of each task, in order."""

    def run(tasks):
        results = {
            task.id: result for task, result in warm_worker.attempt_all(Setup(build, "cpu"), tasks, print)
        }
        return [task.read(results[task.id]) for task in tasks]

    return run


@pytest.fixture(scope="session")
def task():
    def make(script, meta=None, **options):
        return Judge(bug=Bug(id="script", script=script, meta=Metadata(**meta or {})), **options)

    return make


@pytest.fixture(scope="session")
def judge(judge_all, task):
    return lambda *arguments, **options: judge_all([task(*arguments, **options)])[0]
