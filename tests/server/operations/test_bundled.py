"""Checks that the bundled sweep covers the bundled catalog. An edited script must be swept again."""

import pytest

from compilewatch_common.catalog import load_catalog
from compilewatch_common.resources import BUNDLED_CATALOG, BUNDLED_HISTORY
from compilewatch_server.analysis.history import History
from compilewatch_server.operations.bundled import load_bundled

CHANNEL = "release-cpu"


@pytest.fixture(scope="module")
def recorded():
    bugs = load_catalog([BUNDLED_CATALOG]).bugs
    return load_bundled({name: bug for name, bug in bugs.items() if "cpu" in bug.meta.devices})


@pytest.fixture(scope="module")
def histories(recorded):
    return {name: each.histories.get(CHANNEL, History([])) for name, each in recorded.items()}


def test_every_cpu_bug_has_a_verdict_on_every_minor_release(histories):
    minors = {
        name: [point.build.rpartition(".")[0] for point in history.points if point.verdict != "infra"]
        for name, history in histories.items()
    }
    every = [f"2.{minor}" for minor in range(17)]
    assert {name: found for name, found in minors.items() if found != every} == {}


def test_nine_in_ten_fail_as_reported_on_some_release(histories):
    unseen = [
        name for name, each in histories.items() if not any(point.is_reference for point in each.points)
    ]
    assert len(unseen) <= len(histories) / 10, unseen


def test_no_difference_waits_to_be_confirmed(histories):
    assert [name for name, history in histories.items() if history.requests] == []


def test_every_failing_bug_is_explained(recorded, histories):
    failing = [name for name, history in histories.items() if history.standing.status == "failing"]
    assert (bool(failing), [name for name in failing if not recorded[name].explanation]) == (True, [])


def test_a_fix_after_a_fallback_is_among_its_releases_changes(histories):
    step = histories["pt163759"].steps[-1]
    assert (step.type, step.after.build, step.after.fallback, step.is_confirmed) == (
        "fixed",
        "2.14.1",
        False,
        True,
    )


def test_the_file_stays_small():
    assert BUNDLED_HISTORY.stat().st_size < 15_000_000
