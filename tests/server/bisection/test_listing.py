"""The commits between two builds, from a clone and from GitHub, and each way that they cannot be had."""

import subprocess

import pytest

from compilewatch_common.explanations import Culprit, Explanation
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.bisection import clone, commit_search, spans, upstream
from compilewatch_server.bisection.cases import Case, End
from tests.support.factories import CODE, store_explanation, write_bug

pytestmark = pytest.mark.database("sqlite")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(upstream, "_PAUSE_SECONDS", 0)


def plant_suspects(world):
    commit = world.repository.commit
    commit("Start", {"torch/state.py": "P"})
    world.nightly()
    for number in range(120):
        commit(f"Unrelated {number}", {"docs/page.md": str(number)})
    commit("Layer", {"torch/_inductor/scheduler.py": ""})
    commit("Frame", {"torch/fx/interpreter.py": "", "torch/state.py": "F"})
    commit("Place\x1b[0m\n\nIts body.", {"torch/_inductor/ir.py": ""})
    world.nightly()
    world.log = '  File ".../torch/fx/interpreter.py", line 1, in run\n'


def test_github_lists_every_page_with_the_suspects_first_and_is_asked_once_for_all_bugs(world, github):
    write_bug(world.service, "twin", CODE + "# Another script.\n")
    plant_suspects(world)
    for finding in world.findings():
        assert (finding.conclusion, finding.commit_count, len(finding.commits)) == ("adjacent", 123, 50)
        firsts = [(commit.title, commit.suspect) for commit in finding.commits[:4]]
        assert firsts == [("Place [0m", True), ("Frame", True), ("Layer", True), ("Unrelated 0", False)]
        assert "`bisection.clone`" in finding.note
    assert len(github.requests) == 2 + 2 + 4


def test_the_clone_ranks_them_alike_and_a_change_of_speed_is_only_listed(world):
    plant_suspects(world)
    ends = [End(n, version, sha, None, True, {}) for n, (version, sha) in enumerate(world.builds.items())]
    leads = {"torch/_inductor/ir.py": 4, "torch/fx/interpreter.py": 2, "torch/_inductor": 1}
    case = Case(Finding(before=ends[0].version, after=ends[1].version), *ends, None, leads, [])
    report = commit_search.CommitSearch(
        case, upstream.Upstream(world.service.settings, world.service.stopping)
    ).report(True)
    assert [commit.title for commit in report.finding.commits[:3]] == ["Place [0m", "Frame", "Layer"]
    assert (report.finding.conclusion, report.finding.note, report.wanted) == ("adjacent", "", {})


def test_a_short_rate_limit_and_a_server_error_are_waited_out(world, github):
    world.two_nightlies("PPF")
    github.throttle_next(retry_after=0)
    github.answer_next(502, {})
    assert world.finding().commit_count == 2


@pytest.mark.parametrize("trouble", ["limit", "down", "unknown"])
def test_without_an_answer_from_github_it_ends_with_the_link_and_the_reason(world, github, trouble):
    write_bug(world.service, "twin", CODE + "# Another script.\n")
    world.two_nightlies("PF")
    github.remaining["core"] = 0 if trouble == "limit" else 60
    github.repository = None
    for _ in range(3 * (trouble == "down")):
        github.answer_next(503, {})
    reason = {"limit": "rate limit is used up", "down": "could not be reached", "unknown": "does not know"}
    for finding in world.findings():
        assert (finding.conclusion, finding.commits) == ("adjacent", [])
        assert finding.compare_url.endswith("...".join(world.builds.values()))
        assert reason[trouble] in finding.note
        assert "127.0.0.1" not in finding.note
    assert len(github.requests) == {"limit": 1, "down": 3, "unknown": 2}[trouble]


@pytest.mark.parametrize("reported", ["--upload-pack=touch", "../../../user", "Unknown", "a" * 40 + "\n"])
def test_what_is_not_a_sha_reaches_neither_git_nor_github(world, github, monkeypatch, reported):
    monkeypatch.setattr("compilewatch_server.work.validation._fault", lambda _: None)  # As from an import.
    world.two_nightlies("PF")
    world.facts[max(world.builds)]["commit"] = reported
    finding = world.finding()
    assert finding.note == "The builds do not say which commits they were made from."
    assert (finding.compare_url, github.requests) == (None, [])


