"""Which differences in compile work are changes, and which repeats they ask for."""

import random
from collections import defaultdict

import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_server.analysis.assessment import assess
from compilewatch_server.analysis.work_steps import work_steps
from tests.support.factories import BUG, CODE, attempt, counted

DAYS = [f"2.9.0.dev{day}" for day in range(100)]
WRONG = {"verdict": "fail", "kind": "wrong", "signature": "values differ", "graphs": 1}


def runs(*inductor, letter="P", **fields):
    return [attempt(letter, timings=counted(each), **fields) for each in inductor]


def steps(*builds, gone=(), meta=None, script=CODE):
    by_day = dict(zip(DAYS, builds, strict=False))
    bug = Bug(id="bug", script=script, meta=meta or Metadata(reported_error=BUG))
    history = assess({"nightly": by_day}, bug.meta)["nightly"]
    return work_steps(bug, history.evidence, by_day.keys() - {DAYS[day] for day in gone})


def changes(*builds, **options):
    found = (step for step in steps(*builds, **options) if step.is_confirmed)
    return [(step.type, DAYS.index(step.before.build), DAYS.index(step.after.build)) for step in found]


def test_a_rise_is_a_change_once_both_ends_are_repeated_in_a_fork():
    [step] = steps(runs(600), runs(630))
    assert (step.is_confirmed, step.work.repeats) == (False, {DAYS[0]: [False], DAYS[1]: [False]})
    [step] = steps(runs(600) + runs(2000, fresh=True), runs(630, 630))
    assert (step.is_confirmed, step.work.repeats) == (False, {DAYS[0]: [False]})
    [step] = steps(runs(600, 600), runs(630, 630))
    assert (step.type, step.is_confirmed, step.work.change) == ("slower", True, (1.03, "inductor"))


def test_a_script_that_always_needs_a_fresh_interpreter_has_changes_too():
    assert changes(runs(600, 600, fresh=True), runs(630, 630, fresh=True)) == [("slower", 0, 1)]


@pytest.mark.parametrize(("after", "expected"), [(617, []), (619, ["slower"]), (583, []), (582, ["faster"])])
def test_three_percent_of_one_layer_is_enough(after, expected):
    assert [step.type for step in steps(runs(600), runs(after))] == expected


@pytest.mark.parametrize(
    "builds", [((600, 600), (660, 600)), ((600, 600), (660, 670)), ((600, 660), (660, 660))]
)
def test_a_repeat_that_disagrees_at_either_end_leaves_nothing(builds):
    assert steps(*(runs(*each) for each in builds)) == []


@pytest.mark.parametrize(
    "differs", [{"harness_version": 2}, {"platform": "there"}, {"python": "3.12.1"}, {"fresh": True}]
)
def test_counts_made_under_other_conditions_are_not_compared(differs):
    usual = {"python": "3.11.9"}
    assert steps(runs(600, 600, **usual | differs), runs(700, 700, **usual)) == []


def test_a_patch_release_of_python_is_no_obstacle():
    assert changes(runs(600, 600, python="3.11.2"), runs(700, 700, python="3.11.9")) == [("slower", 0, 1)]


def test_two_platforms_that_take_turns_find_one_change():
    nights = [runs(*[600 if day < 2 else 700] * 2, platform="ab"[day % 2]) for day in range(4)]
    assert changes(*nights) == [("slower", 0, 2)]


def test_clock_time_makes_no_change():
    assert steps(*([attempt("P", timings={"compile": n, "compiled": n})] for n in [1] * 9 + [5] * 9)) == []


@pytest.mark.parametrize("letters", ["PF", "FP", "FF", "PE", "EP", "EE", "PO", "OO", "PFP", "FBB"])
def test_a_compile_that_fails_falls_back_or_follows_another_verdict_is_no_change(letters):
    assert steps(*(runs(*[600 + 100 * n] * 2, letter=each) for n, each in enumerate(letters))) == []


def test_wrong_results_are_compiled_whole_and_so_are_compared_with_each_other():
    builds = runs(600, 600, **WRONG), runs(700, 700, **WRONG), runs(800, 800)
    assert changes(*builds, meta=Metadata(reported_kind="wrong")) == [("slower", 0, 1)]


