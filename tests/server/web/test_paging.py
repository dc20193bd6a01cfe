import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, update

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.versions import version_key
from compilewatch_server.dashboard.queries.bugs import BUG_ORDERS, BugFilter, bug_list
from compilewatch_server.dashboard.queries.builds import build_list
from compilewatch_server.db.models import BugRow, BuildRow, ChannelRow, SummaryRow
from compilewatch_server.web.paging import Paging

# Few values, so that keys tie; and texts that the two databases sort differently.
TEXTS = st.sampled_from(["a", "A", "a b", "ab", "_a", "é", "É", "x" * 300 + "1", "x" * 300 + "0"])
BUGS = st.fixed_dictionaries(
    {
        "title": TEXTS,
        "signature": st.none() | TEXTS,
        "rank": st.integers(0, 2),
        "changed_at": st.none()
        | st.integers(0, 2).map(lambda n: datetime(2026, 1, 1, tzinfo=UTC) + timedelta(microseconds=n)),
    }
)
seeded = settings(max_examples=40, suppress_health_check=list(HealthCheck))


def add_bug(session, name, title, **summary):
    session.add(BugRow(id=name, title=title, revision="r", script="", meta={}, is_tracked=True))
    session.flush()
    session.add(SummaryRow(bug_id=name, text="", labels="", devices="cpu", failures=[], **summary))
    session.flush()


@seeded
@given(
    bugs=st.dictionaries(st.text("aB_-1", min_size=1, max_size=3), BUGS, min_size=6, max_size=16),
    sort=st.sampled_from(list(BUG_ORDERS)),
    limit=st.integers(1, 3),
    data=st.data(),
)
def test_bugs_are_neither_skipped_nor_repeated_while_others_come_and_go(service, bugs, sort, limit, data):
    wanted, waiting = BugFilter(sort=sort), list(bugs)
    with service.database.read() as session:  # Never committed, so each example starts empty.
        lasting = {waiting.pop() for _ in range(len(bugs) * 2 // 3)}
        for name in sorted(lasting):
            add_bug(session, name, **bugs[name])
        order, seen, cursor = [bug.id for bug in bug_list(session, wanted, Paging()).items], [], None
        while True:
            page = bug_list(session, wanted, Paging(cursor, limit))
            seen += [bug.id for bug in page.items]
            if not (cursor := page.next):
                break
            if waiting:
                add_bug(session, name := waiting.pop(), **bugs[name])
            if gone := data.draw(st.sampled_from([None, seen[-1], *order])):
                session.execute(update(BugRow).filter_by(id=gone).values(is_tracked=False))
                lasting.discard(gone)
    assert len(seen) == len(set(seen))
    assert [name for name in seen if name in lasting] == [name for name in order if name in lasting]


@pytest.mark.database("sqlite")
@seeded
@given(
    places=st.permutations(
        [(v, c) for v in ("2.9.0.dev20260101", "2.9.0", "2.9.1", "2.10.0", "10.0") for c in ("cpu", "cuda")]
    ),
    limit=st.integers(1, 3),
)
def test_builds_are_paged_in_the_order_of_their_versions(service, places, limit):
    with service.database.read() as session:
        session.add_all(ChannelRow(name=name, device=name) for name in ("cpu", "cuda"))
        session.flush()
        session.add_all(BuildRow(version=version, channel=channel) for version, channel in places[:7])
        waiting, seen, cursor = places[7:], [], None
        while True:
            page = build_list(session, Paging(cursor, limit))
            seen += [(build.version, build.channel) for build in page.items]
            if not (cursor := page.next):
                break
            session.execute(delete(BuildRow).filter_by(version=seen[-1][0], channel=seen[-1][1]))
            session.add_all(BuildRow(version=version, channel=channel) for version, channel in waiting[:1])
            waiting = waiting[1:]
    assert seen == sorted(set(seen), key=lambda place: (version_key(place[0]), place[1]))
    assert set(places[:7]) <= set(seen)


def test_a_cursor_from_elsewhere_is_refused(service):
    then = "2026-01-01T00:00:00Z"
    forged = [
        [],
        [1, then],
        [2**63, then, "a"],
        [1, then, "\0"],
        [1, then, "\ud800"],
        [1, "0001-01-01T00:00:00+14:00", "a"],
        {"a": 1},
    ]
    cursors = [base64.urlsafe_b64encode(json.dumps(each).encode()).decode() for each in forged]
    with service.database.read() as session:
        for cursor in [*cursors, "é", "a", "W1tb" * 900]:
            with pytest.raises(CompilewatchError, match="cursor"):
                bug_list(session, BugFilter(sort="status"), Paging(cursor))
