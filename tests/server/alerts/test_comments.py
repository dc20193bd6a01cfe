"""The one comment on an upstream issue."""

from datetime import timedelta

import pytest
from markdown_it import MarkdownIt
from sqlalchemy import select

from compilewatch_common.settings.tables import GitHubSettings
from compilewatch_server.alerts import comments, content, sender
from compilewatch_server.alerts.transports import github as transport
from compilewatch_server.db.models import ChangeRow, now
from compilewatch_server.db.models.alerts import CommentRow
from tests.server.alerts.github import MAX_BODY, CommentedGitHub
from tests.server.alerts.story import begin, change, deliver, deliveries, publish, run, skip_waits
from tests.support.factories import write_bug

on_sqlite = pytest.mark.database("sqlite")
ISSUE = "pytorch/pytorch#7"


@pytest.fixture
def github(service, monkeypatch):
    monkeypatch.setattr(transport, "PAUSE_SECONDS", 0)
    with CommentedGitHub("secret") as github:
        service.settings.github = GitHubSettings(api_url=github.url, token="secret")
        github.add(ISSUE, comments=["Me too"] * 150)
        begin(service, upstream=ISSUE)
        yield github


@pytest.fixture
def enabled(service, configure, github):
    configure(github_comments=["pytorch/pytorch", "pytorch/vision"])
    deliver(service)


def fix(service):
    publish(service, 3)
    run(service, "2.3.0", "P")
    deliver(service)


def ours(github, issue=ISSUE):
    [text] = github.issues[issue].comments[150:]
    return text


@on_sqlite
def test_it_is_off_by_default(service, github):
    deliver(service)
    change(service)
    deliver(service)
    assert (github.requests, github.writes) == ([], [])


@on_sqlite
@pytest.mark.parametrize("is_app", [False, True])
def test_a_strangers_comment_with_our_marker_is_left_alone(service, github, enabled, is_app):
    github.is_app, github.loses_answers = is_app, True
    change(service)
    sender.prepare(service.database, service.settings)
    with service.database.read() as session:
        github.issues[ISSUE].comments[0] = forged = session.get_one(CommentRow, ISSUE).marker
    deliver(service)
    github.loses_answers = False
    skip_waits(service)
    deliver(service)
    assert (github.writes, github.issues[ISSUE].comments[0]) == (["POST", "PATCH"], forged)
    assert forged in ours(github) and [row.state for row in deliveries(service)] == ["delivered"]


def test_one_comment_is_edited_in_place(service, github, enabled):
    write_bug(service, "elsewhere", upstream="other/project#1")
    change(service, "P", "F", "bug", "elsewhere")
    deliver(service)
    fix(service)
    assert github.writes == ["POST", "PATCH"]
    assert 0 < ours(github).index("bug is fixed in 2.3.0") < ours(github).index("bug regressed in 2.2.0")
    assert [row.state for row in deliveries(service)] == ["delivered"] * 2


@on_sqlite
def test_a_comment_that_was_posted_but_not_recorded_is_found_again(service, github, enabled):
    github.loses_answers = True
    change(service)
    deliver(service)
    github.loses_answers = False
    quoted = f"> {ours(github)}"
    github.issues[ISSUE].comments.append(quoted)
    fix(service)
    skip_waits(service)
    deliver(service)
    edited, untouched = github.issues[ISSUE].comments[150:]
    assert (github.writes, "is fixed" in edited, untouched) == (["POST", "PATCH"], True, quoted)


@on_sqlite
def test_it_follows_a_transferred_issue(service, github, enabled):
    change(service)
    deliver(service)
    github.transfer(ISSUE, "pytorch/vision#1")
    fix(service)
    assert "is fixed" in ours(github, "pytorch/vision#1")


@on_sqlite
def test_a_deleted_comment_is_not_posted_again(service, github, enabled):
    change(service)
    deliver(service)
    github.ids.clear()
    fix(service)
    assert (github.writes, deliveries(service)[-1].state) == (["POST", "PATCH"], "failed")


@on_sqlite
def test_a_rate_limit_holds_every_comment(service, github, enabled):
    github.add("pytorch/pytorch#8")
    write_bug(service, "second", upstream="pytorch/pytorch#8")
    github.refusals = [(403, {"message": "You have exceeded a secondary rate limit."}, {"retry-after": 900})]
    change(service, "P", "F", "bug", "second")
    began = now()
    deliver(service)
    assert github.writes == ["POST"]
    assert [row.due_at >= began + timedelta(seconds=900) for row in deliveries(service)] == [True, True]
    skip_waits(service)
    deliver(service)
    assert [row.state for row in deliveries(service)] == ["delivered"] * 2


@on_sqlite
def test_the_body_fits_and_mentions_nobody(service):
    begin(service)
    change(service)
    with service.database.read() as session:
        [told] = content.told(session, "https://watch.example", select(ChangeRow))
    told.signature = "Error\n```\n@maintainer #123 " + "é" * 5000
    body = comments.body("marker", [told] * 300)
    assert len(body.encode()) <= MAX_BODY
    assert body.endswith("earlier changes are left out.")
    assert {token.type for token in MarkdownIt().parse(body) if "@maintainer" in token.content} == {"fence"}


@on_sqlite
def test_no_comment_links_to_every_interface(service, github, enabled):
    service.settings.host = "0.0.0.0"
    change(service)
    deliver(service)
    assert (github.writes, "public_url" in deliveries(service)[-1].error) == ([], True)
    service.settings.public_url = "https://watch.example"
    skip_waits(service)
    deliver(service)
    assert ("0.0.0.0" in ours(github), "https://watch.example/bugs/bug" in ours(github)) == (False, True)
