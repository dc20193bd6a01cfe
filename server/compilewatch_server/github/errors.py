"""The ways in which a request to GitHub fails, and which of them an answer is."""

from datetime import UTC, datetime, timedelta
from http import HTTPStatus

import requests

from compilewatch_common.errors import CompilewatchError


class GitHubError(CompilewatchError):
    """GitHub could not be reached, or refused."""


class IssueUnavailable(GitHubError):
    """The issue was deleted, never existed, or is hidden from this token."""


class Unknown(GitHubError):
    """GitHub does not have what was asked for. Asking again will not help."""


class Unanswered(GitHubError):
    """GitHub could not be reached, or failed. Asking again may help."""


class RateLimited(GitHubError):
    def __init__(self, until: datetime) -> None:
        super().__init__(f"GitHub's rate limit is used up until {until:%Y-%m-%d %H:%M:%S} UTC")
        self.until = until


def message_of(response: requests.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return response.reason


def limited_until(response: requests.Response) -> datetime | None:
    """Read when a rate limit ends, if one was hit: `retry-after`, else the reset time, else a minute."""
    if response.status_code not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        return None
    headers, now = response.headers, datetime.now(UTC)
    if headers.get("retry-after", "").isdecimal():
        return now + timedelta(seconds=int(headers["retry-after"]))
    if reset := quota_reset(response, 0):
        return reset
    # A 403 is also how GitHub denies permission, and waiting does not cure that.
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in message_of(response).lower():
        return now + timedelta(minutes=1)
    return None


def quota_reset(response: requests.Response, reserve: int) -> datetime | None:
    """Read when the quota is renewed, if no more than `reserve` requests are left of it."""
    left, reset = (response.headers.get(f"x-ratelimit-{name}", "") for name in ("remaining", "reset"))
    is_spent = left.isdecimal() and reset.isdecimal() and int(left) <= reserve
    return datetime.fromtimestamp(int(reset), UTC) if is_spent else None
