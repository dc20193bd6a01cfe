import numpy as np
import pytest

from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.timings import shifts, timing_steps
from tests.support.factories import attempt


def noisy(seed, *levels, noise=0.1):
    """`levels` are pairs of a time and how many builds take it."""
    clean = np.concatenate([np.full(count, float(seconds)) for seconds, count in levels])
    return list(clean * (1 + noise * np.random.default_rng(seed).standard_normal(len(clean))))


@pytest.mark.parametrize("series", [10, pytest.param(500, marks=pytest.mark.scenario)])
def test_a_steady_year_looked_at_every_night_raises_no_alarm(series):
    def raises_slower(year):
        return any(ratio > 1 for night in range(366) for _, ratio in shifts(year[:night]))

    alarms = sum(raises_slower(noisy(seed, (1, 365))) for seed in range(series))
    print(f"{alarms} of {series} series raised a false `slower`")
    assert alarms <= series / 100


@pytest.mark.parametrize("series", [40, pytest.param(1000, marks=pytest.mark.scenario)])
def test_a_step_of_one_and_a_half_is_found_within_five_builds(series):
    def is_found(seed):
        start = (30, 100, 360)[seed % 3]
        times = noisy(seed, (1, start), (1.5, 5))
        return any(abs(index - start) <= 2 and ratio > 1.2 for index, ratio in shifts(times))

    found = sum(map(is_found, range(series)))
    print(f"found in {found} of {series} series")
    # Noise now and then hides a step for longer.
    assert series - found <= max(1, series / 100)


def test_wild_nights_and_overwhelming_noise_are_no_steps():
    assert list(shifts(noisy(1, (1, 40), (9, 1), (1, 20), (3, 3), (1, 9), (5, 2)))) == []
    assert list(shifts(np.exp(np.random.default_rng(1).standard_normal(200)))) == []
    assert list(shifts([1.0] * 50)) == []


def test_steps_up_and_down():
    found = list(shifts(noisy(2, (1, 30), (2, 30), (0.5, 30), noise=0.03)))
    assert [(index, round(ratio, 1)) for index, ratio in found] == [
        (30, 2.0),
        (60, pytest.approx(0.25, abs=0.06)),
    ]


def points(times, eager=lambda index: 1, hardware=lambda index: "one"):
    attempts = (
        attempt("P", timings={"compiled": seconds, "eager": eager(index)}, hardware=hardware(index))
        for index, seconds in enumerate(times)
    )
    return [Point.of(f"2.9.0.dev{index}", [each], "here") for index, each in enumerate(attempts)]


def test_another_or_a_busier_machine_is_no_change_in_torch():
    times = noisy(3, (1, 20), (2, 10))
    assert [(s.type, s.metric, s.after.build) for s in timing_steps(points(times))] == [
        ("slower", "compiled", "2.9.0.dev20")
    ]
    assert timing_steps(points(times, hardware=lambda index: str(index >= 20))) == []
    assert timing_steps(points(times, eager=lambda index: 1 + (index >= 20))) == []
