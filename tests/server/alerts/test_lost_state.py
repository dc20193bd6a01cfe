"""A tracker that goes on from its own export, or from a backup made before its last alerts were sent."""

import gzip
import shutil

import pytest

from compilewatch_server.alerts.transports import github as transport
from tests.server.alerts.github import CommentedGitHub
from tests.server.alerts.tracker import SITE, WEBHOOK, Tracker, news, version
from tests.support.receivers import WebhookReceiver

on_sqlite = pytest.mark.database("sqlite")


def test_nothing_is_repeated_and_later_changes_are_told(tracker):
    tracker.add("bug", "PFFP")
    tracker.add("late", "PPF")
    tracker.night()
    tracker.night()
    [feed] = tracker.get("/feed.atom")
    assert "goes on from here" in tracker.lose_state().output
    assert tracker.get("/feed.atom")[0].text == feed.text
    tracker.night()
    tracker.night()
    assert news(tracker.hook) == [
        ("bug", "regressed", version(1), "final"),
        ("late", "regressed", version(2), "final"),
        ("bug", "fixed", version(3), "final"),
    ]


@on_sqlite
def test_the_export_on_a_published_site_knows_of_the_alerts_that_follow_it(tracker):
    tracker.add("bug", "PFFP")
    tracker.night()
    tracker.pass_days()
    tracker.sweep(writes_alerts=False)
    assert tracker.command("publish", tracker.folder / "site").exit_code == 0
    tracker.deliver()
    shutil.copy(tracker.folder / "site/history.jsonl.gz", tracker.folder)
    tracker.lose_state()
    tracker.night(days=2)
    assert [change[1:3] for change in news(tracker.hook)] == [
        ("regressed", version(1)),
        ("fixed", version(3)),
    ]


def story(tracker, jobs, loses):
    """Return what is told and shown when a sweep over several new nightlies is cut after so many jobs."""
    tracker.add("bug", "FFFP")
    tracker.night()
    tracker.night(days=7, jobs=jobs)
    if loses:
        tracker.lose_state()
    tracker.night()
    bug, history, changes = (
        each.json() for each in tracker.get("/api/v1/bugs/bug", "/api/v1/bugs/bug/history", "/api/v1/changes")
    )
    points = [(p["build"], p["verdict"], len(p["runs"]), p["imported"]) for p in history["items"]]
    found = [(c["id"], c["type"], c["before"], c["after"], c["state"]) for c in changes["items"]]
    return news(tracker.hook), bug["status"], points, found


@on_sqlite
@pytest.mark.parametrize(
    "jobs",
    [
        pytest.param(0, id="not run", marks=pytest.mark.scenario),
        pytest.param(1, id="unconfirmed"),
        pytest.param(4, id="narrowing"),
        pytest.param(6, id="nearly narrowed", marks=pytest.mark.scenario),
    ],
)
def test_a_loss_after_a_cut_sweep_changes_nothing(tracker, tmp_path, time_machine, jobs):
    with WebhookReceiver() as hook:
        kept = story(Tracker(tmp_path / "kept", time_machine, hook), jobs, loses=False)
    assert kept[0] == [("bug", "fixed", version(3), "final")]
    assert story(tracker, jobs, loses=True) == kept


@on_sqlite
def test_a_change_told_while_narrowing_gets_only_its_follow_up(tracker):
    tracker.configure(WEBHOOK, "digest_wait = 0\nfollow_up_wait = 0\n")
    tracker.add("bug", "FFFP")
    tracker.night()
    tracker.night(days=7, jobs=4)
    tracker.lose_state()
    assert tracker.deliver().output.endswith("0 sent, 0 waiting, 0 given up.\n")
    tracker.night()
    assert [state for *_, state in news(tracker.hook)] == ["narrowing", "final"]
    assert [each["follow_up"] for each in tracker.hook.digests] == [False, True]