@pytest.mark.parametrize("letter", "OSIP")
def test_a_change_reaches_across_a_build_without_a_count(letter):
    assert changes(runs(600, 600), [attempt(letter)], runs(700, 700)) == [("slower", 0, 2)]


def test_the_next_build_stands_in_for_the_repeat_of_an_end_that_is_gone():
    assert changes(runs(601), runs(600), runs(700, 700), gone=[0, 1]) == [("slower", 1, 2)]
    assert changes(runs(600, 600), runs(700), runs(701), gone=[1]) == [("slower", 0, 1)]
    vanished = runs(600) + [attempt("I") for _ in range(4)]
    assert changes(runs(600), vanished, runs(700, 700)) == [("slower", 1, 2)]
    assert changes(runs(600), runs(700, 700), gone=[0]) == []
    assert changes(runs(700), runs(600), runs(700, 700), gone=[0, 1]) == []
    assert changes(runs(600), runs(600), runs(700), runs(700), gone=range(4)) == []


def test_repeats_that_bring_no_count_come_to_an_end():
    [step] = steps(runs(600, 600), runs(700) + [attempt("P") for _ in range(3)])
    assert (step.is_confirmed, step.work.repeats) == (False, {})


def test_imported_history_asks_for_no_runs():
    [step] = steps(runs(600, imported=True), runs(700, imported=True))
    assert (step.is_confirmed, step.work.repeats) == (False, {})


def test_a_script_whose_count_did_not_repeat_before_takes_more_repeats():
    [step] = steps(runs(600, 700), runs(600, 600), runs(700, 700))
    assert (step.is_confirmed, step.work.repeats) == (False, dict.fromkeys(DAYS[1:3], [False] * 3))
    assert changes(runs(600, 700), runs(*[600] * 5), runs(*[700] * 5)) == [("slower", 1, 2)]


def test_builds_that_only_a_failures_bisection_wanted_start_no_change():
    assert steps(runs(600), runs(700, probe=True), runs(700, letter="F")) == []
    assert changes(runs(600, 600), runs(700, 700, probe=True), runs(700)) == [("slower", 0, 1)]


def nights(count, measure, script=CODE):
    """Run a nightly and the repeats that it asks for, again and again. Say when each change was confirmed."""
    builds, found = defaultdict(list), {}
    for day in range(count):
        wanted = [day]
        while wanted:
            for each in wanted:
                builds[each] += runs(measure(each))
            standing = steps(*builds.values(), script=script)
            found = {DAYS.index(s.after.build): (s.type, day) for s in standing if s.is_confirmed} | found
            wanted = [DAYS.index(b) for s in standing for b, more in s.work.repeats.items() for _ in more]
    return found


@pytest.mark.parametrize("seed", range(10))
def test_every_planted_step_is_found_on_its_night_and_drift_never_is(seed):
    chance, levels, planted = random.Random(seed), [600.0], {}
    for day in range(1, 40):
        factor = chance.choice([1.04, 1.3, 0.95]) if chance.random() < 0.15 else chance.uniform(0.99, 1.02)
        levels.append(levels[-1] * factor)
        if not 0.99 <= factor <= 1.02:
            planted[day] = ("slower" if factor > 1 else "faster", day)
    assert planted
    assert nights(40, lambda day: levels[day] * chance.uniform(0.9995, 1.0005)) == planted


@pytest.mark.parametrize("seed", range(10))
def test_a_script_whose_count_never_repeats_raises_no_change(seed):
    chance = random.Random(seed)
    assert nights(40, lambda _: 600 * chance.lognormvariate(0, 0.02 * (1 + seed))) == {}


@pytest.mark.parametrize("seed", range(10))
def test_a_script_that_tunes_is_not_believed_by_luck_but_still_shows_a_true_rise(seed):
    chance, script = random.Random(seed), "torch.compile(work, mode='max-autotune')"
    assert nights(40, lambda _: 660 if chance.random() < 0.05 * (1 + seed) else 600, script) == {}
    assert nights(4, lambda day: 600 if day < 2 else 660, script) == {2: ("slower", 2)}
