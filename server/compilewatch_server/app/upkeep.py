"""Starts the background work that is not planning: the catalog, alerts, retention and GitHub sync."""

import time

from compilewatch_server.alerts import comments, digests, sender
from compilewatch_server.app.service import Service
from compilewatch_server.catalog import github_sync
from compilewatch_server.checks.store import delete_expired
from compilewatch_server.operations import retention
from compilewatch_server.results.derivation import retry_failed
from compilewatch_server.store import problems
from compilewatch_server.work.leadership import Leadership
from compilewatch_server.work.leases import forget_the_past

_CATALOG_SECONDS, _LONGEST_CATALOG_SECONDS = 2, 15
_IDLE_SECONDS, _DIGEST_SECONDS, _TIDY_SECONDS = 1, 2, 60
_REASSESS_SECONDS = 3600
STALLED_SWEEP = "sweep"
"""The kind of problem that a sweep leaves when its time ran out before any result."""


def start(service: Service) -> None:
    """Start what every long-running process does beside its main work."""
    with service.database.write() as session:
        problems.clear(session, problems.LOOP)  # One that still fails is listed again within seconds.
        problems.clear(session, STALLED_SWEEP)
    watch_catalog(service)
    send_alerts(service)
    expire_logs(service)
    service.every("expired checks", _REASSESS_SECONDS, lambda: _expire_checks(service))
    service.every("failed assessments", _REASSESS_SECONDS, lambda: retry_failed(service.database))


def tidy_once(service: Service) -> None:
    """Do once, for a sweep, the quick chores that a long-running process repeats."""
    with service.database.write() as session:
        problems.clear(session, problems.LOOP)
        forget_the_past(session)
        delete_expired(session)
    retry_failed(service.database)


def expire_logs_once(service: Service) -> None:
    """Delete old logs, for a sweep, unless they are to be kept for ever."""
    if service.settings.operations.keep_logs_days:
        retention.expire_logs(service.database, service.settings, service.stopping)


def watch_catalog(service: Service) -> None:
    """Load bug files as they change."""

    def step() -> float:
        began = time.thread_time()
        service.catalog.refresh()
        # Looking over a large catalog may take a hundredth of the process's time.
        return min(max(_CATALOG_SECONDS, 100 * (time.thread_time() - began)), _LONGEST_CATALOG_SECONDS)

    service.repeat("catalog", step)


def send_alerts(service: Service) -> None:
    """Write digests and deliver them."""
    database, settings = service.database, service.settings
    comments.enlist(database, settings)
    sending = sender.Sender(database, settings, service.stopping)
    service.every("digests", _DIGEST_SECONDS, lambda: digests.gather(database, settings))
    service.every("alert tidying", _TIDY_SECONDS, lambda: sender.tidy(database, settings))
    service.repeat("deliveries", lambda: sender.BUSY_SECONDS if sending.step() else _IDLE_SECONDS)


def expire_logs(service: Service) -> None:
    """Delete old logs, unless they are to be kept for ever."""
    if (settings := service.settings).operations.keep_logs_days:
        service.repeat("retention", lambda: retention.step(service.database, settings, service.stopping))


def follow_github(service: Service, planner: Leadership | None) -> None:
    """Follow the configured GitHub search, in the planner or else in one of the processes that serve."""
    if search := service.settings.github.search:
        sync = github_sync.GitHubSync(service.database, service.settings, search)
        follower = planner or service.hold(Leadership(service.settings, service.database, "github-follower"))
        service.repeat("github", lambda: sync.step() if follower.is_held else 1)
    else:
        with service.database.write() as session:
            problems.clear(session, github_sync.PROBLEM)


def _expire_checks(service: Service) -> None:
    with service.database.write() as session:
        delete_expired(session)
