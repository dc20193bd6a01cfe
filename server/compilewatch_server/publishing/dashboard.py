"""The pages, feeds and JSON of a site that are about more than one bug."""

from typing import get_args

from sqlalchemy import select

from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.alerts import coverage
from compilewatch_server.bisection.pages import bisection_page
from compilewatch_server.dashboard.api import dashboard as api
from compilewatch_server.dashboard.pages import builds
from compilewatch_server.dashboard.pages import dashboard as pages
from compilewatch_server.dashboard.pages.feeds import atom
from compilewatch_server.dashboard.queries.bugs import BugFilter, bug_list
from compilewatch_server.dashboard.queries.builds import build_list, load_overview
from compilewatch_server.dashboard.queries.changes import ChangeFilter, change_list
from compilewatch_server.dashboard.queries.compare import Pair
from compilewatch_server.dashboard.queries.grid import GridQuery
from compilewatch_server.dashboard.queries.news import ChangeQuery
from compilewatch_server.db.models import BisectionRow
from compilewatch_server.publishing.draft import WHOLE, Draft
from compilewatch_server.publishing.files import feed_file
from compilewatch_server.publishing.links import NOT_FOUND_PAGE
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.suites.api import get_suite, get_suite_badge
from compilewatch_server.suites.pages import suite_page, suites_page
from compilewatch_server.suites.queries import suite_names
from compilewatch_server.web.dependencies import PREFIX
from compilewatch_server.web.rendering import render

_NOT_FOUND = "this site has no such page. If it was a run's, it has made room for newer ones"


def add_lists(draft: Draft) -> None:
    """Write the front page and the other lists, each as it is without a filter."""
    session, context, url, ask = draft.session, draft.context, draft.url, draft.request
    draft.add_page("/", pages.front_page(ask("/"), session, context, GridQuery()))
    draft.add_page("/changes", pages.changes_page(ask("/changes"), session, ChangeQuery()))
    draft.add_page("/triage", pages.triage_page(ask("/triage"), session, url))
    draft.add_page("/compare", builds.compare_page(ask("/compare"), session, Pair("", "")))
    draft.add_page("/operations", pages.operations_page(ask("/operations"), session, context))
    draft.files.write(
        NOT_FOUND_PAGE, render(ask("/404"), "problem", title="Not Found", detail=_NOT_FOUND).body
    )
    draft.add_answer("/front", api.get_front(session, context))
    draft.add_answer("/grid", api.get_grid(session, GridQuery()))
    draft.add_answer("/triage", api.get_triage(session, url))
    draft.add_answer("/operations", api.get_operations(session, context))
    draft.add_answer("/overview", load_overview(session, context))
    draft.add_answer("/bugs", bug_list(session, BugFilter(), WHOLE))
    draft.add_answer("/builds", build_list(session, WHOLE))
    draft.add_answer("/changes", change_list(session, ChangeFilter(), WHOLE))


def add_builds(draft: Draft) -> None:
    for name, channel in known_builds(draft.session).items():
        for version in channel.order:
            path = f"/builds/{name}/{version}"
            draft.add_page(path, builds.build_page(draft.request(path), draft.session, name, version))


def add_bisections(draft: Draft) -> None:
    for number in draft.session.scalars(select(BisectionRow.id)).all():
        path = f"/bisections/{number}"
        draft.add_page(path, bisection_page(draft.request(path), draft.session, number))


def add_suites(draft: Draft) -> None:
    session, context = draft.session, draft.context
    draft.add_page("/suites", suites_page(draft.request("/suites"), session, context))
    for name in suite_names(session, context.settings):
        path = f"/suites/{name}"
        draft.add_page(path, suite_page(draft.request(path), session, context, draft.url, name))
        draft.add_answer(path, get_suite(session, context, name))
        draft.files.write(f"{PREFIX}{path}/badge.svg", get_suite_badge(session, context, name).body)


def add_feeds(draft: Draft) -> None:
    """Write the feed of every change, one for each channel, type and label, and the page that lists them."""
    session, settings = draft.session, draft.context.settings
    labels = coverage.labels(session)
    filters = {"channel": list(known_builds(session)), "type": get_args(ChangeType), "label": labels}
    draft.files.write("/feed.atom", atom(session, settings))
    for name, values in filters.items():
        for value in values:
            file, given = feed_file(name, value), {"kind" if name == "type" else name: value}
            draft.files.write(file, atom(session, settings, **given, url=draft.url + file))
    draft.add_page("/api", render(draft.request("/docs"), "site_files", feeds=filters))
