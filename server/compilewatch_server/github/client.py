"""A small client for GitHub's REST API. It never sleeps: a rate limit is raised to the caller."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Self, TypeVar
from urllib.parse import quote, urlencode, urljoin, urlsplit

import requests
from pydantic import TypeAdapter, ValidationError

from compilewatch_common.http import Api
from compilewatch_common.references import IssueRef
from compilewatch_common.settings.tables import GitHubSettings
from compilewatch_server.github import errors, models
from compilewatch_server.github.errors import GitHubError, IssueUnavailable, RateLimited, Unanswered, Unknown
from compilewatch_server.github.models import Comment, Commit, Issue, SearchPage

_PAGE_SIZE = 100
_SECONDS = 30
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": "compilewatch",
}
_AS_DIFF = {"Accept": "application/vnd.github.diff"}
_HOPELESS = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.UNPROCESSABLE_ENTITY)

T = TypeVar("T")


class GitHub:
    def __init__(self, api_url: str, token: str | None = None, reserve: int = 0) -> None:
        """Make a client that leaves `reserve` requests of the hourly quota for others to use."""
        self._reserve = reserve
        self._paused_until: datetime | None = None
        self._http = Api(api_url, _SECONDS, token)
        self._http.headers.update(_HEADERS)

    @classmethod
    def configured(cls, settings: GitHubSettings, reserve: int = 0) -> Self:
        return cls(settings.api_url, settings.token.get_secret_value() if settings.token else None, reserve)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def issue(self, reference: IssueRef | str) -> Issue:
        """Fetch one issue, with all its comments."""
        found = _parsed(self._get_issue(reference), models.IssueAnswer)
        issue = found.public()
        pages = self._pages(f"{_path(issue.ref)}/comments", about=issue.ref) if found.comments else ()
        return replace(issue, comments=[c.body or "" for page in pages for c in _parsed(page, list[Comment])])

    def issue_state(self, reference: IssueRef | str, etag: str | None = None) -> Issue | None:
        """Fetch an issue without its comments, or None if nothing has changed since `etag`."""
        response = self._get_issue(reference, {"If-None-Match": etag} if etag else None)
        if response.status_code == HTTPStatus.NOT_MODIFIED:
            return None
        return replace(_parsed(response, models.IssueAnswer).public(), etag=response.headers.get("etag"))

    def search(self, query: str, page: int = 1) -> Iterator[SearchPage]:
        """Search issues, last updated first. After `RateLimited`, resume at the last `next_page`."""
        if not re.search(r"\b(is|type):(issue|pr|pull-request)\b", query):
            query += " is:issue"
        parameters = {"q": query, "sort": "updated", "order": "desc", "per_page": _PAGE_SIZE, "page": page}
        url: str | None = f"/search/issues?{urlencode(parameters)}"
        while url:
            response = self._get(url)
            found = _parsed(response, models.SearchAnswer)
            url = self._next(response) if page * _PAGE_SIZE < models.SEARCH_CAP else None
            page += 1
            issues = [item.public() for item in found.items]
            yield SearchPage(issues, found.total_count, found.incomplete_results, page if url else None)

    def commit(self, repository: str, sha: str) -> Commit:
        # A nightly's commit touches hundreds of files, and their patches are paged.
        return _parsed(self._get(f"/repos/{repository}/commits/{sha}?per_page=1"), Commit)

    def compare(self, repository: str, base: str, head: str, limit: int) -> tuple[int, list[Commit]]:
        """Count the commits that `head` has beyond `base`, and list up to `limit`, oldest first, or none."""
        total, commits = 0, []
        for response in self._pages(f"/repos/{repository}/compare/{base}...{head}", limit):
            page = _parsed(response, models.Comparison)
            if (total := page.total_commits) > limit:
                return total, []
            commits += page.commits
        return total, commits

    def commits_touching(self, repository: str, head: str, path: str, since: str, limit: int) -> list[Commit]:
        """List the newest commits in `head`'s history that alter a file or folder."""
        pages = self._pages(f"/repos/{repository}/commits", limit, sha=head, path=path, since=since)
        return [commit for response in pages for commit in _parsed(response, list[Commit])]

    def pull(self, pull: IssueRef) -> models.Pull:
        """Fetch the names of a pull request's branches."""
        return _parsed(self._get_pull(pull), models.Pull)

    def pull_diff(self, pull: IssueRef) -> bytes:
        """Fetch a pull request's changes, as a unified diff."""
        return self._get_pull(pull, _AS_DIFF).content

    def branch_diff(self, repository: str, base: str, head: str) -> bytes:
        """Fetch what `head` has changed since it left `base`, as a unified diff."""
        return self._get(f"/repos/{repository}/compare/{quote(base)}...{quote(head)}", _AS_DIFF).content

    def find_comment(self, issue: IssueRef, marker: str) -> str | None:
        """Find our own comment that holds the marker. Anyone can work the marker out, or quote it."""
        pages = self._pages(f"{_path(issue)}/comments", about=issue)
        comments = (comment for page in pages for comment in _parsed(page, list[models.OwnComment]))
        marked = (each for each in comments if marker in (each.body or ""))
        return next((str(each.id) for each in marked if each.user and self._is_us(each.user)), None)

    def _is_us(self, author: models.Account) -> bool:
        try:
            return _parsed(self._get("/user"), models.Account).login == author.login
        except (RateLimited, Unanswered):
            raise
        except GitHubError:  # GitHub refuses this route to an app's token.
            return author.type == "Bot"

    def post_comment(self, issue: IssueRef, body: str) -> str:
        return self._write("POST", f"{_path(issue)}/comments", body)

    def edit_comment(self, issue: IssueRef, comment_id: str, body: str) -> str:
        return self._write("PATCH", f"/repos/{issue.repository}/issues/comments/{comment_id}", body)

    def _write(self, method: str, path: str, body: str) -> str:
        try:
            response = self._http.request(method, path, json={"body": body}, allow_redirects=False)
        except requests.RequestException as error:
            raise Unanswered("cannot reach GitHub") from error
        if response.status_code < HTTPStatus.MULTIPLE_CHOICES:
            return str(_parsed(response, models.OwnComment).id)
        if until := errors.limited_until(response):
            raise RateLimited(until)
        kind = IssueUnavailable if response.status_code in _HOPELESS else GitHubError
        raise kind(f"GitHub answered {response.status_code} to the comment")

    def _pages(
        self, route: str, limit: float = math.inf, about: object = None, **parameters: str
    ) -> Iterator[requests.Response]:
        url: str | None = f"{route}?{urlencode(parameters | {'per_page': str(_PAGE_SIZE)})}"
        while url and limit > 0:
            yield (response := self._get(url, about=about))
            url, limit = self._next(response), limit - _PAGE_SIZE

    def _get_pull(self, pull: IssueRef, headers: dict[str, str] | None = None) -> requests.Response:
        try:
            return self._get(f"/repos/{pull.repository}/pulls/{pull.number}", headers)
        except Unknown as error:
            raise Unknown(f"{pull}: no such pull request, or it is private") from error

    def _get_issue(
        self, reference: IssueRef | str, headers: dict[str, str] | None = None
    ) -> requests.Response:
        ref = IssueRef.parse(str(reference))
        if ref is None:
            raise GitHubError(f"{reference}: not a GitHub issue; give its URL or owner/repo#123")
        return self._get(_path(ref), headers, about=ref)

    def _get(
        self, url: str, headers: dict[str, str] | None = None, about: object = None
    ) -> requests.Response:
        if self._paused_until and self._paused_until > datetime.now(UTC):
            raise RateLimited(self._paused_until)
        try:
            response = self._http.get(url, headers=headers)
        except requests.RequestException as error:
            raise Unanswered(f"cannot reach GitHub at {self._http.address}: {error}") from error
        if self._reserve and response.headers.get("x-ratelimit-resource") != "search":
            self._paused_until = errors.quota_reset(response, self._reserve)
        if response.ok:
            return response
        if until := errors.limited_until(response):
            raise RateLimited(until)
        if about and response.status_code == HTTPStatus.GONE:
            raise IssueUnavailable(f"{about}: the issue was deleted")
        if about and response.status_code == HTTPStatus.NOT_FOUND:
            raise IssueUnavailable(f"{about}: no such issue, or it is private")
        refusal = Unknown if response.status_code in _HOPELESS else GitHubError
        kind = Unanswered if response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR else refusal
        raise kind(f"GitHub answered {response.status_code}: {errors.message_of(response)}")

    def _next(self, response: requests.Response) -> str | None:
        link = response.links.get("next", {}).get("url")
        if link is None:
            return None
        url = urljoin(response.url, link)
        if self._http.should_strip_auth(self._http.address, url):  # type: ignore[no-untyped-call]
            raise GitHubError(
                f"the next page is on {urlsplit(url).hostname}, which must not be sent the token"
            )
        return url


def _path(ref: IssueRef) -> str:
    return f"/repos/{ref.repository}/issues/{ref.number}"


def _parsed(response: requests.Response, shape: type[T]) -> T:
    try:
        return TypeAdapter(shape).validate_json(response.content)
    except ValidationError as error:
        raise GitHubError(f"{response.url} did not answer as GitHub's API does") from error
