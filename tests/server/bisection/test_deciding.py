"""The pure parts: the search over trials, and what an overlay holds."""

import random
from collections import defaultdict

import pytest

from compilewatch_common import overlays
from compilewatch_common.overlays import unpack
from compilewatch_common.signatures import Failure
from compilewatch_server.bisection.clone import Clone
from compilewatch_server.bisection.commit_runs import search
from compilewatch_server.bisection.sides import Sides
from tests.support.factories import BUG, attempt

FAILURE = Failure("error", BUG)


def simulate(count, outcome, sides, platform="here"):
    order, trials = [str(number) for number in range(count)], defaultdict(list)
    while (progress := search(order, trials, sides)).wanted:
        for commit, flags in progress.wanted.items():
            trials[commit] += [
                attempt(outcome(int(commit)), fresh=fresh, platform=platform) for fresh in flags
            ]
    return progress


@pytest.mark.parametrize(("rate", "misses_allowed"), [(1, 0), (0.5, 3)])
def test_the_answer_holds_the_culprit_among_untestable_commits_and_other_failures(rate, misses_allowed):
    chance, misses, exact = random.Random(0), 0, 0
    for _ in range(300):
        count, is_fix = chance.randint(2, 65), chance.random() < 0.5
        culprit = chance.randrange(1, count)
        odd = {number: chance.choice("ISO") for number in range(1, count - 1) if chance.random() < 0.1}

        def outcome(number, culprit=culprit, is_fix=is_fix, odd=odd):
            has_bug = (number >= culprit) != is_fix
            return odd.get(number) or ("F" if has_bug and chance.random() < rate else "P")

        ends = (FAILURE, None) if is_fix else (None, FAILURE)
        progress = simulate(count, outcome, Sides(*ends, "here", int(6 * rate), int(6 - 6 * rate)))
        misses += progress.state != "found" or str(culprit) not in progress.candidates
        exact += len(progress.candidates) == 1
    assert misses <= misses_allowed
    assert exact > 200


def test_a_flaky_bug_must_stay_away_for_long_before_native_code_is_blamed():
    counts = defaultdict(int)

    def outcome(number):
        counts[number] += 1
        return "P"

    progress = simulate(9, outcome, Sides(FAILURE, None, "here", 3, 3))
    assert (progress.state, progress.confidence >= 0.998) == ("native", True)
    assert counts[0] > 15


def test_another_machine_is_not_mistaken_for_native_code():
    sides = Sides(None, FAILURE, "here", 5, 0)
    assert simulate(9, lambda _: "F", sides).state == "native"
    assert simulate(9, lambda _: "F", sides, platform="elsewhere").state == "untestable"


@pytest.mark.parametrize(
    ("path", "places", "is_native"),
    [
        ("torch/_dynamo/utils.py", "same", False),
        ("torch/_dynamo/graph_break_registry.json", "same", False),
        ("torch/_inductor/kernel/templates/triton_mm.py.jinja", "same", False),
        ("torch/_inductor/codegen/cpp_prefix.h", "same", False),
        ("torch/_inductor/codegen/aoti_runtime/interface.cpp", "same", False),
        ("functorch/compile/__init__.py", "same", False),
        ("torchgen/model.py", "same", True),
        ("torch/csrc/inductor/cpp_prefix.h", ["torch/include/torch/csrc/inductor/cpp_prefix.h"], True),
        ("torch/headeronly/util/Half.h", ["torch/include/torch/headeronly/util/Half.h"], True),
        ("torch/library.h", ["torch/include/torch/library.h"], True),
        ("aten/src/ATen/cpu/vec/vec_base.h", ["torch/include/ATen/cpu/vec/vec_base.h"], True),
        ("c10/util/Half.h", ["torch/include/c10/util/Half.h"], True),
        ("aten/src/ATen/templates/Functions.h", [], True),
        ("aten/src/ATen/native/native_functions.yaml", [], True),
        ("torch/csrc/dynamo/guards.cpp", [], True),
        (".ci/docker/ci_commit_pins/triton.txt", [], True),
        ("third_party/sleef", [], True),
        ("test/inductor/test_torchinductor.py", [], False),
        ("torch/_C/_functorch.pyi", [], False),
    ],
)
def test_where_the_wheel_ships_a_file(path, places, is_native):
    assert overlays.in_wheel(path) == ([path] if places == "same" else places)
    assert overlays.is_native(path) == is_native


def test_an_overlay_holds_that_commits_version_of_every_file_that_changes(repository):
    start = repository.commit("Start", {"torch/a.py": "1", "torch/old.py": "old\n", "torch/same.py": ""})
    middle = repository.commit("Edit", {"torch/a.py": "2", "c10/b.h": b"\xff\n\0", "setup.py": ""})
    repository.commit("", {})
    end = repository.commit("Move", {"torch/a.py": "1", "torch/old.py": None, "torch/new.py": "old\n"})
    repository.save()
    clone = Clone(repository.folder)
    span = clone.span(start, end)
    assert (span.order, span.count) == ([start, middle, end], 3)
    names = ("torch/a.py", "torch/include/c10/b.h", "torch/old.py", "torch/new.py")
    for sha, contents in (
        (start, (b"1", None, b"old\n", None)),
        (middle, (b"2", b"\xff\n\0", b"old\n", None)),
        (end, (b"1", b"\xff\n\0", None, b"old\n")),
    ):
        assert unpack(clone.overlay(span, sha).files) == dict(zip(names, contents, strict=True))
