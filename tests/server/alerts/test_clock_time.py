"""An upgrade withdraws the changes in speed that rested on clock time, and sends nothing for it."""

from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import select, update

from compilewatch_server.db.engine import alembic_config
from compilewatch_server.db.models import BisectionRow, BugRow, ChangeRow
from compilewatch_server.results import requested
from tests.server.alerts.story import NEW, OLD, begin, change, deliver, feed, run
from tests.support.factories import CODE, counted, write_bug


def slow_down(service, *bugs):
    run(service, OLD, "P", *bugs, attempts=10, timings=counted(600))
    run(service, NEW, "P", *bugs, attempts=10, timings=counted(900))


def upgrade(service):
    with service.database.engine.begin() as connection:
        migration = ScriptDirectory.from_config(alembic_config(connection)).get_revision("0017")
        with Operations.context(MigrationContext.configure(connection)):
            migration.module.upgrade()


def test_an_upgrade_withdraws_them_all_and_only_the_events_say_so(service, client, bearer, hook):
    begin(service, "regressed", "told", "edited", "removed", "untold")
    hook.subscribe(client, bearer)
    change(service, "P", "F", "regressed")
    slow_down(service, "told", "edited", "removed")
    deliver(service)
    write_bug(service, "edited", f"{CODE}print(1)\n")
    slow_down(service, "untold")
    with service.database.write() as session:
        session.get_one(BugRow, "removed").is_tracked = False
        by_clock = update(ChangeRow).filter_by(type="slower")
        session.execute(by_clock.values(metric="compile", layer=None, cause=None, cause_id=None))
        session.execute(by_clock.filter_by(bug_id="told").values(metric="compiled", state="narrowing"))
        own = session.scalars(select(BisectionRow).filter_by(bug_id="told")).one()
        asked = requested.request(session, "told", OLD, NEW)
        own.stage, own.ended_at, asked.change_id = "commits", None, own.change_id
        asked_id = asked.id
    dates = {entry["id"]: entry["updated"] for entry in feed(client)}
    cursor = client.get("/api/v1/events", params={"cursor": "now"}).json()["resume"]

    upgrade(service)

    deliver(service)
    assert len(hook.digests) == 1
    events = client.get("/api/v1/events", params={"cursor": cursor}).json()["items"]
    assert sorted((event["bug"], event["type"], event["change"]["state"]) for event in events) == [
        (bug, "withdrawn", "withdrawn") for bug in ("edited", "removed", "told", "untold")
    ]
    assert all("rested on clock time" in event["change"]["sentence"] for event in events)
    assert [each["bug"] for each in client.get("/api/v1/changes").json()["items"]] == ["regressed"]
    entries = feed(client)
    assert dates.items() <= {entry["id"]: entry["updated"] for entry in entries}.items()
    assert sum("rested on clock time" in entry["content"] for entry in entries) == 4
    with service.database.read() as session:
        [still_open] = session.scalars(select(BisectionRow).filter_by(ended_at=None))
        assert (still_open.id, still_open.change_id, still_open.stage) == (asked_id, None, "builds")
