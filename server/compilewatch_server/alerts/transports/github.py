"""One comment on an upstream issue, edited in place."""

import time
from collections.abc import Sequence
from http import HTTPStatus

import httpx
from pydantic import BaseModel

from compilewatch_server.alerts import comments
from compilewatch_server.alerts.guard import ANYWHERE, Guard, Network
from compilewatch_server.alerts.transports.base import Failure, Message, PermanentFailure, Transport
from compilewatch_server.github import (
    GitHub,
    GitHubError,
    IssueRef,
    IssueUnavailable,
    RateLimited,
    Unanswered,
    _limited_until,
    _parsed,
    _path,
)
from compilewatch_server.models.alerts import CommentRow

PAUSE_SECONDS = 1.0
"""What GitHub asks for between writes."""
_HOPELESS = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.UNPROCESSABLE_ENTITY)


class _Comment(BaseModel):
    id: int
    body: str | None = None


class _Commenter(GitHub):
    def find(self, issue: IssueRef, marker: str) -> str | None:
        """The earliest that holds the marker, since anyone may quote ours afterwards."""
        url: str | None = f"{_path(issue)}/comments?per_page=100"
        while url:
            response = self._get(url, about=issue)
            for comment in _parsed(response, list[_Comment]):
                if marker in (comment.body or ""):
                    return str(comment.id)
            url = self._next(response)
        return None

    def post(self, issue: IssueRef, body: str) -> str:
        return self._write("POST", f"{_path(issue)}/comments", body)

    def edit(self, issue: IssueRef, comment_id: str, body: str) -> str:
        return self._write("PATCH", f"/repos/{issue.repository}/issues/comments/{comment_id}", body)

    def _write(self, method: str, path: str, body: str) -> str:
        try:
            response = self._http.request(method, path, json={"body": body}, follow_redirects=False)
        except httpx.HTTPError as error:
            raise Unanswered("cannot reach GitHub") from error
        if response.is_success:
            return str(_parsed(response, _Comment).id)
        if until := _limited_until(response):
            raise RateLimited(until)
        kind = IssueUnavailable if response.status_code in _HOPELESS else GitHubError
        raise kind(f"GitHub answered {response.status_code} to the comment")


class CommentTransport(Transport):
    at_once = 1

    @property
    def is_configured(self) -> bool:
        return bool(self._settings.github_comments)

    @property
    def _networks(self) -> Sequence[Network]:
        return ANYWHERE

    def _send(self, message: Message, guard: Guard) -> None:
        try:
            with _Commenter.configured(self._service.settings.github) as github:
                comment_id = self._publish(github, message)
        except RateLimited as error:
            raise Failure(str(error), error.until) from error
        except IssueUnavailable as error:
            raise PermanentFailure(str(error)) from error
        except GitHubError as error:
            raise Failure(str(error)) from error
        with self._service.database.write() as session:
            session.get_one(CommentRow, message.subject).comment_id = comment_id
        time.sleep(PAUSE_SECONDS)

    def _publish(self, github: _Commenter, message: Message) -> str:
        with self._service.database.read() as session:
            ours = session.get_one(CommentRow, message.subject)
        state = github.issue_state(ours.issue)
        assert state
        issue = state.ref
        if not comments.is_allowed(self._service.settings, str(issue)):
            raise PermanentFailure(f"{issue.repository} is not in alerts.github_comments")
        # A transfer gives every comment a new id.
        known = ours.comment_id if str(issue).lower() == ours.issue else None
        if comment_id := known or github.find(issue, ours.marker) or ours.comment_id:
            # If a maintainer has deleted it, this fails, and we do not post another.
            return github.edit(issue, comment_id, message.body)
        return github.post(issue, message.body)
