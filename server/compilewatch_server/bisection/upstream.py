"""Learns about PyTorch's commits from the clone, or else from GitHub, and remembers the answers."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from compilewatch_common.settings import Settings
from compilewatch_common.targets import CommitOverlay
from compilewatch_server.bisection import spans
from compilewatch_server.bisection.clone import Clone
from compilewatch_server.bisection.paths import Leads, touches
from compilewatch_server.bisection.spans import REPOSITORY, Logged, Span, Unavailable
from compilewatch_server.db.models import now
from compilewatch_server.github.client import GitHub
from compilewatch_server.github.errors import GitHubError, RateLimited, Unanswered, Unknown

log = logging.getLogger(__name__)

_NO_CLONE = "With a clone of PyTorch in `bisection.clone`, the search would go on to the commit."
_TRIES = 3
_PAUSE_SECONDS = 0.5
_LONGEST_WAIT = timedelta(seconds=65)
"""Other searches wait with us, so only a secondary rate limit is waited out."""
_LONGEST_PAUSE_SECONDS = 300
_LEADS_ASKED = 6
"""Each costs a request, of sixty an hour without a token."""

T = TypeVar("T")


class Upstream:
    """The source of commits and overlays. Its methods raise `Unavailable`."""

    def __init__(self, settings: Settings, stopping: threading.Event) -> None:
        self._settings, self._stopping = settings, stopping
        self._failures: dict[object, tuple[str, datetime]] = {}
        """A build can break fifty bugs, and each must not wait for the same failure."""
        self._cloned_span = lru_cache(32)(lambda old, new: self._clone().span(old, new))
        self._listed_span = lru_cache(32)(self._list)
        self._touching = lru_cache(512)(self._ask_touching)
        self._cloned_overlay = lru_cache(4)(self._make_overlay)
        self.main_commit = lru_cache(512)(self._main_commit)

    def span(self, old: str, new: str) -> Span:
        try:
            return self._from_clone((old, new), lambda: self._cloned_span(old, new))
        except Unavailable as problem:
            span = self._instead(problem, lambda: self._listed_span(old, new))
            return span if span.obstacle else replace(span, obstacle=str(problem), retry_at=problem.retry_at)

    def overlay(self, old: str, new: str, sha: str) -> CommitOverlay:
        """Make one commit's overlay. After a failure, `span` gives that as the obstacle."""
        return self._from_clone((old, new), lambda: self._cloned_overlay(old, new, sha))

    def suspicion(self, span: Span, leads: Leads) -> Counter[str]:
        """Give each commit the weight of its best lead. Without GitHub some stay at 0; it never raises."""
        weights: Counter[str] = Counter()
        for lead, weight in list(leads.items())[: _LEADS_ASKED if span.since else None]:
            shas = {c.sha for c in span.commits if touches((edit.path for edit in c.edits), lead)}
            try:
                shas |= self._touching(span.new, span.since, lead) if span.since else set()
            except Unavailable:
                break
            weights |= Counter(dict.fromkeys(shas, weight))
        return weights

    def forget_failures(self) -> None:
        """Let the next question reach the clone or GitHub, even if they have just failed."""
        self._failures = {}

    def _main_commit(self, sha: str) -> str:
        try:
            message = self._from_clone(sha, lambda: self._clone().message(sha))
        except Unavailable as problem:
            message = self._instead(
                problem, lambda: self._ask(lambda api: api.commit(REPOSITORY, sha).message)
            )
        return spans.built_from(sha, message)

    def _make_overlay(self, old: str, new: str, sha: str) -> CommitOverlay:
        return self._clone().overlay(self._cloned_span(old, new), sha)

    def _list(self, old: str, new: str) -> Span:
        count, found = self._ask(lambda api: api.compare(REPOSITORY, old, new, spans.MAX_COMMITS))
        if count > spans.MAX_COMMITS:
            return spans.too_long(old, new, count)
        commits = [Logged(commit.sha, spans.title_of(commit.message)) for commit in found]
        first = min((commit.date for commit in found), default=None)
        since = f"{first - timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}" if first else None
        return Span(old, new, count, commits, since=since)

    def _ask_touching(self, head: str, since: str, path: str) -> set[str]:
        found = self._ask(lambda api: api.commits_touching(REPOSITORY, head, path, since, spans.MAX_COMMITS))
        return {commit.sha for commit in found}

    @cached_property
    def _github(self) -> GitHub:
        return GitHub.configured(self._settings.github)

    def _clone(self) -> Clone:
        assert self._settings.bisection.clone
        return Clone(self._settings.bisection.clone)

    def _from_clone(self, subject: object, read: Callable[[], T]) -> T:
        if self._settings.bisection.clone is None:
            raise Unavailable(_NO_CLONE)
        self._recall(subject)
        try:
            return read()
        except Unavailable as problem:
            raise self._remember(subject, str(problem)) from problem

    def _instead(self, problem: Unavailable, ask: Callable[[], T]) -> T:
        try:
            return ask()
        except Unavailable as second:
            retry_at = min(filter(None, (second.retry_at, problem.retry_at)), default=None)
            raise Unavailable(f"{second} {problem}", retry_at) from second

    def _ask(self, question: Callable[[GitHub], T]) -> T:
        self._recall(GitHub)
        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_attempt(_TRIES),
            wait=_pause,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(question, self._github)
        except GitHubError as error:
            log.warning("No commits from GitHub: %s", error)
            if isinstance(error, RateLimited):
                raise self._remember(GitHub, f"{error}.", error.until) from error
            if isinstance(error, Unanswered):
                raise self._remember(GitHub, "GitHub could not be reached.") from error
            if isinstance(error, Unknown):
                raise Unavailable("GitHub does not know these commits.") from error
            raise self._remember(
                GitHub, "GitHub refused to list the commits; check `github.token`."
            ) from error

    def _sleep(self, seconds: float) -> None:
        self._stopping.wait(seconds)

    def _remember(self, subject: object, note: str, until: datetime | None = None) -> Unavailable:
        moment = now()
        pause = timedelta(seconds=min(self._settings.poll_interval, _LONGEST_PAUSE_SECONDS))
        # A limit that is said to have ended already must not make us ask without a pause.
        failure = note, until if until and until > moment else moment + pause
        self._failures = {key: old for key, old in self._failures.items() if old[1] > moment} | {
            subject: failure
        }
        return Unavailable(*failure)

    def _recall(self, subject: object) -> None:
        if (failure := self._failures.get(subject)) and failure[1] > now():
            raise Unavailable(*failure)


def _may_pass(error: BaseException) -> bool:
    is_brief = isinstance(error, RateLimited) and error.until - now() < _LONGEST_WAIT
    return is_brief or isinstance(error, Unanswered)


def _pause(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return max(0, (error.until - now()).total_seconds()) if isinstance(error, RateLimited) else _PAUSE_SECONDS
