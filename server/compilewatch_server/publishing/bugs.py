"""All that a site has of each bug: its page, downloads, badge, feed and JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic_core import to_json

from compilewatch_common import handouts
from compilewatch_common.outcomes import Timings
from compilewatch_common.versions import version_key
from compilewatch_server.analysis.history_items import HistoryItem
from compilewatch_server.dashboard.api.bugs import get_badge
from compilewatch_server.dashboard.pages import bugs as pages
from compilewatch_server.dashboard.pages.feeds import atom
from compilewatch_server.dashboard.queries.bug_view import BugView, ChannelHistory, bug_view
from compilewatch_server.dashboard.queries.history import load_history
from compilewatch_server.dashboard.queries.versions import with_versions
from compilewatch_server.explanations.pages import cause_archive
from compilewatch_server.publishing.draft import Draft
from compilewatch_server.publishing.files import answer_file, compress, feed_file
from compilewatch_server.store.explanations import known_traits
from compilewatch_server.variants.queries import load_variants
from compilewatch_server.web.dependencies import PREFIX

_PLAIN_HISTORIES_BYTES = 20_000_000
"""The bugs share this much for their uncompressed histories, beyond what each always keeps."""
_NEWEST_NIGHTLIES = 7
_IN_A_TABLE = {
    *("channel", "build", "mark", "verdict", "confirmed", "failure_rate", "attempts"),
    *("imported", "harness_version", "signature", "reason", "runs"),
}


def add_bugs(draft: Draft, ids: Sequence[str]) -> None:
    session, traits = draft.session, known_traits(draft.session)
    for bug_id in ids:
        path, view = f"/bugs/{bug_id}", bug_view(session, draft.url, bug_id)
        history = load_history(session, bug_id)
        draft.add_page(path, pages.show_bug(draft.request(path), session, view, traits))
        _add_revision(draft, view, history)
        for revision in view.bug.revisions if len(view.bug.revisions) > 1 else ():
            its, request = (
                bug_view(session, draft.url, bug_id, revision),
                draft.request(path, revision=revision),
            )
            draft.add_page(f"{path}/{revision}", pages.show_bug(request, session, its, traits))
            _add_revision(draft, its, load_history(session, bug_id, revision=revision))
        _add_answers(draft, view, history)
        _add_history(draft, bug_id, history, _PLAIN_HISTORIES_BYTES // len(ids))
        feed = feed_file("bug", bug_id)
        draft.files.write(feed, atom(session, draft.context.settings, bug_id, url=draft.url + feed))


def _add_revision(draft: Draft, view: BugView, history: Sequence[HistoryItem]) -> None:
    """Write what a revision's page leads to: the later pages of its tables, and its downloads."""
    session, bug_id, revision = draft.session, view.bug.id, view.revision
    if any(each.pager.last > 1 for each in view.histories):
        name = f"tables/{bug_id}" if revision == view.bug.revision else f"tables/{bug_id}/{revision}"
        draft.add_data(name, {each.channel: [*_rows(each, history)] for each in view.histories})
    if view.bug.withheld:
        return
    stem = f"/bugs/{bug_id}/{revision}"
    draft.files.write(f"{stem}.py", pages.script(session, bug_id, revision).body)
    if view.bug.files:
        draft.files.write(f"{stem}.tar.gz", pages.archive(session, bug_id, revision).body)
    if view.cause and view.cause.downloads:
        for name, text in handouts.text_files(view.cause, view.cause.build).items():
            draft.files.write(f"{stem}/cause/{name}", text.encode())
        draft.files.write(f"{stem}/cause.tar.gz", cause_archive(session, bug_id, revision).body)


def _rows(channel: ChannelHistory, history: Sequence[HistoryItem]) -> Iterator[dict[str, object]]:
    """Yield what `history_table.html` shows of each build, newest first."""
    for item in reversed(history):
        if item.channel == channel.channel:
            yield item.model_dump(include=_IN_A_TABLE) | {"work": channel.timeline.work_on(item.build)}


def _add_answers(draft: Draft, view: BugView, history: Sequence[HistoryItem]) -> None:
    session, route = draft.session, f"/bugs/{view.bug.id}"
    draft.add_answer(route, with_versions(session, view.bug, history))
    draft.add_answer(f"{route}/answer", view.answer)
    if view.cause:
        draft.add_answer(f"{route}/cause", view.cause)
    if not view.bug.withheld and (variants := load_variants(session, view.bug.id)):
        draft.add_answer(f"{route}/variants", variants)
    draft.files.write(f"{PREFIX}{route}/badge.svg", get_badge(session, view.bug.id).body)


def _add_history(draft: Draft, bug_id: str, history: Sequence[HistoryItem], most_bytes: int) -> None:
    """Write a history's JSON, without its old nightlies if it is too long.

    A compressed file beside it then has every item, but not the timings of those nightlies. They would take
    a fifth of the site, and the charts and the export have them.
    """
    name, old = answer_file(f"/bugs/{bug_id}/history"), _old_nightlies(history)
    content = to_json({"items": history, "next": None})
    if len(content) > most_bytes and old:
        untimed = {"timings": Timings()}
        every = [item.model_copy(update=untimed) if item.run in old else item for item in history]
        draft.files.write(f"{name}.gz", compress(to_json({"items": every, "next": None})))
        kept = [item for item in history if item.run not in old]
        content = to_json({"items": kept, "next": None, "omitted": len(old)})
    draft.files.write(name, content)


def _old_nightlies(history: Sequence[HistoryItem]) -> set[str]:
    """Return the runs that stand for nightlies which are not among the newest, and changed no verdict."""
    newer: Counter[str] = Counter()
    old = set()
    for item in reversed(history):
        if (
            newer[item.channel] >= _NEWEST_NIGHTLIES
            and version_key(item.build).is_devrelease
            and not item.change
        ):
            old.add(item.run)
        newer[item.channel] += 1
    return old
