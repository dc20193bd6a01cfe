"""Many bugs with one new failure, as a reader sees them after every single result."""

import pytest
from sqlalchemy import select

from compilewatch_common.outcomes import Outcome
from compilewatch_common.signatures import symptom
from compilewatch_server.db.models import ChangeRow
from tests.server.alerts.story import deliver, feed
from tests.support.factories import FINDINGS, list_builds, write_bug
from tests.support.loops import one_machine

DAYS = [f"2.9.0.dev{day}" for day in range(9)]
pytestmark = pytest.mark.database("sqlite")


def two_nights(service, first_failures, subscribe=lambda: None, look=lambda: None, failure=FINDINGS["O"]):
    """Run the oldest nightly and then the newest, leaving those in between to the bisection."""

    def run_job(job, reporter):
        for task in job.tasks:
            found = (
                failure
                if DAYS.index(job.target.build.version) >= first_failures[task.bug.id]
                else FINDINGS["P"]
            )
            reporter.result(task, Outcome(**found, fresh=task.fresh))
            look()

    for bug in first_failures:
        write_bug(service, bug)
    one_machine(service, run_job, [list_builds(service, DAYS[:1], "nightly")]).finish()
    subscribe()
    one_machine(service, run_job, [list_builds(service, DAYS, "nightly", backfill=1)]).finish()


def causes(service):
    with service.database.read() as session:
        return session.scalars(select(ChangeRow.cause_id).order_by(ChangeRow.bug_id)).all()


def test_one_cause_stays_one_story_while_its_builds_are_narrowed(service, client, bearer, hook):
    bugs, entries = [f"bug{number}" for number in range(6)], set()

    def look():
        if any(causes(service)):
            entries.update(entry["id"] for entry in feed(client))
        deliver(service)

    two_nights(service, dict.fromkeys(bugs, 3), lambda: hook.subscribe(client, bearer), look)
    deliver(service)
    [digest] = hook.digests
    assert (digest["build"], [cause["bugs"] for cause in digest["shared_causes"]]) == (DAYS[3], [bugs])
    assert (len(entries), causes(service)) == (1, [1] * 6)
    [bisection] = client.get("/api/v1/bisections").json()["items"]
    assert (bisection["change"], bisection["finding"]["after"]) == (1, DAYS[3])
    for query in ({"bug": "bug4"}, {"change": 5}):
        [own] = client.get("/api/v1/bisections", params=query).json()["items"]
        assert (own["bug"], own["finding"]["after"]) == ("bug4", DAYS[3])


@pytest.mark.parametrize("key", ["max_graphs", "max_graph_breaks", "reported_warning"])
def test_three_bugs_that_break_a_key_are_not_taken_for_one_exception(service, client, key):
    two_nights(service, dict.fromkeys("abc", 3), failure=FINDINGS["O"] | symptom(key)._asdict())
    assert causes(service) == [None] * 3
    assert len(client.get("/api/v1/bisections").json()["items"]) == 3


def test_bugs_that_turn_out_to_fail_from_different_builds_part(service):
    two_nights(service, {"a": 6, "b": 3, "c": 6, "d": 3, "e": 6, "f": 3, "g": 4})
    assert causes(service) == [1, 2, 1, 2, 1, 2, None]
