"""The `[[subscription]]` tables."""

import pytest
from sqlalchemy import select

from compilewatch_common.errors import BadFile
from compilewatch_common.settings import load_settings
from compilewatch_common.settings.subscriptions import SubscriptionSettings
from compilewatch_common.settings.suites import SuiteSettings
from compilewatch_server.alerts import configured
from compilewatch_server.alerts.coverage import Wanted
from compilewatch_server.app import upkeep
from compilewatch_server.app.service import Service
from compilewatch_server.db.models import BugRow
from compilewatch_server.db.models.alerts import SubscriptionRow
from compilewatch_server.work.runs import BuildRuns
from tests.server.alerts.story import NEW, OLD, begin, change, deliver, deliveries, new_bearer, publish, run
from tests.server.alerts.tracker import SECRET, WEBHOOK
from tests.support.factories import BUG
from tests.support.processes import eventually

on_sqlite = pytest.mark.database("sqlite")


@pytest.fixture
def enlist(service, hook, monkeypatch):
    """Configure webhooks, whose URL is in HOOK unless an entry says otherwise."""

    def enlist(*entries):
        usual = {"transport": "webhook", "target_env": "HOOK", "secret": SECRET}
        service.settings.subscription = [SubscriptionSettings(**usual | each) for each in entries]
        configured.enlist(service.database, service.settings)

    hook.secret = SECRET
    monkeypatch.setenv("HOOK", hook.url)
    begin(service, "bug", "other")
    return enlist


def rows(service):
    with service.database.read() as session:
        return session.scalars(select(SubscriptionRow).order_by(SubscriptionRow.id)).all()


def told(hook):
    return [[each["bug"] for each in digest["changes"]] for digest in hook.digests]


def test_an_entry_has_the_fields_of_a_request():
    own = {"target_env", "secret", "secret_env"}
    assert SubscriptionSettings.model_fields.keys() - own == Wanted.model_fields.keys()
    for name in ("transport", "topic", "types"):
        assert SubscriptionSettings.model_fields[name].annotation == Wanted.model_fields[name].annotation


@pytest.mark.parametrize("is_written", [False, True], ids=["noted", "in the outbox"])
@pytest.mark.parametrize(
    "edited",
    [
        [{"bug": "other"}, {"bug": "bug"}, {"bug": "bug"}],
        [{}],
        [{"bug": "other", "target_env": "NEW"}, {"bug": "bug", "target_env": "NEW"}],
    ],
    ids=["reordered", "joined", "readdressed"],
)
@pytest.mark.database("sqlite", scenario="postgresql")
def test_an_edit_neither_loses_nor_repeats(service, hook, enlist, monkeypatch, edited, is_written):
    enlist({"bug": "other"}, {"bug": "bug"})
    change(service)
    if is_written:
        monkeypatch.delenv("HOOK")
        deliver(service)
    for name in ("HOOK", "NEW"):
        monkeypatch.setenv(name, hook.url)
    for entries in (edited, [{"types": ["regressed"]}]):
        enlist(*entries)
        deliver(service)
        assert told(hook) == [["bug"]]


def test_what_is_no_longer_asked_for_is_not_sent(service, hook, enlist):
    enlist({}, {"target_env": "OLD"})
    change(service, "P", "F", "bug", "other")
    enlist({"bug": "other"})
    deliver(service)
    assert (told(hook), len(rows(service)), len(deliveries(service))) == ([["other"]], 1, 1)
    enlist()
    assert rows(service) == []


@on_sqlite
def test_a_command_with_no_configuration_or_a_throw_away_database_changes_nothing(service, enlist, tmp_path):
    enlist({})
    Service(load_settings(data=service.settings.data, catalog=service.settings.catalog)).close()
    assert len(rows(service)) == 1
    enlist({"bug": "bug"})
    own = service.settings.model_copy(update={"data": tmp_path / "own", "catalog": []})
    assert rows(Service(own, [BuildRuns])) == []


@on_sqlite
def test_a_server_sends_them_and_its_api_cannot_end_them(service, client, hook, enlist, bearer):
    enlist({})
    upkeep.send_alerts(service)
    operator = new_bearer(service, "operator", "operator")
    [shown] = client.get("/api/v1/subscriptions", headers=operator).json()["items"]
    assert (shown["target"], shown["configured"], shown["state"]) == ("$HOOK (configured)", True, "active")
    assert client.get("/api/v1/subscriptions", headers=bearer).json()["items"] == []
    refused = client.delete(f"/api/v1/subscriptions/{shown['id']}", headers=operator)
    assert (refused.status_code, "[[subscription]]" in refused.text) == (409, True)
    publish(service)
    run(service, OLD, "P")
    run(service, NEW, "F")
    assert eventually(lambda: told(hook)) == [["bug"]]


@on_sqlite
def test_a_comment_waits_for_its_token_until_comments_are_turned_off(service, configure, enlist):
    configure(github_comments=["pytorch/pytorch"])
    begin(service, upstream="pytorch/pytorch#7")
    enlist()
    change(service)
    deliver(service)
    [row] = deliveries(service)
    assert (row.state, row.attempts, "github.token" in row.error) == ("pending", 0, True)
    configure(github_comments=[])
    enlist()
    assert deliveries(service)[0].state == "cancelled"


@on_sqlite
def test_a_private_suites_failure_is_told_to_the_operators_receiver(service, hook, enlist):
    enlist({})
    with service.database.write() as session:
        session.get_one(BugRow, "bug").suite = "ours"
    change(service)
    deliver(service)
    assert hook.digests[0]["changes"][0]["signature"] == BUG


@on_sqlite
def test_a_suite_need_not_have_been_listed(service, hook, enlist):
    service.settings.suite = [SuiteSettings(name="ours", project="ours")]
    enlist({"label": "suite: ours"}, {"bug": "ours.test_add-123abc"})
    deliver(service)
    assert (len(rows(service)), hook.requests) == (2, [])


@on_sqlite
@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('transport = "sms"\ntarget = "1"', ":8: subscription.1.transport: Input should be"),
        ('transport = "chat"', ":7: subscription.1: give either target or target_env"),
        ('transport = "chat"\ntarget = "$URL"', ":9: subscription.1.target: to take it from a variable"),
        ('transport = "chat"\ntarget_env = "slack://hush"', ":9: subscription.1.target_env: give the name"),
        ('transport = "chat"\ntarget = "hush"', ":9: subscription.1.target: a chat target must be"),
        ('transport = "email"\ntarget = "team"', ":9: subscription.1.target: that is not an email address"),
        ('transport = "chat"\ntarget_env = "A"\nsecret_env = "B"', ":7: subscription.1: only a webhook has"),
        (
            'transport = "webhook"\ntarget_env = "A"\nsecret = "hush"',
            ":10: subscription.1.secret: it must be",
        ),
        ('transport = "chat"\ntarget_env = "A"\nbug = "bgu"', ":7: subscription.1: there is no bug bgu"),
        ('transport = "chat"\ntarget_env = "A"\nchannel = "nigthly"', "; the nearest is nightly"),
        ('transport = "chat"\ntarget_env = "A"\ntype = ["fixed"]', ":10: subscription.1.type: unknown key"),
    ],
)
def test_a_bad_entry_is_named_with_its_line(tracker, entry, message):
    tracker.configure(f"{WEBHOOK}[[subscription]]\n{entry}\n")
    with pytest.raises(BadFile) as refusal:
        tracker.open()
    text = str(refusal.value)
    assert (text.startswith(str(tracker.config)), message in text, "hush" in text) == (True, True, False), (
        text
    )
