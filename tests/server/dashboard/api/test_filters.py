from sqlalchemy import event

from compilewatch_server.db.models import UpstreamRow, now
from tests.support.factories import BUG, list_builds, store_history, write_bug


def test_bugs_are_filtered_and_sorted(service, client):
    write_bug(service, "a", title="Zeta 100%", labels=["Dynamo"], upstream="o/r#1", upstream_state="open")
    write_bug(service, "b", title="alpha ÉCART", labels=["dynamo x"], devices=["cpu", "cuda"])
    write_bug(service, "c", title="Mu", devices=["cuda"], reported_kind="wrong", upstream="o/r#2")
    write_bug(service, "gone").unlink()
    service.catalog.refresh()
    store_history(service, {"2.5.0": "FF", "2.6.0": "PPP"}, bug="a")
    store_history(service, {"2.5.0": "F", "2.6.0": "F"}, bug="b")
    list_builds(service, [], "release-cuda")
    with service.database.write() as session:
        session.add(UpstreamRow(reference="o/r#1", state="closed", checked_at=now()))
    expected = {
        "": "a b c",
        "include_removed=true": "a b c gone",
        "q=%25": "a",
        "q=_": "a b",
        "q=écart+ALPHA": "b",
        "q=cannot+lower": "a b",
        "label=Dynamo": "a",
        "label=dynamo": "",
        "status=failing": "b",
        "status=unknown": "c",
        "status=unknown&channel=release-cuda": "a b c",
        "status=failing&channel=release-cuda": "",
        "channel=release": "a b c",
        "device=cuda": "a b c",
        "kind=wrong": "c",
        "upstream=o/r%232": "c",
        "upstream_state=open": "",
        "upstream_state=closed": "a",
        f"signature={BUG}": "a b",
        "sort=title": "b c a",
        "sort=status": "b a c",
        "sort=changed&device=cpu": "a b",
        "sort=signature": "a b c",
    }
    found = {query: client.get(f"/api/v1/bugs?{query}").json()["items"] for query in expected}
    assert {query: " ".join(bug["id"] for bug in bugs) for query, bugs in found.items()} == expected


def test_no_list_makes_more_queries_for_more_rows(service, client, fixed_bug):
    statements = []
    event.listen(service.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    write_bug(service, "second")
    for path in ("bugs", "bugs/pt183370/history", "builds", "changes", "events", "bisections"):
        counts = []
        for limit in (1, 100):
            statements.clear()
            counts.append((len(client.get(f"/api/v1/{path}?limit={limit}").json()["items"]), len(statements)))
        assert counts[0][0] < counts[1][0]
        assert counts[0][1] == counts[1][1]
