import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event

from compilewatch_server.db.models import QueueRow, now
from tests.support.factories import report_worker, store_history, write_bug


def scrape(client):
    """Values by the metric's short name, then its labels' values in the order of their names."""
    samples = [s for f in text_string_to_metric_families(client.get("/metrics").text) for s in f.samples]
    return {
        (s.name.removeprefix("compilewatch_"), *dict(sorted(s.labels.items())).values()): s.value
        for s in samples
    }


def test_the_state_is_read_from_the_database_but_never_from_the_runs(service, client):
    write_bug(service)
    write_bug(service, "untried")
    store_history(service, {"2.9.0": "FFFFF", "2.10.0": "PPPPPP"})
    with service.database.write() as session:
        report_worker(session, "one", ["cpu"], "running")
        report_worker(session, "two", ["cuda"], "", problem="no GPU")
        session.add(QueueRow(position=0, channel="release", version="2", commit="", urgency="new", runs=7))
    statements = []
    event.listen(service.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    found = scrape(client)

    expected = {
        ("catalog_bugs",): 2,
        ("bugs", "release", "fixed"): 1,
        ("changes", "release", "final", "fixed"): 1,
        ("bisections", "done"): 1,
        ("channel_up", "release"): 1,
        ("newest_build_bugs", "release", "pass"): 1,
        ("planned_runs", "release", "new"): 7,
        ("unassessed_bugs",): 0,
        ("workers", "cpu", "busy"): 1,
        ("workers", "cpu", "idle"): 0,
        ("workers", "cuda", "refusing"): 1,
        ("set_aside",): 0,
        ("undelivered_alerts",): 0,
        ("last_result_timestamp_seconds",): pytest.approx(now().timestamp(), abs=3000),
    }
    assert {key: found.get(key) for key in expected} == expected
    assert found["events_total",] >= 2 and found["database_bytes",] > 100_000
    assert statements and not [each for each in statements if re.search(r"(FROM|JOIN) (runs|points)", each)]


@pytest.mark.database("sqlite")
def test_requests_are_counted_by_route_with_nothing_of_the_senders_in_a_label(client):
    before = scrape(client)
    client.get("/api/v1/bugs/private-1")
    client.get("/api/v1/bugs/private-2")
    client.request("PRIVATE", "/private-3")
    after = scrape(client)
    route = ("GET", "/api/v1/bugs/{bug_id}")
    for key in [("http_requests_total", *route, "404"), ("http_request_seconds_count", *route)]:
        assert after[key] - before.get(key, 0) == 2
    assert "private" not in str(after).lower()


@pytest.mark.database("sqlite")
def test_every_metric_is_documented(client):
    manual = (Path(__file__).parents[3] / "docs" / "reference" / "metrics.md").read_text()
    names = re.findall(r"(?m)^# TYPE compilewatch_(\w+)(?<!_created) ", client.get("/metrics").text)
    assert names and [name for name in names if f"`{name}`" not in manual] == []
