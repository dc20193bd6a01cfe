"""What a subscriber last heard of a bug is true: after edits, retries, fallbacks and removals."""

from datetime import timedelta

import pytest

from compilewatch_common.outcomes import Outcome
from compilewatch_server.db.models import now
from tests.server.alerts.story import (
    NEW,
    OLD,
    RELEASES,
    begin,
    change,
    deliver,
    feed,
    publish,
    run,
    skip_waits,
)
from tests.support.factories import BUG, CODE, FINDINGS, list_builds, write_bug
from tests.support.loops import one_machine

pytestmark = pytest.mark.database("sqlite", scenario="postgresql")
THIRD = RELEASES[2]


def heard(hook):
    return [
        ("withdrawn" if c["state"] == "withdrawn" else "fallback" if c["fallback"] else c["type"], c["after"])
        for digest in hook.digests
        for c in digest["changes"]
    ]


def edit(service, **meta):
    write_bug(service, code=f"{CODE}# A comment.\n", **meta)


@pytest.mark.parametrize("moment", ["waits to be run", "awaits its repeats", "awaits its digest", "was told"])
@pytest.mark.parametrize("subscribes", ["first", "once it is listed"])
def test_a_fix_is_told_once_whenever_the_script_is_edited(service, client, bearer, hook, moment, subscribes):
    begin(service)
    run(service, OLD, "F")
    if subscribes == "first":
        hook.subscribe(client, bearer)
    publish(service)
    hook.subscribe(client, bearer)
    if moment != "waits to be run":
        run(service, NEW, "P", attempts=1 if moment == "awaits its repeats" else 6)
    if moment == "was told":
        deliver(service)
    edit(service)
    run(service, NEW, "P")
    run(service, OLD, "F")
    deliver(service)
    assert heard(hook) == [("fixed", NEW)]
    assert [each["title"] for each in feed(client)] == [f"bug is fixed in {NEW}: bug"]


def test_whoever_saw_fails_hears_of_an_older_fix_that_an_edit_brings_out(service, client, bearer, hook):
    publish(service)
    write_bug(service)
    run(service, NEW, "F")
    hook.subscribe(client, bearer)
    edit(service)
    change(service, "F", "P")
    deliver(service)
    assert heard(hook) == [("fixed", NEW)]


def test_an_edited_script_is_run_on_the_last_build_that_failed(service, client, bearer, hook):
    begin(service)
    run(service, OLD, "F")
    hook.subscribe(client, bearer)
    channel = list_builds(service, [OLD, NEW], backfill=1)
    edit(service)

    def judge(job, reporter):
        found = FINDINGS["F" if job.target.build.version == OLD else "P"]
        for task in job.tasks:
            reporter.result(task, Outcome(**found, fresh=task.fresh))

    one_machine(service, judge, [channel]).work()
    deliver(service)
    assert heard(hook) == [("fixed", NEW)]


@pytest.mark.parametrize(("before", "after", "word"), [("F", "P", "fixed"), ("P", "F", "regressed")])
def test_a_change_that_the_edited_script_belies_is_withdrawn(
    service, client, bearer, hook, before, after, word
):
    begin(service)
    hook.subscribe(client, bearer)
    change(service, before, after)
    deliver(service)
    edit(service)
    change(service, before, before)
    deliver(service)
    assert heard(hook) == [(word, NEW), ("withdrawn", NEW)]
    assert feed(client)[0]["title"].startswith("Withdrawn")


def regress_then_fix(service, client, bearer, hook, failures):
    begin(service)
    hook.subscribe(client, bearer)
    hook.answers = [(503, {})] * failures
    change(service, "P", "F")
    deliver(service)
    publish(service, 3)
    run(service, THIRD, "P")
    deliver(service)


def test_a_fix_waits_for_the_retry_of_the_regression_but_a_test_does_not(service, client, bearer, hook):
    regress_then_fix(service, client, bearer, hook, failures=1)
    client.post("/api/v1/subscriptions/1/test", headers=bearer)
    deliver(service)
    assert [each["type"] for each in hook.payloads] == ["test"]
    skip_waits(service)
    deliver(service)
    assert heard(hook) == [("regressed", NEW), ("fixed", THIRD)]


def test_what_was_given_up_is_made_up_for_unless_it_is_overtaken(service, client, bearer, hook, configure):
    configure(retry_delays=[])
    regress_then_fix(service, client, bearer, hook, failures=2)
    assert heard(hook) == []
    for _ in range(2):
        client.post("/api/v1/subscriptions/1/test", headers=bearer)
        deliver(service)
    assert heard(hook) == [("regressed", NEW), ("fixed", THIRD)]


