"""A small client for GitHub's REST API. It never sleeps: a rate limit is raised to the caller."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Any, Literal, Self, TypeVar

import httpx
from pydantic import AliasPath, AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import GitHubSettings

SEARCH_CAP = 1000
_PAGE_SIZE = 100
_HOPELESS = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.UNPROCESSABLE_ENTITY)
_REPOSITORY = r"(\w[\w.-]*/(?!\.+(?![\w.-]))[\w.-]+)"
_REFERENCE = re.compile(
    rf"{_REPOSITORY}#(\d+)|(?:https?://)?(?:www\.)?github\.com/{_REPOSITORY}/(?:issues|pull)/(\d+)(?:[/?#].*)?",
    re.ASCII,
)

State = Literal["open", "closed"]
T = TypeVar("T")


class GitHubError(CompilewatchError):
    """GitHub could not be reached, or refused."""


class IssueUnavailable(GitHubError):
    """The issue was deleted, never existed, or is hidden from this token."""


class Unanswered(GitHubError):
    """GitHub could not be reached, or failed. Asking again may help."""


class RateLimited(GitHubError):
    def __init__(self, until: datetime) -> None:
        super().__init__(f"GitHub's rate limit is used up until {until:%Y-%m-%d %H:%M:%S} UTC")
        self.until = until


@dataclass(frozen=True)
class IssueRef:
    repository: str
    number: int

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """From `owner/repo#N` or an issue's URL."""
        if match := _REFERENCE.fullmatch(text.strip()):
            return cls(match[1] or match[3], int(match[2] or match[4]))
        return None


@dataclass(frozen=True)
class Issue:
    ref: IssueRef
    """Where it is now, which after a transfer is not where it was asked for."""
    title: str
    body: str
    state: State
    labels: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    """Filled only by `GitHub.issue`."""
    updated_at: datetime | None = None


@dataclass(frozen=True)
class IssueState:
    ref: IssueRef
    state: State
    labels: list[str]
    etag: str | None


@dataclass(frozen=True)
class SearchPage:
    issues: list[Issue]
    total: int
    incomplete: bool
    """GitHub's search timed out, so there may be matches that no page lists."""
    next_page: int | None

    @property
    def capped(self) -> bool:
        """More match than GitHub will list. Narrow the query to reach the rest."""
        return self.total > SEARCH_CAP


class Commit(BaseModel):
    sha: str = Field(pattern=r"^[0-9a-f]{40}$")
    message: str = Field(validation_alias=AliasPath("commit", "message"))
    date: AwareDatetime = Field(validation_alias=AliasPath("commit", "committer", "date"))


class _Comparison(BaseModel):
    total_commits: int
    commits: list[Commit]


class _Label(BaseModel):
    name: str


class _Comment(BaseModel):
    body: str | None = None


class _OwnComment(_Comment):
    id: int


class _Issue(BaseModel):
    repository_url: str
    number: int
    title: str
    body: str | None = None
    state: State
    labels: list[_Label | str] = []
    comments: int = 0
    updated_at: datetime | None = None

    def public(self) -> Issue:
        ref = IssueRef("/".join(self.repository_url.split("/")[-2:]), self.number)
        labels = [label if isinstance(label, str) else label.name for label in self.labels]
        return Issue(ref, self.title, self.body or "", self.state, labels, updated_at=self.updated_at)


class _Search(BaseModel):
    total_count: int
    incomplete_results: bool
    items: list[_Issue]


