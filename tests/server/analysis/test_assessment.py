import pytest
from hypothesis import given
from hypothesis import strategies as st

from compilewatch_common.bugs import Metadata
from compilewatch_server.analysis.assessment import assess
from tests.support.factories import BUG, attempt

REPORTED = Metadata(reported_error=BUG)


def series(text, **fields):
    """`"FF PPP"` is two failures on 2.0 and three passes on 2.1. A second attempt is the fresh one."""
    return {
        f"2.{minor}": [attempt(letter, fresh=number == 1, **fields) for number, letter in enumerate(letters)]
        for minor, letters in enumerate(text.split())
    }


def history(builds, meta=REPORTED):
    return assess({"c": series(builds) if isinstance(builds, str) else builds}, meta)["c"]


def requests(found):
    return {request.build: request.fresh for request in found.requests}


@pytest.mark.parametrize(
    ("builds", "status", "since"),
    [
        ("P P P", "never_reproduced", None),
        ("F F", "failing", "2.0"),
        ("PP FF F", "failing", "2.1"),
        ("F FF PPP P", "fixed", "2.2"),
        ("FF S I PPP S", "fixed", "2.3"),
        ("FF PPP FF", "failing", "2.2"),
        ("FF OO PPP", "fixed", "2.2"),
        ("FF OO", "failing", "2.0"),
        ("OO PPP", "never_reproduced", None),
        ("FF PPP OO", "unknown", None),
        ("O", "unknown", None),
        ("S I", "unknown", None),
        ("F P", "unknown", None),
        ("FF PP", "unknown", None),
        ("F PPP", "unknown", None),
        ("P F", "unknown", None),
        ("FF PFP", "flaky", "2.1"),
        ("FPFPF PPP", "unknown", None),
        ("FPFPF " + "P" * 13, "fixed", "2.1"),
    ],
)
def test_status(builds, status, since):
    assert history(builds).standing[:2] == (status, since)


def test_a_difference_is_repeated_once_fresh_and_a_fix_three_times():
    assert requests(history("F F P P")) == {"2.1": [True], "2.2": [True, False]}
    assert requests(history("P F")) == {"2.0": [True], "2.1": [True]}
    assert requests(history("F FF PPP P")) == {}


def test_warm_repeats_alone_confirm_nothing():
    found = history({"2.0": [attempt("F")] * 3, "2.1": [attempt("P")] * 3})
    assert (found.standing.status, requests(found)) == ("unknown", {"2.0": [True], "2.1": [True]})


def test_another_failure_going_away_is_no_fix():
    assert [step.type for step in history("OO PP FF OO FF PPP").steps] == [
        *("changed", "regressed", "changed", "changed", "fixed")
    ]


def test_with_nothing_reported_the_newest_confirmed_failure_is_the_bug():
    found = history("OO FF PPP", Metadata())
    assert [point.is_reference for point in found.points] == [False, True, False]
    assert found.standing.status == "fixed"


def test_a_failure_on_another_platform_must_be_seen_here_first():
    builds = {"2.0": series("FF", platform="old")["2.0"], "2.1": series("PPP")["2.0"]}
    found = history(builds)
    assert (found.standing.status, requests(found)) == ("unknown", {"2.0": [True, False]})
    assert history(builds | {"2.0": builds["2.0"] + series("FF")["2.0"]}).standing.status == "fixed"
    # The old build passes here too, so the difference was in the machines.
    found = history(builds | {"2.0": builds["2.0"] + series("PP")["2.0"]})
    assert (found.standing.status, found.points[0].verdict, requests(found)) == ("unknown", "pass", {})


@pytest.mark.parametrize(
    ("on_old", "on_new", "is_confirmed"),
    [
        ("PP FF", "S F F", True),
        ("PP FF", "P F F", True),
        ("P FF", "S F F", False),
        ("PP OO", "S F F", False),
        ("FF PPP", "S P P", False),
    ],
)
def test_a_difference_stays_confirmed_on_a_new_machine_but_a_fix_does_not(on_old, on_new, is_confirmed):
    old, new = series(on_old, platform="old"), series(on_new)
    found = history({build: old.get(build, []) + new[build] for build in new})
    assert found.points[1].platform != "old"
    assert ([step.is_confirmed for step in found.steps], not found.requests) == ([is_confirmed], is_confirmed)


@pytest.mark.parametrize(
    ("builds", "fallback"), [("FF PPP", False), ("FF EEE", True), ("FF BBB", True), ("B", False)]
)
def test_a_pass_that_falls_back_to_eager_is_marked(builds, fallback):
    assert history(builds).standing.fallback is fallback


@given(st.lists(st.sampled_from("PFOS"), min_size=1, max_size=8), st.booleans())
def test_serving_the_requests_ends_in_the_truth(truth, is_reported):
    builds = series(" ".join(truth))
    meta = REPORTED if is_reported else Metadata()
    for _ in range(6):
        for build, flags in requests(history(builds, meta)).items():
            builds[build] += [attempt(truth[int(build[2:])], fresh=fresh) for fresh in flags]
    found, evidence = history(builds, meta), [letter for letter in truth if letter != "S"]
    assert found.requests == []
    assert (found.standing.status == "fixed") == (
        evidence[-1:] == ["P"] and bool(set(evidence) & set("F" if is_reported else "FO"))
    )


@given(st.lists(st.text("PFOSI", min_size=1, max_size=4), min_size=1, max_size=5))
def test_fixed_is_never_said_without_its_proof(builds):
    standing = history(" ".join(builds)).standing
    if standing.status == "fixed":
        first = int(standing.since[2:])
        assert builds[first].count("P") >= 3
        assert "F" in "".join(builds[:first])
        assert "F" not in "".join(builds[first:])
