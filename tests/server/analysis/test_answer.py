"""The sentence and the specifier. A wrong "fixed" is the worst thing that they could say."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from compilewatch_common.bugs import Metadata
from compilewatch_server.analysis.assessment import assess
from compilewatch_server.analysis.sentence import story, unknown_after
from compilewatch_server.analysis.specifier import affected, with_implied
from tests.support.factories import BUG, attempt, write_bug
from tests.support.scenes import stage, versions


def tell(found, builds):
    return story(found, builds) + unknown_after(found.standing.as_of, builds)


def history(text, builds=None):
    """As in `stage`. A lower-case letter is an attempt on another kind of machine."""
    builds = builds or versions("release", len(text.split()))
    runs = {
        build: [
            attempt(letter.upper(), fresh=number == 1, platform="here" if letter.isupper() else "there")
            for number, letter in enumerate(letters)
        ]
        for build, letters in zip(builds, text.split(), strict=True)
        if letters != "-"
    }
    return assess({"c": runs}, Metadata(reported_error=BUG))["c"], builds


@pytest.mark.parametrize(
    ("text", "sentence", "specifier"),
    [
        ("PP FF FF PPP", "Fails from 2.2.0 to 2.3.0; fixed in 2.4.0.", ">=2.2.0,<2.4.0"),
        ("FF - PPP", "Fails on 2.1.0; fixed in 2.3.0 or earlier.", ">=2.1.0,<2.3.0"),
        ("FF OO PPP", "Fails on 2.1.0; fixed in 2.3.0 or earlier.", ">=2.1.0,<2.3.0"),
        ("FF PPP S", "Fails on 2.1.0; fixed in 2.2.0. Nothing is known after 2.2.0.", ">=2.1.0,<2.2.0"),
        ("FF PPP p", "Fails on 2.1.0; fixed in 2.2.0. Nothing is known after 2.2.0.", ">=2.1.0,<2.2.0"),
        ("FF PPP FF", "Fails on 2.1.0 and again on 2.3.0, the newest build tested.", ">=2.1.0,!=2.2.0"),
        ("PP - FF", "Fails on 2.3.0, the newest build tested.", ">=2.2.0"),
        ("OO FF", "Fails on 2.2.0, the newest build tested. Earlier builds fail in another way.", ">=2.1.0"),
        ("P F", "Fails on 2.2.0, the newest build tested, which awaits its repeats.", ">=2.1.0"),
        ("FF P P", "Fails on 2.1.0; passes from 2.2.0 to 2.3.0, but that is not confirmed.", ">=2.1.0"),
        ("FF ppp", "Fails on 2.1.0; passes on 2.2.0, but that is not confirmed.", ">=2.1.0"),
        ("FF OO", "Fails on 2.1.0; 2.2.0 fails in another way, which may hide it.", ">=2.1.0"),
        (
            "FF PPP OO",
            "Fails on 2.1.0; passes on 2.2.0, but 2.3.0 fails in another way, which may hide it.",
            ">=2.1.0,!=2.2.0",
        ),
        ("P FPPFP", "Fails now and then on 2.2.0, where 2 of 5 attempts fail.", ">=2.1.0"),
        ("F FPPFP", "Fails from 2.1.0 to 2.2.0; flaky on 2.2.0, where 2 of 5 attempts fail.", ">=2.1.0"),
        (
            "FPPFP PPP",
            "Fails now and then on 2.1.0; passes on 2.2.0, but that is not confirmed.",
            ">=2.1.0",
        ),
        ("FF EEE", "Fails on 2.1.0; passes on 2.2.0, but only by falling back to eager.", ">=2.1.0,<2.2.0"),
        (
            "FF PPP E",
            "Fails on 2.1.0; passes from 2.2.0 to 2.3.0, but on 2.3.0 only by falling back to eager.",
            ">=2.1.0,<2.2.0",
        ),
        (
            "FF BBB P",
            "Fails on 2.1.0; fixed in 2.3.0, after falling back to eager from 2.2.0.",
            ">=2.1.0,<2.2.0",
        ),
        ("P P", "Never reproduced: passes from 2.1.0 to 2.2.0.", None),
        ("OO OO", "Fails from 2.1.0 to 2.2.0, but not in the way that marks this bug.", None),
        ("S I", "No build has been able to run it yet.", None),
    ],
)
def test_what_a_history_comes_to(text, sentence, specifier):
    found, builds = history(text)
    releases = affected([found], builds)
    assert (tell(found, builds), releases and releases.specifier) == (sentence, specifier)


def test_releases_that_must_exist_are_named_as_untested():
    found, builds = history("PP FF PPP -", ["2.8.0", "2.9.1", "2.11.1", "2.12.0"])
    releases = affected([found], builds)
    assert releases.specifier == ">=2.9.0,<2.11.1"
    assert (releases.untested_inside, releases.untested_outside) == (
        ["2.9.0", "2.10.0", "2.11.0"],
        ["2.12.0"],
    )
    assert tell(found, with_implied(builds)).startswith("Fails on 2.9.1; fixed in 2.11.1 or earlier.")


def test_a_channel_that_still_fails_keeps_the_specifier_open():
    (fixed, builds), (failing, _) = history("FF PPP P"), history("F F -")
    assert affected([fixed, failing], builds).specifier == ">=2.1.0,!=2.3.0"


BUILDS = "2.0.0 2.0.1 2.1.0rc1 2.1.0 2.1.2 2.3.0 2.3.0.post1 2.9.1 2.10.0 2.11.0.dev20260101 3.0.0".split()
ATTEMPTS = st.sampled_from(f"- - F FF FF P PPP PPP ppp ff EEE BBB OO S I FPPFP OP {'P' * 30}".split())
TEXTS = st.lists(ATTEMPTS, min_size=len(BUILDS), max_size=len(BUILDS)).map(" ".join)


@settings(max_examples=400)
@given(st.lists(TEXTS, min_size=1, max_size=2))
def test_the_specifier_never_lets_a_doubtful_release_go(texts):
    found = [history(text, BUILDS)[0] for text in texts]
    points = [p for each in found for p in each.points if "rc" not in p.build and "dev" not in p.build]
    failing = {point.build for point in points if point.is_reference}
    passing = {point.build for point in points if point.verdict == "pass"} - failing
    releases = affected(found, BUILDS)
    assert (releases is None) == (not failing)
    if releases is None:
        return
    specifier = SpecifierSet(releases.specifier)
    everything = [v for v in with_implied(BUILDS) if "rc" not in v and "dev" not in v]
    inside = set(specifier.filter(everything))
    assert failing <= inside
    assert all(specifier.contains(f"{version}+cpu") for version in failing)
    # Whatever it holds has failed or is named, and whatever it leaves out has passed or is named.
    assert inside == failing | set(releases.untested_inside)
    assert set(everything) - inside <= passing | set(releases.untested_outside)
    # What it leaves out unmeasured lies beyond a pass, never next to a failure.
    for one, other in pairwise(everything):
        assert not ({one, other} & failing and {one, other} & set(releases.untested_outside))
    if "99.0" not in specifier:
        assert any(each.standing.status == "fixed" for each in found)
        assert all(each.standing.status == "fixed" for each in found if failing & _shown_on(each))


def _shown_on(found):
    return {point.build for point in found.points if point.is_reference}


@settings(max_examples=400)
@given(TEXTS)
def test_only_a_fix_that_compiles_is_called_fixed(text):
    found, builds = history(text, BUILDS)
    standing, sentence = found.standing, tell(found, builds)
    assert ("fixed" in sentence) == (standing.status == "fixed" and not standing.fallback)
    assert "eager" in sentence or not standing.fallback


def test_the_route_speaks_for_every_channel_and_device(client, service):
    write_bug(service, devices=["cpu", "cuda"], workaround="Clone first.")
    stage(service, "release-cpu", {"bug": "FF PPP"})
    stage(service, "nightly-cpu", {"bug": "P P"})
    answer = client.get("/api/v1/bugs/bug/answer").json()
    assert answer["sentence"] == (
        "release-cpu: Fails on 2.1.0; fixed in 2.2.0. "
        "nightly-cpu: Not seen here: passes from 3.0.0.dev20260101 to 3.0.0.dev20260102. Not run on CUDA yet."
    )
    assert {device: each["specifier"] for device, each in answer["affected"].items()} == {
        "cpu": ">=2.1.0,<2.2.0"
    }
    assert answer["workaround"] == "Clone first."
    assert client.get("/api/v1/bugs/absent/answer").status_code == 404
