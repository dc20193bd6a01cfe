"""How the tracker's workflow keeps its state, whatever GitHub and the site answer.

The workflow, its scripts and GnuPG are real. In place of compilewatch there is a script whose history is a
list of words, so that one can see where each night started from. test_tracker.py has the real one.
"""

import copy
import shutil
import subprocess
from datetime import timedelta

import pytest

from tests.support.hosting import Hosting
from tests.support.workflows import GPU_HOUR, NIGHT, ROOT, TRACKER, Fork, secrets_within_reach

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("curl", "gpg", "jq", "unzip"))), reason="needs curl, gpg, jq and unzip"
)

SECRETS = {
    "TRACKER_KEY": "k" * 32,
    "ALERT_WEBHOOK_URL": "http://127.0.0.1:1/h",
    "ALERT_WEBHOOK_SECRET": "s" * 32,
}
STAND_IN = """
set -eu
[ -z "${TRACKER_KEY:-}${GITHUB_TOKEN:-}" ]
mkdir -p "$COMPILEWATCH_DATA"
history=$COMPILEWATCH_DATA/history
case $1 in
restore) cp "$2" "$history" ;;
import) echo "import($(paste -sd' ' "$2"))" >>"$history" ;;
sweep) echo "$3" >>"$history"; . ./after-sweep ;;
deliver) echo told >>"$history" ;;
backup) cat "$history" ;;
publish) mkdir "$2"; cp "$history" "$2/history.jsonl.gz" ;;
esac
"""
FIRST = "import(bundled) cpu"
GREEN = {"cpu": "success", "publish": "success", "alert": "success"}


def new_fork(folder, hosting):
    fork = Fork(folder, hosting, dict(SECRETS))
    fork.command = fork.install("compilewatch", STAND_IN)
    fork.install("sleep", "")
    (fork.tree / "history").mkdir()
    (fork.tree / "history" / "releases.jsonl.gz").write_text("bundled")
    (fork.tree / "after-sweep").touch()
    return fork


@pytest.fixture
def hosting(tmp_path):
    with Hosting(tmp_path) as hosting:
        yield hosting


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    with Hosting(folder) as hosting:
        run = new_fork(folder, hosting).run(NIGHT)
    assert run.results == GREEN, run.log
    return hosting


@pytest.fixture
def fork(tmp_path, hosting, first_night):
    """One that has had its first night, as run 0."""
    for artifact in first_night.artifacts:
        hosting.upload(artifact.name, 0, {}).content = artifact.content
    shutil.copytree(first_night.site, hosting.site)
    return new_fork(tmp_path, hosting)


def published(hosting):
    return " ".join((hosting.site / "history.jsonl.gz").read_text().split())


def assert_stops(fork, message, **inputs):
    """The run is red, says why, and leaves the states and the site as they were."""
    before = copy.deepcopy(fork.hosting.artifacts)
    run = fork.run(**inputs)
    assert run.results == {"cpu": "failure"}, run.log
    assert message in run.log
    assert (fork.hosting.artifacts, published(fork.hosting)) == (before, FIRST)


def gpg(home, *arguments, given):
    command = ["gpg", "--homedir", home, "--batch", "--no-autostart", *arguments]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def test_the_first_run_starts_from_the_bundled_history_and_saves_it_encrypted(first_night, tmp_path):
    assert published(first_night) == FIRST
    sealed = first_night.states[-1].read("state.gpg")
    assert b"bundled" not in sealed
    opened = gpg(tmp_path, "--passphrase", SECRETS["TRACKER_KEY"], "--decrypt", given=sealed)
    assert opened.decode().split() == [*FIRST.split(), "told"]


def test_a_run_goes_on_from_the_newest_state_of_its_own_branch(fork, hosting):
    stale = {"state.gpg": hosting.states[0].read("state.gpg")}
    hosting.upload("tracker-state-cpu-1", 7, stale, head_repository=666)
    hosting.upload("tracker-state-cpu-1", 8, stale, branch="experiment")
    for number in range(120):
        hosting.upload("other", number, {})
    assert fork.run(NIGHT).results == GREEN
    assert published(hosting) == f"{FIRST} told cpu"


def test_a_lost_state_is_recovered_from_the_site(fork, hosting):
    for state in hosting.states:
        state.expired = True
    run = fork.run(NIGHT)
    assert (run.results, published(hosting)) == (GREEN, f"import({FIRST}) cpu")
    assert "::warning::There is no saved state." in run.log


@pytest.mark.parametrize(
    ("is_lost", "path", "status"),
    [
        (False, "/actions/artifacts", 404),
        (False, "/actions/artifacts", 200),  # With no list in it.
        (False, "/blobs/", 503),
        (False, "/pages$", 500),
        (False, "/saved-at.txt", 502),
        (True, "/saved-at.txt", 200),  # As from a login page.
        (True, "/history.jsonl.gz", 503),
        (True, "/history.jsonl.gz", 404),
    ],
)
def test_a_failure_is_never_taken_for_a_lost_state_or_a_first_run(fork, hosting, is_lost, path, status):
    hosting.failures[path] = status
    if is_lost:
        hosting.artifacts.clear()
    assert_stops(fork, "::error::")