def test_a_regression_that_was_given_up_is_not_told_after_its_fix(service, client, bearer, hook, configure):
    configure(retry_delays=[])
    regress_then_fix(service, client, bearer, hook, failures=1)
    deliver(service)
    assert heard(hook) == [("fixed", THIRD)]


def test_a_dead_receivers_queue_does_not_grow(service, client, bearer, hook, time_machine):
    regress_then_fix(service, client, bearer, hook, failures=100)
    time_machine.move_to(now() + timedelta(days=7))
    deliver(service)
    log = client.get("/api/v1/subscriptions/1/deliveries", headers=bearer).json()["items"]
    assert [each["state"] for each in log] == ["failed", "failed"]


def test_a_regression_that_is_found_after_its_fix_was_told_is_not_told(service, client, bearer, hook):
    begin(service)
    hook.subscribe(client, bearer)
    publish(service, 3)
    run(service, NEW, "F")
    run(service, THIRD, "P")
    deliver(service)
    run(service, OLD, "P")
    deliver(service)
    assert heard(hook) == [("fixed", THIRD)]


def test_a_fix_waits_for_an_earlier_digest_that_is_still_being_bisected(service, client, bearer, hook):
    begin(service, "bug", "other")
    hook.subscribe(client, bearer)
    publish(service, 4)
    run(service, OLD, "P", "bug", "other")
    run(service, NEW, "P")
    run(service, THIRD, "F", "bug", "other")
    run(service, RELEASES[3], "P")
    deliver(service)
    run(service, NEW, "P", "other")
    deliver(service)
    assert heard(hook) == [("regressed", THIRD), ("regressed", THIRD), ("fixed", RELEASES[3])]


def test_an_issue_covers_all_its_bugs_and_a_bug_only_itself(service, client, bearer, hook):
    begin(service, "first", upstream="pytorch/pytorch#7")
    hook.subscribe(client, bearer, bug="issue 7")
    write_bug(service, "later", upstream="PyTorch/pytorch#7")
    write_bug(service, "unrelated", upstream="pytorch/pytorch#77")
    publish(service)
    for bug in ("later", "unrelated"):
        change(service, "P", "F", bug)
    deliver(service)
    assert [each["bug"] for digest in hook.digests for each in digest["changes"]] == ["later"]
    assert [each["title"].split()[0] for each in feed(client, bug="#7")] == ["later"]
    assert feed(client, bug="first") == []


@pytest.mark.parametrize("fallback", ["E", "B"])
def test_a_real_fix_after_a_fallback_is_a_change_of_its_own(service, client, bearer, hook, fallback):
    begin(service)
    hook.subscribe(client, bearer)
    change(service, "F", fallback)
    publish(service, 3)
    run(service, THIRD, "P", attempts=1)
    deliver(service)
    assert heard(hook) == [("fallback", NEW)]
    run(service, THIRD, "P")
    deliver(service)
    assert heard(hook) == [("fallback", NEW), ("fixed", THIRD)]
    [fix] = client.get(f"/api/v1/builds/release/{THIRD}").json()["news"]["groups"]["fixed"]["items"]
    assert (fix["before"], fix["signature"], fix["state"]) == (NEW, BUG, "final")


def test_a_fix_that_turns_out_to_follow_a_fallback_is_not_told_as_new(
    service, client, bearer, hook, configure
):
    configure(digest_wait=0)
    begin(service)
    hook.subscribe(client, bearer)
    publish(service, 3)
    run(service, OLD, "F")
    run(service, THIRD, "P")
    deliver(service)
    run(service, NEW, "E")
    deliver(service)
    assert set(heard(hook)) == {("fixed", THIRD)}
    assert len({each["id"] for digest in hook.digests for each in digest["changes"]}) == 1


@pytest.mark.parametrize("wanted", [{"bug": "bug"}, {"bug": "#7"}, {"label": "mine"}])
def test_the_owner_hears_once_that_its_bug_is_gone_and_it_resumes(service, client, bearer, hook, wanted):
    meta = {"upstream": "pytorch/pytorch#7", "labels": ["mine"]}
    begin(service, **meta)
    made = hook.subscribe(client, bearer, **wanted)

    def state():
        deliver(service)
        return client.get("/api/v1/subscriptions/1", headers=bearer).json()["state"]

    client.delete("/api/v1/bugs/bug", headers=bearer)
    assert [state(), state()] == ["stopped"] * 2
    [told] = hook.payloads
    assert (told["type"], told["data"]["reason"] in client.get(made["manage_url"]).text) == ("gone", True)
    write_bug(service, **meta)
    change(service)
    assert (state(), heard(hook)) == ("active", [("regressed", NEW)])
