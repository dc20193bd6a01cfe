"""Which bugs `exposure` looks for on a version and a device, and what it says of the rest."""

import pytest
from packaging.version import Version

from compilewatch.exposure import summary
from compilewatch.leads import Search, search
from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.explanations import Culprit, Explanation
from compilewatch_common.exposure import Features
from compilewatch_server.operations.bundled import Channel, Recorded
from tests.support.factories import BUG, attempt

CHANNELS = {"cpu": Channel("cpu", ["2.10.0", "2.11.0", "2.12.0"]), "cuda": Channel("cuda", ["2.11.0"])}
MODEL = Features.of(["linear", "add", "amin"], ["float32"], "")
CODE = "import torch\ntorch.compile(lambda x: x.amin().erf())(torch.ones(2))\n"


def recorded(cpu, cuda="", operators="amin", **explained):
    """Make a bug with a letter for each build of a channel. Without operators, it has no explanation."""
    runs = {
        name: {
            build: [attempt(letter, fresh=bool(number)) for number in range(5)]
            for build, letter in zip(CHANNELS[name].order, letters, strict=True)
        }
        for name, letters in (("cpu", cpu), ("cuda", cuda))
        if letters
    }
    facts = {"operators": operators.split(), "dtypes": ["float32"], "reduced": True} | explained
    explanation = Explanation(verdict="fail", reason="", repro=CODE, **facts) if operators else None
    bug = Bug(id="bug", script=CODE, meta=Metadata(reported_error=BUG))
    return Recorded(bug, CHANNELS, runs, explanation=explanation)


def fate(known, version, device="cpu"):
    found = search(MODEL, {"bug": known}, Version(version), device)
    return [name for name in ("matches", "ruled_out", "no_operator", "no_result") if getattr(found, name)]


@pytest.mark.parametrize(
    ("history", "version", "expected"),
    [
        ("FFP", "2.11.0", ["matches"]),
        ("FFP", "2.12.0", []),
        ("PFF", "2.10.0", []),
        ("FFS", "2.12.0", ["no_result"]),
        ("FFO", "2.12.0", ["no_result"]),
        ("FFF", "2.13.0.dev20260101", ["matches"]),
        ("FFP", "2.13.0.dev20260101", []),
        ("FFP", "2.12.0.dev20260101", ["no_result"]),
        ("FFF", "2.9.0", ["no_result"]),
    ],
)
def test_a_bug_is_listed_only_for_a_version_that_has_it(history, version, expected):
    assert fate(recorded(history), version) == expected


def test_each_device_goes_by_its_own_results():
    assert (fate(recorded("FFF", "P"), "2.11.0", "cuda"), fate(recorded("PPP", "F"), "2.11.0")) == ([], [])
    assert fate(recorded("PPP", "F"), "2.11.0", "cuda") == ["matches"]


def test_only_a_reduced_script_with_a_particular_operator_rules_a_bug_out():
    assert fate(recorded("FFF", operators="amin isclose"), "2.12.0") == ["ruled_out"]
    assert fate(recorded("FFF", operators="amin isclose", reduced=False), "2.12.0") == ["no_operator"]
    assert fate(recorded("FFF", operators=""), "2.12.0") == ["no_operator"]
    assert fate(recorded("FFF", operators="add"), "2.12.0") == ["no_operator"]


def test_a_culprit_that_is_no_operator_changes_nothing():
    assert fate(recorded("FFF", culprit=Culprit(layer="dynamo", name="TENSOR_MATCH")), "2.12.0") == [
        "matches"
    ]


def test_none_is_said_with_what_was_not_looked_for():
    assert summary(Search("2.12.0", [], ["a", "b"], ["c"], ["d", "e"]), "2.13.0", "cpu") == [
        "The history has no CPU results for 2.13.0, so this goes by 2.12.0.",
        "None found among the 2 known bugs looked for.",
        "Not looked for: 1 known bug that no particular operator is known to set off, "
        "and 2 known bugs with no result for 2.12.0 on CPU.",
    ]


@pytest.mark.parametrize("found", [Search(None, [], [], [], ["a"]), Search("2.11.0", [], [], ["a"], [])])
def test_none_is_not_claimed_when_nothing_was_looked_for(found):
    assert summary(found, "2.11.0", "cuda")[0].startswith("No bug could be looked for")