@pytest.mark.parametrize("is_one_nightly_commit", [True, False])
def test_two_builds_of_one_commit_differ_in_a_dependency(world, github, is_one_nightly_commit):
    world.repository.commit("Start", {"torch/state.py": "P"})
    older = world.nightly(packages={"sympy": "1.13"})
    sha = world.builds[older] if is_one_nightly_commit else world.repository.nightly(20260102)
    world.publish("2.14.0.dev20260102", sha, packages={"sympy": "1.14"})
    world.behave = lambda version, files: "P" if version == older else "F"
    finding = world.finding()
    assert (finding.conclusion, [package.name for package in finding.packages]) == ("native", ["sympy"])
    assert len(github.requests) == (0 if is_one_nightly_commit else 2)


def test_nightlies_that_report_a_commit_of_main(world):
    shas = [world.repository.commit(letter, {"torch/state.py": letter}) for letter in "PF"]
    for day, sha in enumerate(shas, 1):
        world.publish(f"2.14.0.dev2026010{day}", sha)
    assert [commit.sha for commit in world.finding().commits] == shas[1:]


def test_releases_on_branches_of_their_own_are_compared_but_not_searched(world):
    commit = world.repository.commit
    start = commit("Start", {"torch/state.py": "F"})
    old = commit("Cut", {"version.txt": "2.5"}, "release/2.5", start)
    new = commit("Fix", {"torch/state.py": "P"})
    world.publish("2.5.0", old)
    world.publish("2.6.0", new)
    finding = world.finding()
    assert (finding.conclusion, finding.commit_count, world.laid) == ("adjacent", 1, [])
    assert finding.compare_url.endswith(f"{old}...{new}")
    assert "does not descend" in finding.note


@pytest.mark.parametrize(
    ("module", "limit", "note"),
    [
        (spans, "MAX_COMMITS", "3 commits lie between them; the limit is 1."),
        (clone, "MAX_OVERLAY_BYTES", "pass the limit"),
    ],
)
def test_past_a_limit_nothing_is_run(world, monkeypatch, module, limit, note):
    monkeypatch.setattr(module, limit, 1)
    world.two_nightlies("PPFF")
    finding = world.finding()
    assert (finding.conclusion, finding.commit_count, world.laid) == ("adjacent", 3, [])
    assert note in finding.note


def test_a_clone_fetches_what_it_lacks_and_keeps_its_branches(world, tmp_path):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=tmp_path, text=True)

    start = world.repository.commit("Start", {"README.md": ""})
    world.repository.save()
    git("clone", "--quiet", world.repository.folder.as_uri(), "clone")
    world.service.settings.bisection.clone = tmp_path / "clone"
    shas = world.two_nightlies("PPFF")
    assert [commit.sha for commit in world.finding().commits] == [shas[2]]
    assert git("-C", "clone", "rev-parse", "main", "origin/main").split() == [start, start]


def test_a_folder_that_is_no_clone_is_not_taken_for_the_repository_around_it(world, github):
    world.service.settings.bisection.clone = world.repository.folder / "refs"
    world.two_nightlies("PPF")
    finding = world.finding()
    assert (finding.commit_count, world.laid) == (2, [])
    assert finding.note == "The clone could not be read; the server's log says why."


def test_two_builds_of_one_commit_and_the_same_packages_blame_nothing(world):
    world.repository.commit("Start", {"torch/state.py": "P"})
    older = world.nightly()
    world.publish("2.14.0.dev20260102", world.builds[older])
    world.behave = lambda version, files: "P" if version == older else "F"
    finding = world.finding()
    assert (finding.conclusion, "native" in finding.sentence) == ("adjacent", False)
    assert finding.sentence.endswith("no package is known to differ, so no commit can be named.")


def test_an_explanation_puts_the_commits_to_its_file_first_and_is_no_news(world, github, client):
    plant_suspects(world)
    assert world.finding().commits[0].title == "Place [0m"
    events = client.get("/api/v1/events").json()["items"]
    culprit = Culprit(file="torch/_inductor/scheduler.py")
    found = Explanation(verdict="fail", kind="error", reason="", culprit=culprit)
    store_explanation(world.service, list(world.builds)[-1], found, channel="nightly")
    assert "commit_search" not in {
        each["kind"] for each in client.get("/api/v1/operations").json()["problems"]
    }
    assert [commit.title for commit in world.finding().commits[:2]] == ["Layer", "Place [0m"]
    assert client.get("/api/v1/events").json()["items"] == events
