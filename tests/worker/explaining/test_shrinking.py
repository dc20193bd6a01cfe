from hypothesis import given
from hypothesis import strategies as st

from compilewatch_worker.explaining import shrinking


def needing(wanted, tried):
    def first(candidates):
        for candidate in candidates:
            tried.append(candidate)
            if wanted <= set(candidate):
                return candidate
        return None

    return first


@given(st.integers(0, 60).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n), max_size=6))))
def test_exactly_the_needed_items_are_left(case):
    last, wanted = case
    assert shrinking.least(list(range(last + 1)), needing(wanted, [])) == sorted(wanted)


@given(st.integers(0, 1023))
def test_one_item_among_a_thousand_takes_two_trials_a_halving(guilty):
    tried = []
    assert shrinking.halve(list(range(1024)), needing({guilty}, tried)) == [guilty]
    assert len(tried) <= 20


@given(st.integers(0, 1018))
def test_halving_is_not_stopped_by_a_cut_through_the_cause(start):
    assert len(shrinking.halve(list(range(1024)), needing(set(range(start, start + 6)), []))) <= 16
