from sqlalchemy import event, update

from compilewatch_server.db.models import BugRow, RunCacheRow
from compilewatch_server.store.run_cache import histories
from tests.support.factories import store, store_history, write_bug


def test_a_history_comes_from_its_pack_only_while_that_is_current(service, monkeypatch):
    def read(revision=None):
        statements.clear()
        with service.database.read() as session:
            bug = session.get_one(BugRow, "bug")
            found = histories(session, bug.id, revision or bug.revision, bug.bug.meta)
        points = found["release"].points if found else []
        return [a for point in points for a in point.attempts], any("FROM runs" in s for s in statements)

    statements = []
    event.listen(service.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    write_bug(service)
    store_history(service, {"2.5.0": "F"})
    stored = store(service, "2.5.0", "F", fresh=True, reason='"é\\\n', timings={"compile": 0.1 + 0.2})
    packed, reads_runs = read()
    assert (len(packed), reads_runs) == (2, False)
    assert packed[1].timings == stored.timings.model_dump()
    assert (packed[1].finished_at, packed[1].reason) == (stored.finished_at, stored.reason)
    assert [attempt.fresh for attempt in packed] == [False, True]
    assert read("another revision") == ([], True)
    with service.database.write() as session:
        session.execute(update(RunCacheRow).values(key="from another harness version"))
    assert read() == (packed, True)

    store(service, "2.5.0", "F")
    monkeypatch.setattr(service, "assess", lambda: None)
    store(service, "2.5.0", "F")
    attempts, reads_runs = read()
    assert (len(attempts), reads_runs) == (4, True)
