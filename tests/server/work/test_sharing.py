"""Who gets which part of the plan."""

from itertools import chain
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from compilewatch_common.targets import Wheel
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.work.runs import RunOrder
from compilewatch_server.work.sharing import MAX_TASKS, WorkerInfo, share_out
from compilewatch_server.work.source import Batch
from tests.support.factories import build_spec

RUNS = SimpleNamespace(takes_minutes=False)


def batch(version, rank, firsts=0, confirmations=0):
    """A build's work, as a batch for each urgency."""
    repeats = [RunOrder(f"c{n}", fresh) for n in range(confirmations) for fresh in (True, False)]
    first_runs = [RunOrder(f"b{n}", is_first=True) for n in range(firsts)]
    parts = {Urgency.CONFIRMATION: repeats, Urgency.BACKFILL if rank else Urgency.NEWEST: first_runs}
    return [Batch(RUNS, build_spec(version), urgency, runs, rank) for urgency, runs in parts.items() if runs]


def worker(name, warm=None, is_idle=True):
    return WorkerInfo(name, ["cpu"], warm and ("release", warm), 1, is_idle)


def shared(batches, workers, suspects=()):
    shares = share_out(
        [*chain(*batches)], workers, {"cpu": sum(each.is_idle for each in workers)}, 50, suspects
    )
    return [(share.batch.build.version, len(share.batch.orders), share.worker) for share in shares]


def test_a_build_is_split_only_into_parts_that_pay_for_their_install():
    four = [worker(name) for name in "abcd"]
    assert shared([batch("3", 0, 400)], four) == [("3", 100, None)] * 4
    assert shared([batch("3", 0, 5000)], four) == [("3", MAX_TASKS, None)] * 4
    assert shared([batch("3", 0, 120), batch("2", 1, 99)], four) == [("3", 60, None)] * 2 + [("2", 99, None)]
    assert shared([batch("3", 0, 10)], [worker("a", "3"), worker("b", "3"), worker("c")]) == [
        ("3", 5, "a"),
        ("3", 5, "b"),
    ]


def test_a_confirmation_brings_no_backfill_ahead_of_a_new_nightly():
    batches = [batch("2", 1, 400, confirmations=1), batch("3", 0, 60)]
    assert shared(batches, [worker("a"), worker("b", "2")]) == [("2", 2, "b"), ("3", 60, None)]


def test_a_few_runs_wait_for_the_worker_that_has_the_build_unless_there_is_nothing_else():
    workers, few = [worker("a", "2", is_idle=False), worker("b", "1")], batch("2", 1, confirmations=1)
    assert shared([few, batch("1", 2, 60)], workers) == [("1", 60, "b")]
    assert shared([few], workers) == [("2", 2, None)]


def test_backfill_stays_on_the_warm_build():
    assert shared([batch("2", 1, 60), batch("1", 2, 60)], [worker("a", "1")]) == [("1", 60, "a")]


@given(
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 5)), max_size=3),
    st.lists(st.tuples(st.sampled_from([None, "0", "1"]), st.booleans()), min_size=1, max_size=5),
    st.sets(st.sampled_from(["b0", "b7", "c1"])),
)
def test_every_run_is_in_one_share_with_its_bugs_others_and_suspects_are_alone(sizes, workers, suspects):
    batches = [each for n, size in enumerate(sizes) for each in batch(str(n), n, *size)]
    workers = [worker(f"w{n}", *each) for n, each in enumerate(workers)]
    workers.append(worker("spare"))
    shares = share_out(batches, workers, {"cpu": 10**6}, 50, suspects)

    given_out = sorted((share.batch.build.version, run) for share in shares for run in share.batch.orders)
    assert given_out == sorted((each.build.version, run) for each in batches for run in each.orders)
    bugs = [{(share.batch.build.version, run.bug_id) for run in share.batch.orders} for share in shares]
    assert sum(map(len, bugs)) == len(set().union(*bugs))
    assert all(len(part) == 1 for part in bugs if any(bug in suspects for _, bug in part))
    assert all(0 < len(share.batch.orders) <= MAX_TASKS for share in shares)
    named = [share.worker for share in shares if share.worker]
    assert len(named) == len(set(named))
    assert set(named) <= {each.name for each in workers if each.is_idle}


def test_in_a_mixed_fleet_a_build_goes_only_to_an_architecture_that_it_has():
    [only_arm] = batch("1", 0, firsts=5)
    wheel = Wheel(filename="torch-1-cp311-cp311-manylinux_2_28_aarch64.whl", url="https://index.invalid/1")
    only_arm.build = build_spec("1", wheels=[wheel])
    intel, arm = (WorkerInfo(machine, ["cpu"], None, 1, True, machine) for machine in ("x86_64", "aarch64"))
    assert [share.worker for share in share_out([only_arm], [intel, arm], {"cpu": 2}, 50, ())] == ["aarch64"]
    assert share_out([only_arm], [intel, arm._replace(is_idle=False)], {"cpu": 1}, 50, ()) == []