def test_a_failure_that_passes_is_tried_again(tmp_path, hosting):
    class Passing(dict):
        def items(self):
            return [("/actions/artifacts", 503)] if next(left, None) else []

    left, hosting.failures = iter("xxxx"), Passing()
    assert new_fork(tmp_path, hosting).run().results == GREEN


@pytest.mark.parametrize("key", ["", "short", f"a\n{'k' * 32}"])
def test_a_missing_or_weak_key_is_refused(fork, key):
    fork.secrets["TRACKER_KEY"] = key
    assert_stops(fork, "Set the repository secret TRACKER_KEY")


def test_a_changed_key_stops_the_run_until_someone_asks_to_recover(fork, hosting):
    fork.secrets["TRACKER_KEY"] = "n" * 32
    assert_stops(fork, "cannot be decrypted")
    assert fork.run(recover=True).results == GREEN
    assert published(hosting) == f"import({FIRST}) cpu"


@pytest.mark.parametrize("damage", ["altered", "cut short", "never encrypted"])
def test_a_damaged_state_stops_the_run(fork, hosting, tmp_path, damage):
    sealed = hosting.states[-1].read("state.gpg")
    damaged = {
        "altered": sealed[:-25] + bytes([sealed[-25] ^ 1]) + sealed[-24:],
        "cut short": sealed[:-10],
        "never encrypted": gpg(tmp_path, "--store", given=b"forged"),
    }[damage]
    hosting.upload("tracker-state-alert-1", 9, {"state.gpg": damaged})
    assert_stops(fork, "cannot be decrypted")


def test_it_runs_only_on_the_default_branch_and_with_pages_on(fork, hosting):
    assert_stops(fork, "only on the branch main", branch="experiment")
    for hosting.pages_source in (None, "legacy"):
        assert_stops(fork, "choose GitHub Actions as the source")


def test_a_killed_sweep_is_saved_and_published_and_the_run_is_red(fork, hosting):
    (fork.tree / "after-sweep").write_text("kill -9 $$")
    assert fork.run(NIGHT).results == GREEN | {"cpu": "failure"}
    assert published(hosting) == f"{FIRST} told cpu"


def test_running_a_run_again_loses_nothing(fork, hosting):
    run = fork.run()
    again = fork.rerun(run, "publish")
    newest = f"{FIRST} told cpu told"  # Not the state that this job had the first time.
    assert (again.results, published(hosting)) == (GREEN, newest)

    # This removes the newest states, so what only they held must come from the site.
    assert fork.rerun(again).results == GREEN
    assert published(hosting) == f"{FIRST} told import({newest}) cpu"


def test_a_run_saves_nothing_over_a_state_that_came_meanwhile(fork, hosting):
    assert TRACKER["concurrency"] == {"group": "tracker", "cancel-in-progress": False}
    fork.watch = lambda step: step.name == "Sweep" and hosting.upload("tracker-state-cpu-1", 9, {})
    run = fork.run()
    assert (run.results, hosting.states[-1].run) == ({"cpu": "failure"}, 9)
    assert "Another run has saved a state" in run.log


def test_a_site_that_stays_stale_turns_the_run_red_and_holds_back_alerts(fork, hosting):
    hosting.deploy = lambda artifact: None
    run = fork.run(NIGHT)
    assert run.results == {"cpu": "success", "publish": "failure"}
    assert "still serves an earlier site" in run.log


def test_the_run_is_red_in_the_week_before_the_schedule_is_turned_off(fork, hosting):
    hosting.pushed_at -= timedelta(days=55)
    run = fork.run(NIGHT)
    assert run.results == GREEN | {"alert": "failure"}
    assert "Nothing has been pushed for 55 days" in run.log
    assert (hosting.states[-1].name, hosting.states[-1].run) == ("tracker-state-alert-1", run.id)


def test_the_gpu_job_is_off_until_a_runner_is_named_and_never_waits_for_long(fork, hosting):
    assert fork.run(GPU_HOUR).results == {}
    fork.vars["TRACKER_GPU_RUNNER"] = "rented"
    offline = fork.run(GPU_HOUR)
    assert (offline.results, hosting.is_cancelled) == ({"gpu": "cancelled", "await-gpu": "failure"}, True)
    assert "cannot be re-run" in fork.rerun(offline, "gpu").log
    assert published(hosting) == FIRST


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_sweep_has_no_secret_and_no_token(fork, hosting, device):
    fork.vars["TRACKER_GPU_RUNNER"], fork.runners["rented"] = "rented", "self-hosted"
    found = {}
    fork.watch = lambda step: found.setdefault(step.name, secrets_within_reach(step, fork))
    run = fork.run(device=device)
    assert run.is_green and not hosting.is_cancelled, run.log
    assert published(hosting) == f"{FIRST} told {device}"
    assert found["Sweep"] == found["Install compilewatch"] == []
    assert "TRACKER_KEY" in found["Restore the state"]
    assert not any(secret in run.log for secret in (*SECRETS.values(), *hosting.tokens))
    for job in ("cpu", "gpu"):
        assert "secrets.ALERT" not in str(TRACKER["jobs"][job])


@pytest.mark.parametrize(
    "command", [["actionlint"], ["shellcheck", "-x", *ROOT.glob("scripts/tracker/*")]], ids=lambda c: c[0]
)
def test_linters_find_nothing(command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not on the PATH")
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
