"""Builds that appear while someone is watching."""

from xml.etree import ElementTree

from sqlalchemy import select, update

from compilewatch_common.outcomes import Environment
from compilewatch_server.alerts.sender import drain
from compilewatch_server.db.models import BugRow, now
from compilewatch_server.db.models.alerts import DeliveryRow
from compilewatch_server.store import ingest, tokens
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.ingest import NewRun
from tests.support.factories import FINDINGS, list_builds, write_bug

RELEASES = [f"2.{minor}.0" for minor in range(1, 10)]
OLD, NEW = RELEASES[:2]


def begin(service, *bugs, **meta):
    """The bugs exist, and the channel has been polled once."""
    for bug in bugs or ["bug"]:
        write_bug(service, bug, **meta)
    list_builds(service, [OLD])


def publish(service, count=2):
    list_builds(service, RELEASES[:count])


def run(service, build, letter, *bugs, attempts=6, imported=False, channel="release", assess=True, **fields):
    """Enough like attempts to settle the build."""
    with service.database.write() as session:
        results = [
            NewRun(
                bug=bug,
                revision=session.get_one(BugRow, bug).revision,
                channel=channel,
                build=build,
                fresh=number == 1,
                environment=Environment(compiler="g++ 12"),
                **FINDINGS[letter] | fields,
            )
            for bug in bugs or ["bug"]
            for number in range(attempts)
        ]
        ingest.store_runs(session, results, imported)
        mark_for_assessment(session, bugs or ["bug"])
    if assess:
        service.assess()


def change(service, before="P", after="F", *bugs, **fields):
    """A final change between the first two builds."""
    publish(service)
    run(service, OLD, before, *bugs, **fields)
    run(service, NEW, after, *bugs, **fields)


def deliveries(service):
    with service.database.read() as session:
        return session.scalars(select(DeliveryRow).order_by(DeliveryRow.number)).all()


def skip_waits(service):
    """As if every back-off and lease had run out."""
    with service.database.write() as session:
        session.execute(update(DeliveryRow).values(due_at=now(), leased_until=None))


def new_bearer(service, name, *scopes):
    with service.database.write() as session:
        return {"Authorization": f"Bearer {tokens.create(session, name, scopes or ['subscriptions'])}"}


def deliver(service):
    drain(service.database, service.settings, service.stopping)


def feed(client, **query):
    """The entries, each as the texts of its elements."""
    response = client.get("/feed.atom", params=query)
    assert response.headers["content-type"].startswith("application/atom+xml")
    entries = ElementTree.fromstring(response.content).findall("{*}entry")
    return [{part.tag.partition("}")[2]: part.text for part in entry} for entry in entries]