class GitHub:
    def __init__(self, api_url: str, token: str | None = None) -> None:
        headers = {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": "compilewatch",
        }
        if token:
            headers["Authorization"] = f"Bearer {token.strip()}"
        self._http = httpx.Client(base_url=api_url, headers=headers, follow_redirects=True, timeout=30)

    @classmethod
    def configured(cls, settings: GitHubSettings) -> Self:
        return cls(settings.api_url, settings.token.get_secret_value() if settings.token else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def issue(self, reference: IssueRef | str) -> Issue:
        """One issue, with all its comments."""
        found = _parsed(self._get_issue(reference), _Issue)
        issue = found.public()
        comments: list[_Comment] = []
        url = f"{_path(issue.ref)}/comments?per_page={_PAGE_SIZE}" if found.comments else None
        while url:
            response = self._get(url, about=issue.ref)
            comments += _parsed(response, list[_Comment])
            url = self._next(response)
        return replace(issue, comments=[comment.body or "" for comment in comments])

    def issue_state(self, reference: IssueRef | str, etag: str | None = None) -> IssueState | None:
        """None if nothing has changed since the answer that carried `etag`."""
        response = self._get_issue(reference, {"If-None-Match": etag} if etag else None)
        if response.status_code == HTTPStatus.NOT_MODIFIED:
            return None
        issue = _parsed(response, _Issue).public()
        return IssueState(issue.ref, issue.state, issue.labels, response.headers.get("etag"))

    def search(self, query: str, page: int = 1) -> Iterator[SearchPage]:
        """Matching issues, last updated first. After `RateLimited`, resume at the last page's `next_page`."""
        if not re.search(r"\b(is|type):(issue|pr|pull-request)\b", query):
            query += " is:issue"
        parameters = {"q": query, "sort": "updated", "order": "desc", "per_page": _PAGE_SIZE, "page": page}
        url: str | None = f"/search/issues?{httpx.QueryParams({k: str(v) for k, v in parameters.items()})}"
        while url:
            response = self._get(url)
            found = _parsed(response, _Search)
            url = self._next(response) if page * _PAGE_SIZE < SEARCH_CAP else None
            page += 1
            issues = [item.public() for item in found.items]
            yield SearchPage(issues, found.total_count, found.incomplete_results, page if url else None)

    def commit(self, repository: str, sha: str) -> Commit:
        # A nightly's commit touches hundreds of files, and their patches are paged.
        return _parsed(self._get(f"/repos/{repository}/commits/{sha}?per_page=1"), Commit)

    def compare(self, repository: str, base: str, head: str, limit: int) -> tuple[int, list[Commit]]:
        """How many commits `head` has beyond `base`, and those, oldest first, unless they pass `limit`."""
        total, commits = 0, []
        for response in self._pages(f"/repos/{repository}/compare/{base}...{head}", {}, limit):
            page = _parsed(response, _Comparison)
            if (total := page.total_commits) > limit:
                return total, []
            commits += page.commits
        return total, commits

    def commits_touching(self, repository: str, head: str, path: str, since: str, limit: int) -> list[Commit]:
        """The newest in `head`'s history that alter a file or folder."""
        pages = self._pages(
            f"/repos/{repository}/commits", {"sha": head, "path": path, "since": since}, limit
        )
        return [commit for response in pages for commit in _parsed(response, list[Commit])]

    def find_comment(self, issue: IssueRef, marker: str) -> str | None:
        """The earliest that holds the marker, since anyone may quote ours afterwards."""
        url: str | None = f"{_path(issue)}/comments?per_page=100"
        while url:
            response = self._get(url, about=issue)
            for comment in _parsed(response, list[_OwnComment]):
                if marker in (comment.body or ""):
                    return str(comment.id)
            url = self._next(response)
        return None

    def post_comment(self, issue: IssueRef, body: str) -> str:
        return self._write("POST", f"{_path(issue)}/comments", body)

    def edit_comment(self, issue: IssueRef, comment_id: str, body: str) -> str:
        return self._write("PATCH", f"/repos/{issue.repository}/issues/comments/{comment_id}", body)

    def _write(self, method: str, path: str, body: str) -> str:
        try:
            response = self._http.request(method, path, json={"body": body}, follow_redirects=False)
        except httpx.HTTPError as error:
            raise Unanswered("cannot reach GitHub") from error
        if response.is_success:
            return str(_parsed(response, _OwnComment).id)
        if until := _limited_until(response):
            raise RateLimited(until)
        kind = IssueUnavailable if response.status_code in _HOPELESS else GitHubError
        raise kind(f"GitHub answered {response.status_code} to the comment")

    def _pages(self, path: str, parameters: dict[str, str], limit: int) -> Iterator[httpx.Response]:
        url: str | None = f"{path}?{httpx.QueryParams(parameters | {'per_page': str(_PAGE_SIZE)})}"
        while url and limit > 0:
            yield (response := self._get(url))
            url, limit = self._next(response), limit - _PAGE_SIZE

    def _get_issue(self, reference: IssueRef | str, headers: dict[str, str] | None = None) -> httpx.Response:
        ref = IssueRef.parse(str(reference))
        if ref is None:
            raise GitHubError(f"{reference}: not a GitHub issue; give its URL or owner/repo#123")
        return self._get(_path(ref), headers, about=ref)

    def _get(self, url: str, headers: dict[str, str] | None = None, about: object = None) -> httpx.Response:
        try:
            response = self._http.get(url, headers=headers)
        except httpx.HTTPError as error:
            raise Unanswered(f"cannot reach GitHub at {self._http.base_url}: {error}") from error
        if not response.is_error:
            return response
        if until := _limited_until(response):
            raise RateLimited(until)
        if about and response.status_code == HTTPStatus.GONE:
            raise IssueUnavailable(f"{about}: the issue was deleted")
        if about and response.status_code == HTTPStatus.NOT_FOUND:
            raise IssueUnavailable(f"{about}: no such issue, or it is private")
        kind = Unanswered if response.is_server_error else GitHubError
        raise kind(f"GitHub answered {response.status_code}: {_message(response)}")

    def _next(self, response: httpx.Response) -> str | None:
        link = response.links.get("next", {}).get("url")
        if link is None:
            return None
        url, base = response.url.join(link), self._http.base_url
        if (url.scheme, url.netloc) != (base.scheme, base.netloc):
            raise GitHubError(f"the next page is on {url.host}, which must not be sent the token")
        return str(url)


def _path(ref: IssueRef) -> str:
    return f"/repos/{ref.repository}/issues/{ref.number}"


def _parsed(response: httpx.Response, shape: type[T]) -> T:
    try:
        return TypeAdapter(shape).validate_json(response.content)
    except ValidationError as error:
        raise GitHubError(f"{response.url} did not answer as GitHub's API does") from error


def _message(response: httpx.Response) -> str:
    try:
        content: Any = response.json()
        return str(content["message"])
    except (ValueError, KeyError, TypeError):
        return response.reason_phrase


def _limited_until(response: httpx.Response) -> datetime | None:
    """GitHub's order: `retry-after`, then the reset time if nothing remains, then one minute."""
    if response.status_code not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        return None
    headers, now = response.headers, datetime.now(UTC)
    if headers.get("retry-after", "").isdecimal():
        return now + timedelta(seconds=int(headers["retry-after"]))
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return datetime.fromtimestamp(int(headers["x-ratelimit-reset"]), UTC)
    # A 403 is also how GitHub denies permission, and waiting does not cure that.
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in _message(response).lower():
        return now + timedelta(minutes=1)
    return None
