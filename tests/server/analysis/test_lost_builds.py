"""Histories across harness versions, and with builds that can no longer be run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compilewatch_common.bugs import Metadata
from compilewatch_server.analysis.assessment import assess
from tests.support.factories import BUG, OTHER, attempt

REPORTED = Metadata(reported_error=BUG)


def day(number):
    return f"2.9.0.dev{number}"


def attempts(text):
    """`"FF/P"` is two failures under harness 1, the second of them fresh, and then a pass under harness 2."""
    return [
        attempt(letter, fresh=number == 1, harness_version=version)
        for version, letters in enumerate(text.split("/"), 1)
        for number, letter in enumerate(letters)
    ]


def nightlies(text):
    return {day(number): attempts(each) for number, each in enumerate(text.split())}


def history(text, meta=REPORTED):
    return assess({"nightly": nightlies(text)}, meta)["nightly"]


def changes(found):
    return [(step.type, step.before.build, step.after.build) for step in found.steps if step.is_confirmed]


def requests(found):
    return {request.build: request.fresh for request in found.requests}


@pytest.mark.parametrize("text", ["FF PPP", "FF PPP /P", "FF PPP/P /P", "FF/F PPP", "FF/I PPP/IIII /P"])
def test_a_fix_stands_under_a_new_harness(text):
    found = history(text)
    assert (found.standing[:2], changes(found), requests(found)) == (
        ("fixed", day(1)),
        [("fixed", day(0), day(1))],
        {},
    )


@pytest.mark.parametrize(("old", "new", "change"), [("FF", "PPP", "fixed"), ("PP", "FF", "regressed")])
def test_a_new_change_needs_both_sides_under_one_harness(old, new, change):
    found = history(f"{old} /{new}")
    assert (changes(found), requests(found)) == ([], {day(0): [False]})
    assert found.standing.status != "fixed"
    assert changes(history(f"{old}/{old[0]} /{new}")) == [(change, day(0), day(1))]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("FF F/P /PPP", "never_reproduced"),
        ("P P/FF /F", "failing"),
        ("FF F/OO", "failing"),
        ("FF/P PPP", "never_reproduced"),
    ],
)
def test_what_only_the_new_harness_sees_is_no_change_and_older_builds_are_left_alone(text, status):
    found = history(text)
    assert (found.standing.status, found.steps, day(0) in requests(found)) == (status, [], False)


@given(st.text("PFO", min_size=1, max_size=6), st.sampled_from("PFO"), st.integers(0, 5))
def test_a_harness_that_sees_every_build_alike_finds_no_change_of_its_own(old, new, kept):
    def confirmed(rerun):
        return set(changes(history(" ".join(f"{x * 3}/{new * 3 * (n >= rerun)}" for n, x in enumerate(old)))))

    touching = {change for change in confirmed(kept) - confirmed(len(old)) if change[2] >= day(kept)}
    assert touching == set()


@pytest.mark.parametrize("meta", [REPORTED, Metadata()])
def test_a_nightlys_first_failure_is_repeated_while_it_can_be(meta):
    assert requests(history("F", meta)) == {day(0): [True]}
    assert requests(history("FF F F", meta)) == {}


@pytest.mark.parametrize("meta", [REPORTED, Metadata()])
def test_an_older_failing_build_stands_in_for_one_that_vanished(meta):
    assert requests(history("F FIIII PPP", meta)) == {day(0): [True]}
    found = history("FF FIIII PPP", meta)
    assert (found.standing[:2], changes(found)) == (("fixed", day(2)), [("fixed", day(0), day(2))])


def test_an_older_passing_build_stands_in_too():
    assert changes(history("PP PIIII FF")) == [("regressed", day(0), day(2))]


def test_a_release_stands_in_for_the_only_nightly_that_failed():
    def with_release(text):
        return assess({"release": {"2.8.0": attempts(text)}, "nightly": nightlies("FIIII PPP")}, REPORTED)

    found = with_release("F")
    assert (found["nightly"].standing.status, requests(found["release"])) == ("unknown", {"2.8.0": [True]})
    assert with_release("FF")["nightly"].standing[:2] == ("fixed", day(1))
    assert with_release("OO")["nightly"].standing.status == "unknown"


@pytest.mark.parametrize("meta", [REPORTED, Metadata()])
def test_with_nothing_to_stand_in_it_says_what_is_missing(meta):
    found = history("FIIII PPP", meta)
    assert (found.standing.status, found.points[0].mark) == ("unknown", "fail")
    assert f"{day(0)} failed but never twice" in found.missing
    assert history("F PPP", meta).missing == ""


def test_a_broken_builds_exception_is_not_taken_for_the_bugs_own():
    builds = nightlies("FF PPP") | {day(2): [attempt("O", fresh=True, build_error=OTHER)] * 2}
    assert [point.mark for point in assess({"c": builds}, Metadata())["c"].points] == [
        "fail",
        "pass",
        "other",
    ]


def test_a_bug_is_fixed_since_it_first_compiled():
    assert history("FF EEE E P P").standing[:2] == ("fixed", day(3))
    assert history("FF EEE E").standing[:2] == ("fixed", day(1))
