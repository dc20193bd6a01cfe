import itertools

import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.outcomes import Outcome, Timings
from compilewatch_common.patch_effects import CONFIRMING, Effects, Sides
from compilewatch_common.patch_work import PatchWork
from compilewatch_common.patches import read_patch
from compilewatch_server.checks.submissions import likeliest_first
from tests.support.factories import FINDINGS
from tests.support.patches import SMALL


def settled(before, after, stored=None):
    """Gives each side its letters in turn, for as long as attempts are asked for."""
    sides = Sides(stored=stored and Outcome(**FINDINGS[stored]))
    supplies = [(Outcome(**FINDINGS[letter]) for letter in itertools.cycle(each)) for each in (before, after)]
    while sides.effect is None:
        more = [
            list(itertools.islice(supply, count))
            for supply, count in zip(supplies, sides.needed, strict=True)
        ]
        sides = sides._replace(before=[*sides.before, *more[0]], after=[*sides.after, *more[1]])
    return sides


@pytest.mark.parametrize(
    ("before", "after", "effect"),
    [
        ("F", "P", "fixed"), ("F", "E", "falls_back"), ("F", "B", "falls_back"), ("P", "E", "falls_back"),
        ("P", "F", "broken"), ("E", "F", "broken"), ("F", "O", "changed"), ("F", "S", "changed"),
        ("S", "P", "changed"), ("E", "P", "changed"), ("F", "PPF", "changed"), ("FFP", "P", "changed"),
        ("F", "F", "unchanged"), ("P", "B", "unchanged"), ("S", "S", "not_run"), ("F", "I", "not_run"),
        ("I", "P", "not_run"), ("IFFF", "P", "fixed"),
    ],
)  # fmt: skip
def test_effects(before, after, effect):
    assert settled(before, after).effect == effect


@pytest.mark.parametrize(
    ("before", "after", "stored"), list(itertools.product("PEBFOS", "PEBFOS", [None, *"PF"]))
)
def test_a_difference_is_confirmed_on_both_sides_by_attempts_made_now(before, after, stored):
    sides = settled(before, after, stored)
    if sides.effect not in ("unchanged", "not_run"):
        assert (len(sides.before), len(sides.after)) == (CONFIRMING, CONFIRMING)
        assert sides.effect == settled(before, after).effect


def test_a_stored_result_saves_the_baseline_but_cannot_make_a_fix():
    assert (len(settled("F", "F", "F").before), len(settled("F", "F").before)) == (0, 1)
    assert settled("P", "P", "F").effect == "unchanged"


def test_a_pass_on_the_cpu_is_no_fix_for_a_script_that_was_moved_there():
    fails, passes = ([Outcome(**FINDINGS[letter], moved_from="cuda")] * CONFIRMING for letter in "FP")
    assert (Sides(fails, passes).effect, Sides(passes, fails).effect) == ("changed", "broken")
    assert "moved from CUDA" in Sides(fails, passes).detail


def counted(letter, inductor, **facts):
    timings = Timings(compile_work=1000 + inductor, dynamo_work=1000, inductor_work=inductor)
    return [Outcome(**FINDINGS[letter] | facts, timings=timings)] * CONFIRMING


def test_compile_work_is_compared_where_both_sides_compiled_alike():
    work = PatchWork.of(
        {
            "more": Sides(counted("P", 1000), counted("P", 1420)),
            "same": Sides(counted("P", 1000), counted("P", 1000)),
            "fixed": Sides(counted("F", 10), counted("P", 1000)),
            "raises": Sides(counted("F", 10, kind="error"), counted("F", 1000, kind="error")),
            "eager": Sides(counted("E", 10), counted("E", 1000)),
            "fresh": Sides(counted("P", 10), counted("P", 1000, fresh=True)),
        }
    )
    assert work.sentence == "Compile work: +10.0%, over 2 bugs that compiled on both sides. 1 moved clearly:"
    assert [(each.bug, each.words) for each in work.moved] == [("more", "+21.0%, most in Inductor")]
    assert PatchWork.of({"uncounted": settled("P", "P")}) is None


def test_the_sentence_counts_each_list():
    effects = {"b": "fixed", "a": "fixed", "c": "unchanged"}
    assert (Effects.of(effects).sentence, Effects.of(effects).fixed) == (
        "fixes 2, breaks 0, 1 unchanged",
        ["a", "b"],
    )
    more = Effects.of(effects | {"d": "falls_back", "e": "changed", "f": "not_run", "g": "broken"})
    assert (
        more.sentence
        == "fixes 2, breaks 1, 1 only by falling back, 1 otherwise changed, 1 unchanged, 1 not run"
    )


def test_the_bugs_that_a_patch_names_come_first():
    bugs = [
        Bug(id="other", script="torch.amin(x)"),
        Bug(id="place", script="", meta=Metadata(reported_error="KeyError at _inductor/lowering.py:f: no")),
        Bug(id="operator", script="torch.sinh(x)"),
        Bug(id="issue", script="", meta=Metadata(upstream="pytorch/pytorch#123456")),
    ]
    ordered = likeliest_first(bugs, read_patch(f"Fixes #123456\n\n{SMALL}"), {})
    assert [bug.id for bug in ordered] == ["issue", "operator", "place", "other"]
