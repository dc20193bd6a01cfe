"""Who gets which part of the plan."""

from hypothesis import given
from hypothesis import strategies as st

from compilewatch_server.fleet.sharing import Hand, share_out
from compilewatch_server.history.reading import Urgency
from compilewatch_server.jobs import MAX_TASKS
from compilewatch_server.planner import Batch, Wish
from tests.support.factories import build_spec


def batch(version, rank, firsts=0, confirmations=0):
    wishes = [Wish(f"c{n}", fresh) for n in range(confirmations) for fresh in (True, False)]
    urgency = Urgency.CONFIRMATION if wishes else Urgency.BACKFILL if rank else Urgency.NEWEST
    wishes += [Wish(f"b{n}", is_first=True) for n in range(firsts)]
    return Batch(build_spec(version), "", (urgency, rank), wishes)


def hand(name, warm=None, is_idle=True):
    return Hand(name, warm and ("release", warm), 1, is_idle)


def shared(batches, hands, suspects=()):
    shares = share_out(batches, hands, sum(each.is_idle for each in hands), 50, suspects)
    return [(share.build[1], len(share.wishes), share.worker) for share in shares]


def test_a_build_is_split_only_into_parts_that_pay_for_their_install():
    four = [hand(name) for name in "abcd"]
    assert shared([batch("3", 0, 400)], four) == [("3", 100, None)] * 4
    assert shared([batch("3", 0, 5000)], four) == [("3", MAX_TASKS, None)] * 4
    assert shared([batch("3", 0, 120), batch("2", 1, 99)], four) == [("3", 60, None)] * 2 + [("2", 99, None)]
    assert shared([batch("3", 0, 10)], [hand("a", "3"), hand("b", "3"), hand("c")]) == [
        ("3", 5, "a"),
        ("3", 5, "b"),
    ]


def test_a_confirmation_brings_no_backfill_ahead_of_a_new_nightly():
    batches = [batch("2", 1, 400, confirmations=1), batch("3", 0, 60)]
    assert shared(batches, [hand("a"), hand("b", "2")]) == [("2", 2, "b"), ("3", 60, None)]


def test_a_few_runs_wait_for_the_worker_that_has_the_build_unless_there_is_nothing_else():
    hands, few = [hand("a", "2", is_idle=False), hand("b", "1")], batch("2", 1, confirmations=1)
    assert shared([few, batch("1", 2, 60)], hands) == [("1", 60, "b")]
    assert shared([few], hands) == [("2", 2, None)]


def test_backfill_stays_on_the_warm_build():
    assert shared([batch("2", 1, 60), batch("1", 2, 60)], [hand("a", "1")]) == [("1", 60, "a")]


@given(
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 5)), max_size=3),
    st.lists(st.tuples(st.sampled_from([None, "0", "1"]), st.booleans()), min_size=1, max_size=5),
    st.sets(st.sampled_from(["b0", "b7", "c1"])),
)
def test_every_wish_is_in_one_share_with_its_bugs_others_and_suspects_are_alone(sizes, workers, suspects):
    batches = [batch(str(n), n, *size) for n, size in enumerate(sizes)]
    hands = [hand(f"w{n}", *worker) for n, worker in enumerate(workers)]
    shares = share_out(batches, hands, 10**6, 50, suspects)

    given_out = sorted((share.build[1], wish) for share in shares for wish in share.wishes)
    assert given_out == sorted((each.build.version, wish) for each in batches for wish in each.wishes)
    bugs = [{(share.build, wish.bug_id) for wish in share.wishes} for share in shares]
    assert sum(map(len, bugs)) == len(set().union(*bugs))
    assert all(len(part) == 1 for part in bugs if any(bug in suspects for _, bug in part))
    assert all(0 < len(share.wishes) <= MAX_TASKS for share in shares)
    named = [share.worker for share in shares if share.worker]
    assert len(named) == len(set(named))
    assert set(named) <= {each.name for each in hands if each.is_idle}