@on_sqlite
def test_a_broken_build_and_a_silence_are_told_once(tracker):
    tracker.configure(f'{WEBHOOK}{WEBHOOK}topic = "quiet"\n')
    tracker.add("bug", "P")
    tracker.broken = {1, 2}
    tracker.night()
    tracker.night()
    tracker.lose_state()
    tracker.night()
    for _ in range(2):
        tracker.clock.shift(4 * 86400)
        tracker.sweep()
        tracker.command("export", tracker.folder / "history.jsonl.gz")
        tracker.deliver()
        tracker.lose_state()
    assert [payload["type"] for payload in tracker.hook.payloads] == ["digest", "quiet"]


@on_sqlite
def test_an_issue_keeps_its_one_comment(tracker, monkeypatch):
    monkeypatch.setattr(transport, "PAUSE_SECONDS", 0)
    with CommentedGitHub("secret") as github:
        github.add("pytorch/pytorch#7")
        monkeypatch.setenv("COMPILEWATCH_GITHUB__API_URL", github.url)
        tracker.configure("", 'github_comments = ["pytorch/pytorch"]\n')
        tracker.add("bug", "PFP", upstream="pytorch/pytorch#7")
        tracker.night()
        before = (tracker.folder / "history.jsonl.gz").read_bytes()
        refused = tracker.night()
        assert (refused.exit_code, "COMPILEWATCH_GITHUB__TOKEN" in refused.output) == (1, True)
        tracker.secrets = {"COMPILEWATCH_GITHUB__TOKEN": "secret"}
        assert tracker.deliver().exit_code == 0
        (tracker.folder / "history.jsonl.gz").write_bytes(before)  # It knows nothing of the comment.
        tracker.lose_state()
        tracker.night(days=0)
        tracker.lose_state()
        tracker.night()
        [comment] = github.issues["pytorch/pytorch#7"].comments
    assert github.writes == ["POST", "PATCH", "PATCH"]
    assert ("is fixed" in comment, "regressed" in comment, f"{SITE}/bugs/bug" in comment) == (True,) * 3


@on_sqlite
def test_a_night_that_was_not_saved_is_repeated_under_the_same_id(tracker):
    tracker.add("bug", "PF")
    tracker.night()
    shutil.copytree(tracker.data, tracker.folder / "data1")
    tracker.night()
    tracker.losses = 1
    tracker.night()
    first, second = tracker.hook.ids
    assert first == second


@on_sqlite
def test_a_strangers_export_is_only_imported_and_its_later_history_is_old_news(tracker):
    tracker.add("bug", "FFPPF")
    tracker.night()
    tracker.config.write_text(tracker.config.read_text().replace(SITE, "https://other.example"))
    tracker.pass_days(3)
    assert "its runs are marked as imported" in tracker.lose_state().output
    tracker.night(days=0)
    history, changes = (
        each.json()["items"] for each in tracker.get("/api/v1/bugs/bug/history", "/api/v1/changes")
    )
    assert (any(point["imported"] for point in history), len(changes), news(tracker.hook)) == (True, 1, [])
    tracker.night()
    assert news(tracker.hook) == [("bug", "regressed", version(4), "final")]


@on_sqlite
def test_an_export_names_no_receiver_and_is_not_resumed_twice(tracker):
    tracker.configure(f'{WEBHOOK}[[subscription]]\ntransport = "webhook"\ntarget = "{tracker.hook.url}/x"\n')
    tracker.add("bug", "PF")
    tracker.night()
    tracker.night()
    text = gzip.decompress((tracker.folder / "history.jsonl.gz").read_bytes()).decode()
    assert [word in text for word in ('"notice"', "HOOK_", "127.0.0.1", "whsec")] == [
        True,
        False,
        False,
        False,
    ]
    again = tracker.command("import", tracker.folder / "history.jsonl.gz")
    assert ("this database is in use" in again.output, "Imported 0 runs" in again.output) == (True, True)
