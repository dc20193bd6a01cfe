"""`compilewatch deliver`, in a job that runs once a day."""

import time

import pytest

from compilewatch_server.alerts import subscriptions
from compilewatch_server.alerts.coverage import Wanted
from tests.server.alerts.tracker import SECRET, SITE, WEBHOOK, news, version
from tests.support.receivers import Mailbox

on_sqlite = pytest.mark.database("sqlite")
REGRESSION = [("bug", "regressed", version(1), "final")]


@pytest.fixture
def regressed(tracker):
    """The outbox holds one digest."""
    tracker.add("bug", "PF")
    tracker.night()
    tracker.pass_days()
    tracker.sweep()
    return tracker


def attempts(tracker):
    return [each["attempts"] for each in tracker.get("/api/v1/operations")[0].json()["undelivered"]]


def test_a_missing_variable_is_named_and_costs_nothing(regressed):
    for variables, cause in [
        ({"HOOK_URL": "", "HOOK_SECRET": None}, "the variables HOOK_URL, HOOK_SECRET are not set"),
        ({"HOOK_URL": "hush-hush"}, "the variable HOOK_URL must hold an http or https URL"),
        ({"HOOK_SECRET": "hush-hush"}, "the variable HOOK_SECRET must hold whsec_"),
    ]:
        done = regressed.deliver(**variables)
        assert (done.exit_code, cause in done.output, "hush" in done.output) == (1, True, False)
    assert (attempts(regressed), regressed.hook.requests) == ([0], [])
    regressed.clock.shift(30 * 86400)
    done = regressed.deliver()
    assert done.exit_code == 0
    assert f"Sent: bug regressed in {version(1)} (nightly), for the webhook in HOOK_URL\n" in done.output
    assert regressed.deliver().exit_code == 0
    assert news(regressed.hook) == REGRESSION
    assert regressed.hook.digests[0]["changes"][0]["url"] == f"{SITE}/bugs/bug"


@on_sqlite
def test_a_missing_variable_fails_even_with_nothing_to_send(tracker):
    tracker.add("bug", "P")
    tracker.secrets["HOOK_URL"] = ""
    done = tracker.night()
    assert (done.exit_code, "the variable HOOK_URL is not set" in done.output) == (1, True)


@on_sqlite
def test_every_night_has_its_quick_retries_and_no_value_is_kept(regressed):
    hook = regressed.hook
    for night in range(1, 4):
        hook.answers = [(500, {})] * 3
        done = regressed.deliver()
        assert (done.exit_code, len(hook.requests)) == (1, 3 * night)
        assert "Waits: bug regressed" in done.output and "the receiver answered 500" in done.output
        regressed.clock.shift(23 * 3600)
    hook.answers = [(503, {})]
    assert regressed.deliver().exit_code == 0
    assert (news(hook), len(set(hook.ids))) == (REGRESSION, 1)
    stored = b"".join(path.read_bytes() for path in regressed.data.glob("compilewatch.db*"))
    assert [value.encode() in stored for value in ("HOOK_URL", hook.url, SECRET)] == [True, False, False]


@on_sqlite
def test_an_old_message_is_given_up_and_made_up_for(regressed):
    regressed.clock.shift(5 * 86400)
    regressed.hook.answers = [(500, {})] * 3
    done = regressed.deliver()
    assert (done.exit_code, "Given up: bug regressed" in done.output) == (1, True)
    regressed.add("other", "PPPPPPPF")
    regressed.night(days=5)
    regressed.night()
    assert sorted(news(regressed.hook)) == [*REGRESSION, ("other", "regressed", version(7), "final")]


@on_sqlite
def test_a_receiver_that_hangs_or_asks_for_an_hour_is_left_for_the_next_run(regressed):
    regressed.configure(WEBHOOK, "timeout = 0.2\n")
    regressed.hook.answers = [lambda _: time.sleep(1)] * 3
    assert "no answer within 0.2 seconds" in regressed.deliver().output
    regressed.configure(WEBHOOK)
    regressed.hook.answers = [(429, {"retry-after": "3600"})]
    assert [regressed.deliver().exit_code for _ in range(2)] == [1, 1]
    assert attempts(regressed) == [4]


