"""Seeded histories with a known culprit, put through the deciding code with no database."""

import random
from collections import Counter, defaultdict
from datetime import UTC, datetime

import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_server.analysis.assessment import assess
from compilewatch_server.analysis.bug_analysis import (
    Asked,
    BugAnalysis,
    Build,
    ChangeSearch,
    Channel,
    interpret,
)
from compilewatch_server.db.models import now
from tests.support.factories import BUG, CODE, attempt


def nightlies(count):
    return [f"2.9.0.dev{day}" for day in range(count)]


def bisect(versions, run, reported=BUG, low=0, high=-1):
    """Runs whatever is needed, most urgent first. Returns the answer and the builds that were tried."""
    channels = {"c": Channel("cpu", dict.fromkeys(versions, Build(0, True, False, None, now())))}
    bug = Bug(id="bug", script=CODE, meta=Metadata(reported_error=reported))
    runs = defaultdict(list)
    for _ in range(1000):
        asked = Asked(0, "c", versions[low], versions[high], datetime.min.replace(tzinfo=UTC))
        histories = assess({"c": runs} if runs else {}, bug.meta)
        needs = interpret(BugAnalysis(bug, True, histories, [asked]), channels, automatic=False).needs
        if not needs:
            return asked.answer, set(runs)
        need = min(needs, key=lambda need: (need.urgency, -len(need.fresh)))
        probe = need.build not in (asked.low, asked.high)
        index = versions.index(need.build)
        runs[need.build] += [attempt(run(index), fresh=fresh, probe=probe) for fresh in need.fresh]
    raise AssertionError("the bisection never ended")


def one_history(seed):
    chance = random.Random(seed)
    count = chance.randint(3, 64)
    culprit, is_fix, rate = chance.randrange(1, count), chance.random() < 0.5, (1, 0.5)[seed % 2]
    inside = range(1, count - 1)
    hidden = {index: chance.choice("SI") for index in inside if chance.random() < 0.1}
    if chance.random() < 0.5:
        start = chance.choice(inside)
        hidden |= {index: "O" for index in range(start, start + chance.randint(1, 6)) if index in inside}

    def run(index):
        return hidden.get(index) or "PF"[(index < culprit) == is_fix and chance.random() < rate]

    versions = nightlies(count)
    answer, _ = bisect(versions, run, reported=chance.choice([BUG, None]))
    if not isinstance(answer, ChangeSearch) or answer.step.type != ("fixed" if is_fix else "regressed"):
        return rate, False
    low, high = versions.index(answer.step.before.build), versions.index(answer.step.after.build)
    blind = [index for index in range(low + 1, high) if index in hidden]
    assert len(blind) == high - low - 1 or len(blind) >= 6, "a build that could have been tested was not"
    return rate, low < culprit <= high


@pytest.mark.parametrize("histories", [600, pytest.param(10_000, marks=pytest.mark.scenario)])
def test_the_answer_holds_the_culprit(histories):
    counts = Counter(map(one_history, range(histories)))
    print(f"right and wrong, by the bug's rate: {sorted(counts.items())}")
    assert counts[1, False] == 0
    assert counts[0.5, False] <= 0.01 * histories / 2


@pytest.mark.parametrize("count", [2, 3, 9, 17, 32, 33])
def test_it_takes_no_more_builds_than_halving(count):
    versions = nightlies(count + 5)
    for culprit in range(6, count + 5):
        answer, tried = bisect(versions, lambda index, at=culprit: "PF"[index >= at], low=5)
        assert (answer.step.before.build, answer.step.after.build) == tuple(
            versions[culprit - 1 : culprit + 1]
        )
        assert len(tried) - 2 <= (count - 2).bit_length()
        assert answer.search.confidence >= 0.998


def test_bisections_over_different_ranges_ask_for_the_same_builds():
    versions = nightlies(64)
    one, other = (bisect(versions, lambda i: "PF"[i >= 37], low=a, high=b)[1] for a, b in ((3, 50), (20, 61)))
    assert len(one | other) <= max(len(one), len(other)) + 3


def test_a_long_stretch_that_cannot_be_tested_is_not_walked_through():
    versions = nightlies(200)
    answer, tried = bisect(versions, lambda index: "P" if index < 20 else "I" if index < 150 else "F")
    assert (answer.step.before.build, answer.step.after.build) == (versions[19], versions[150])
    assert len(tried) < 25
