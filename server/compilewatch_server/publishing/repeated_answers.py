"""The JSON routes that only repeat what pages and other routes hold. A large site goes without some."""

from collections.abc import Iterator, Sequence

from sqlalchemy import select

from compilewatch_server.bisection import api as bisections
from compilewatch_server.bisection.queries import BisectionFilter, bisection_list, load_change
from compilewatch_server.dashboard.api.dashboard import get_bug_overview, get_build
from compilewatch_server.dashboard.queries.changes import event_feed
from compilewatch_server.db.models import BisectionRow, ChangeRow
from compilewatch_server.publishing.draft import WHOLE, Draft
from compilewatch_server.publishing.files import answer_file
from compilewatch_server.store.known_builds import known_builds

_ROUTE_BYTES = 25_000_000
"""The most that one route may take from the room for logs."""

_Answers = Iterator[tuple[str, object]]


def add_repeated_answers(draft: Draft, bugs: Sequence[str], most_bytes: int) -> list[str]:
    """Write each route for which there is room, whole. Return those that are left out."""
    session = draft.session
    numbers = session.scalars(select(BisectionRow.id)).all()
    changes = session.scalars(select(ChangeRow.id)).all()
    builds = [(name, version) for name, each in known_builds(session).items() for version in each.order]

    def events() -> _Answers:
        yield "/events", event_feed(session, None, WHOLE.limit)

    def all_bisections() -> _Answers:
        yield "/bisections", bisection_list(session, BisectionFilter(), WHOLE)

    routes: dict[str, _Answers] = {
        "/events": events(),
        "/builds/{channel}/{version}": ((f"/builds/{c}/{v}", get_build(session, c, v)) for c, v in builds),
        "/bugs/{id}/overview": (
            (f"/bugs/{b}/overview", get_bug_overview(session, draft.url, b)) for b in bugs
        ),
        "/changes/{id}": ((f"/changes/{n}", load_change(session, n)) for n in changes),
        "/bisections": all_bisections(),
        "/bisections/{id}": ((f"/bisections/{n}", bisections.get_bisection(session, n)) for n in numbers),
        "/bisections/{id}/builds": (
            (f"/bisections/{n}/builds", bisections.get_probes(session, n)) for n in numbers
        ),
    }
    return [name for name, answers in routes.items() if not _add_all(draft, answers, most_bytes)]


def _add_all(draft: Draft, answers: _Answers, most_bytes: int) -> bool:
    """Write all the answers or, if they take too much room, none. Say which."""
    limit, written = min(most_bytes, draft.files.size + _ROUTE_BYTES), []
    for route, answer in answers:
        draft.add_answer(route, answer)
        written.append(answer_file(route))
        if draft.files.size > limit:
            draft.files.remove(written)
            return False
    return True