@on_sqlite
def test_a_deleted_url_keeps_its_queue_for_the_next_one(regressed):
    regressed.hook.answers = [(410, {})] * 3
    assert regressed.deliver().exit_code == 1
    assert regressed.deliver(HOOK_URL=f"{regressed.hook.url}/new").exit_code == 0
    assert (news(regressed.hook), regressed.hook.requests[-1].path) == (REGRESSION, "/hook/new")


@on_sqlite
def test_a_digest_waits_for_the_next_sweep_and_is_sent_once(tracker):
    tracker.add("bug", "FFFP")
    tracker.night()
    assert "Not due yet: the digest of" in tracker.night(days=7, jobs=4).output
    tracker.clock.shift(20 * 3600)
    assert (tracker.deliver().exit_code, tracker.night(jobs=0).exit_code, news(tracker.hook)) == (0, 0, [])
    tracker.night()
    assert news(tracker.hook) == [("bug", "fixed", version(3), "final")]


@on_sqlite
def test_a_digest_does_not_wait_for_ever(tracker):
    tracker.add("bug", "FFFP")
    tracker.night()
    tracker.night(days=7, jobs=4)
    tracker.clock.shift(49 * 3600)
    tracker.deliver()
    assert [state for *_, state in news(tracker.hook)] == ["narrowing"]


@on_sqlite
def test_a_daily_job_raises_no_false_alarm(tracker):
    tracker.configure(f'{WEBHOOK}topic = "quiet"\n')
    tracker.add("bug", "P")
    tracker.night()
    tracker.night(jobs=0)
    tracker.night()
    tracker.night(days=5)
    tracker.clock.shift(26 * 3600)  # There is no nightly today.
    tracker.sweep()
    assert (tracker.deliver().exit_code, tracker.hook.payloads) == (0, [])
    tracker.clock.shift(3 * 86400)  # And now no sweep runs.
    tracker.deliver()
    [alarm] = tracker.hook.payloads
    assert alarm["data"]["warning"].startswith("nightly has not been looked at since 2026-03-09")


@on_sqlite
def test_mail_and_chat_have_no_link_that_needs_a_server(tracker):
    with Mailbox() as mail:
        entries = (
            '[[subscription]]\ntransport = "email"\ntarget_env = "ADDRESS"\nbug = "bug"\n'
            '[[subscription]]\ntransport = "chat"\ntarget_env = "CHAT"\n'
        )
        tracker.configure(entries, mail.config)
        tracker.secrets = {"ADDRESS": "Team@Example.org\n", "CHAT": f"json://127.0.0.1:{tracker.hook.port}/"}
        tracker.add("bug", "PF")
        tracker.add("other", "P")
        tracker.night()
        tracker.night()
        (tracker.folder / "bugs" / "bug.py").unlink()
        assert tracker.night().exit_code == 0
    [chat] = tracker.hook.requests
    digest, gone = mail.messages
    assert mail.recipients == ["team@example.org"] * 2
    assert all(f"{SITE}/bugs/bug" in text for text in (digest.get_content(), chat.body.decode()))
    assert "edit its [[subscription]]" in gone.get_content()
    for message in mail.messages:
        assert (message["List-Unsubscribe"], message["List-Unsubscribe-Post"]) == (None, None)
        assert not any(f"/{word}" in message.get_content() for word in ("subscri", "unsubscribe"))


@on_sqlite
def test_it_sends_a_tokens_alerts_too_and_a_url_in_the_file_is_apart(tracker):
    tracker.configure(f'[[subscription]]\ntransport = "webhook"\ntarget = "{tracker.hook.url}"\n')
    tracker.add("bug", "PF")
    with tracker.open() as service:
        wanted = Wanted(transport="webhook", target=tracker.hook.url)
        subscriptions.subscribe(service.database, service.settings, wanted, "bot")
    tracker.night()
    assert tracker.hook.url not in tracker.night().output
    assert sorted("webhook-signature" in each.headers for each in tracker.hook.requests) == [False, True]


@on_sqlite
def test_a_folder_with_no_database_is_refused(tracker):
    done = tracker.deliver()
    assert (done.exit_code, "there is no SQLite database" in done.output) == (2, True)
