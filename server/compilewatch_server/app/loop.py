"""The loop: polls the channels, and has jobs planned and handed out until nothing is left to do."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import timedelta
from functools import partial

from sqlalchemy.exc import OperationalError

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import RunJob
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.versions import pick_version
from compilewatch_common.vocabulary import Device
from compilewatch_server.app.service import Service
from compilewatch_server.db.models import now
from compilewatch_server.store import problems
from compilewatch_server.store.privacy import OPERATOR, read_as
from compilewatch_server.work.background import Background
from compilewatch_server.work.carrier import Carrier
from compilewatch_server.work.discovery import Listed
from compilewatch_server.work.dispatcher import Dispatcher
from compilewatch_server.work.leases import forget_the_past
from compilewatch_server.work.local_carrier import LocalCarrier
from compilewatch_server.work.polling import Poller
from compilewatch_server.work.retries import GATHERING, WORTH_WAITING
from compilewatch_server.work.source import Plan, Scope
from compilewatch_server.work.turns import Turns

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
"""Workers and users may report to another server process, which cannot wake this one."""
_PLAN_SECONDS = 5
_ASSESSING_SECONDS = 1
_AWAY_SECONDS = 2
_TIDYING_SECONDS = 3600
_LEAVE_WORK_UNDONE = ("assessment", "sandbox", "suite", "suite_tests")
"""The kinds of standing problem with which a sweep is incomplete."""
_POLL_SECONDS, _POLL_SECONDS_IF_LIMITED = 5, 45
"""How long a sweep waits for every index before it starts without. A wrong first job costs more if time is
limited, and then the wait outlasts an index and its fallback that both time out."""


class Loop:
    def __init__(
        self,
        service: Service,
        carrier: Carrier,
        channels: Sequence[ChannelSettings],
        versions: Sequence[str] = (),
        backfills: bool = True,
        device: Device | None = None,
        follows_gpus: bool = False,
    ) -> None:
        """Prepare to plan. With `follows_gpus`, the default CUDA channels are added once a GPU reports."""
        self._service, self._carrier, self._follows_gpus = service, carrier, follows_gpus
        scope = Scope(channels, now(), versions, backfills, device)
        self._dispatcher = Dispatcher(service.ledger, service.settings, carrier, scope, service.assess)
        self._poller = Poller(service.database, service.settings, service.wake, carrier.is_remote)
        self._assessing = Background(service.assess, service.wake)

    @property
    def _scope(self) -> Scope:
        return self._dispatcher.scope

    @property
    def unpolled(self) -> list[str]:
        """The channels whose index has neither answered nor failed yet."""
        return [name for name in self._scope.names if name not in self._poller.polled]

    def work(self) -> Plan:
        """Have jobs run until none is due."""
        service, last, next_plan = self._service, None, 0.0
        while not service.stopping.is_set():
            if not self._carrier.may_plan:
                service.stopping.wait(_LOOK_SECONDS)
                continue
            is_woken = service.wake.is_set()
            service.wake.clear()
            try:
                with service.database.read() as session:
                    fleet = self._dispatcher.look(session)
                # A source that was still at work during the last plan wakes us when it has finished.
                has_news = (
                    not last or last.has_sent or last.fleet != fleet or (is_woken and not last.plan.is_whole)
                )
                if time.monotonic() < next_plan and (fleet.is_busy or not has_news):
                    if not fleet.is_assessed:
                        self._assessing.ask(0)
                    service.wake.wait(_LOOK_SECONDS)
                    continue
                # An idle worker's next job may well be to confirm its last results, so they are worth a wait.
                if self._assessing.ask(_ASSESSING_SECONDS):
                    for source in service.ledger.sources.values():
                        source.catch_up(self._scope)
                began = time.monotonic()
                fleet, wanted, has_sent = last = self._dispatcher.round(self._unpolled_devices())
            except OperationalError as error:
                if not self._carrier.is_remote:
                    raise
                self._carrier.note_outage()
                self._dispatcher.complain(
                    {f"Planning waits for the database: {str(error.orig).splitlines()[0]}"}
                )
                service.stopping.wait(_AWAY_SECONDS)
                continue
            is_done = wanted.is_whole and fleet.is_assessed and not (wanted.batches or fleet.jobs)
            if not has_sent:
                is_looking = self._scope.backfills and self.unpolled
                self._carrier.rest("Looking for builds" if is_looking else "" if is_done else "Planning")
            if is_done:
                return wanted
            next_plan = time.monotonic() + _PLAN_SECONDS
            if self._carrier.is_remote:
                # Planning a large catalog without a pause would starve the requests that store results.
                service.stopping.wait(min(time.monotonic() - began, _LOOK_SECONDS))
        return Plan()

    def run_once(self, seconds: float = math.inf) -> Plan:
        """Poll each channel and do all the work, in an order that suits being cut short after `seconds`."""
        self._poller.forget_others(self._scope)
        patience: float = _POLL_SECONDS
        if seconds < math.inf:
            patience = min(seconds / 3, _POLL_SECONDS_IF_LIMITED)
            with self._service.database.read() as session:
                self._dispatcher.turns = Turns(session, self._scope, seconds)
        self._service.repeat("leases", self._carrier.tend_leases)
        self._poll_sources()
        pool, polls = ThreadPoolExecutor(len(self._scope.channels) + 1), list[Future[list[Listed]]]()

        def poll(channel: ChannelSettings) -> None:
            polls.append(pool.submit(self._poller.poll, channel))

        for channel in self._scope.channels:
            poll(channel)
        if self._scope.versions:
            self._require_versions([listed for each in polls for listed in each.result()])
        late = wait(polls, timeout=patience).not_done
        for each in late if self._dispatcher.turns else ():
            each.add_done_callback(self._make_way)
        if self._follows_gpus:
            self._service.repeat("channels", partial(self._follow_gpus, poll))
        while not self._service.stopping.is_set():
            ended = [each.result() for each in polls if each.done()]
            if len(ended) < len(polls):
                self.work()
                self._service.wake.wait(_PLAN_SECONDS)
                continue
            outstanding = self.finish()
            if len(ended) == len(polls):  # Otherwise a GPU has reported meanwhile.
                return outstanding
        return Plan()

    def end(self) -> None:
        """Take back every job and tell the workers. Nothing is handed out from now on."""
        self._service.ledger.shut()
        self._carrier.dismiss()

    def take_stock(self) -> Plan:
        """Assess what has come in, and store as the queue what is left after `end`."""
        self._service.assess()
        for source in self._service.ledger.sources.values():
            source.catch_up(self._scope)
        return self._dispatcher.publish_what_is_left()

    def report(self, still_infra: int) -> bool:
        """Log what is wrong, and return False if anything could not be reached, run or assessed."""
        if still_infra:
            log.warning("%d runs are still `infra`", still_infra)
        with self._service.database.read() as session:
            standing = problems.standing(read_as(session, OPERATOR))
        for problem in standing:
            if problem.kind in ("blind", "broken", "unsupported", "commit_search", *_LEAVE_WORK_UNDONE):
                log.warning("%s", problem.text)
        is_assessed = all(problem.kind not in _LEAVE_WORK_UNDONE for problem in standing)
        return is_assessed and not (self._poller.problems or still_infra)

    def finish(self) -> Plan:
        """Work until nothing is left but `infra` that has used up its quick retries."""
        while True:
            outstanding = self.work()
            pause = _until_due(outstanding)
            if pause > WORTH_WAITING or self._service.stopping.wait(pause.total_seconds()):
                return outstanding

    def start(self) -> None:
        """Poll and work in the background until the service stops. Each channel has its own thread."""
        service = self._service
        self._poller.forget_others(self._scope)
        for channel in self._scope.channels:
            self._keep_polling(channel)
        self._repeat("sources", self._poll_sources)
        self._repeat("ledger tidying", self._tidy)
        service.repeat("leases", self._carrier.tend_leases)
        service.repeat("planner", self._work_step)
        if self._follows_gpus:
            service.repeat("channels", partial(self._follow_gpus, self._keep_polling))

    def _keep_polling(self, channel: ChannelSettings) -> None:
        self._repeat(channel.name, partial(self._poller.step, channel))

    def _make_way(self, poll: Future[list[Listed]]) -> None:
        """Have everything planned again if an index answers late: it may list the most urgent build."""
        if not poll.exception() and poll.result():
            self._dispatcher.take_back_all()

    def _unpolled_devices(self) -> set[Device]:
        """Find the devices with a channel that is still to be polled, or would be if a GPU reported."""
        channels = self._service.settings.channels(True) if self._follows_gpus else self._scope.channels
        return {channel.device for channel in channels if channel.name not in self._poller.polled}

    def _repeat(self, name: str, step: Callable[[], float]) -> None:
        """Repeat a step in the background, whenever this process is the planner."""
        self._service.repeat(name, lambda: step() if self._carrier.may_plan else _LOOK_SECONDS)

    def _poll_sources(self) -> float:
        for source in self._service.ledger.sources.values():
            source.poll()
        self._service.wake.set()
        return self._service.settings.poll_interval

    def _tidy(self) -> float:
        with self._service.database.write() as session:
            forget_the_past(session)
        return _TIDYING_SECONDS

    def _work_step(self) -> float:
        self._service.wake.wait(min(_until_due(self.work()).total_seconds(), _PLAN_SECONDS))
        return 0

    def _follow_gpus(self, poll: Callable[[ChannelSettings], None]) -> float:
        """Add the default CUDA channels once a worker with a GPU has reported."""
        with self._service.database.read() as session:
            channels = self._service.settings.channels("cuda" in self._dispatcher.look(session).room)
        if new := [channel for channel in channels if channel not in self._scope.channels]:
            self._dispatcher.scope = replace(self._scope, channels=channels)
            for channel in new:
                poll(channel)
        return _PLAN_SECONDS

    def _require_versions(self, listing: list[Listed]) -> None:
        offered = [listed.spec.version for listed in listing]
        for text in self._scope.versions:
            if pick_version(text, offered) is None:
                raise CompilewatchError(f"no channel that answered offers torch {text}")


@contextlib.contextmanager
def local_loop(
    service: Service,
    run_job: RunJob,
    channels: Sequence[ChannelSettings],
    versions: Sequence[str] = (),
    backfills: bool = True,
    device: Device | None = None,
) -> Iterator[Loop]:
    """Make the loop of one machine, which runs its jobs in this process."""
    devices = (channel.device for channel in channels)
    carrier = LocalCarrier(service.ledger, service.settings, run_job, devices, service.stopping)
    with contextlib.closing(carrier):
        yield Loop(service, carrier, channels, versions, backfills, device)


def _until_due(outstanding: Plan) -> timedelta:
    """Choose the pause before the next retries. Those that fall due close together share one plan and job."""
    if not outstanding.retries:
        return timedelta.max
    first = min(outstanding.retries)
    return max(due for due in outstanding.retries if due - first <= GATHERING) - now()
