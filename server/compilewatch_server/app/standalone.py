"""One bisection, or one check of a patch, with no server: the same loop, on a small database of its own."""

import base64
import contextlib
import hashlib
import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import ID_PATTERN, Bug
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import RunJob
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.patch_effects import Sides
from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_common.targets import BuildSpec
from compilewatch_common.versions import pick_version, read_version, version_key
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.app.loop import local_loop
from compilewatch_server.app.service import Service
from compilewatch_server.bisection.plan import CommitRuns
from compilewatch_server.checks.plan import CheckOrder, Checks
from compilewatch_server.checks.store import add_check, sides_of, stored_outcome
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, CheckItemRow, CheckRow, now
from compilewatch_server.results import requested
from compilewatch_server.store.bugs import store_bugs
from compilewatch_server.store.run_cache import histories
from compilewatch_server.work.discovery import Listed, Unreachable, discover
from compilewatch_server.work.polling import store_listing
from compilewatch_server.work.runs import BuildRuns
from compilewatch_server.work.source import Done, build_spec

log = logging.getLogger(__name__)
_LIFE = timedelta(days=365)
_BUGS_PER_JOB = 3
"""So many bugs are taken at first for each core, so that effects are known early. Later batches are larger,
since cores idle at the end of each."""


class BisectionOutcome(NamedTuple):
    type: ChangeType | None
    signature: str | None
    finding: Finding
    fallback: bool = False
    """The failure went only because the newer build falls back to eager."""


def bisect_alone(
    settings: Settings, run_job: RunJob, bug: Bug, good: str, bad: str, name: str | None
) -> BisectionOutcome:
    """Bisect one script between two versions, running its jobs in this process.

    Its database stays until it has ended, so an interrupted bisection resumes.
    """
    channel, listing, ends = _builds(settings, bug, good, bad, name)
    if not re.fullmatch(ID_PATTERN, bug.id):
        bug = bug.model_copy(update={"id": "script"})
    identity = (bug.script, bug.revision, channel.name, ends, settings.bisection.clone)
    with _own_service(settings, bug, identity) as service:
        with service.database.write() as session:
            store_listing(session, channel, listing)
            asked = requested.request(session, bug.id, ends[0], ends[1], channel.name).id
        log.info("Bisecting %d builds, from %s to %s", len(listing), *sorted(ends, key=version_key))
        with local_loop(service, run_job, [channel], backfills=False) as loop:
            loop.finish()
        with service.database.read() as session:
            row = session.get_one(BisectionRow, asked)
            finding, change = Finding.model_validate(row.finding), row.change
            points = histories(session, bug.id, bug.revision, bug.meta)[channel.name].points
    seen = {point.build: point for point in points}
    if change is None:
        finding.conclusion = finding.conclusion or "untestable"
        finding.note = finding.note or " ".join(
            f"{v} is {seen[v].verdict}: {seen[v].shown.reason}." for v in ends if v in seen
        )
        return BisectionOutcome(None, None, finding)
    if seen[ends[0]].failures and seen[ends[1]].verdict == "pass":
        finding.note += " The version given as good is the one that fails."
    return BisectionOutcome(
        change.type, change.signature, finding, change.type == "fixed" and change.fallback
    )


@contextlib.contextmanager
def _own_service(settings: Settings, bug: Bug, identity: object) -> Iterator[Service]:
    folder = settings.data / "bisections" / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    (folder / "catalog").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "planner.lock", timeout=0).acquire()
    except Timeout as error:
        raise CompilewatchError("this same bisection is running already") from error
    with lock:
        (folder / "catalog" / f"{bug.id}.py").write_text(bug.script, encoding="utf-8")
        for name, content in bug.files.items():
            path = folder / "catalog" / bug.id / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(base64.b64decode(content))
        only_asked = settings.bisection.model_copy(update={"automatic": False})
        own = {"data": folder, "database": None, "catalog": [folder / "catalog"], "bisection": only_asked}
        with contextlib.closing(Service(settings.model_copy(update=own), (BuildRuns, CommitRuns))) as service:
            yield service
        shutil.rmtree(folder)


def _builds(
    settings: Settings, bug: Bug, good: str, bad: str, name: str | None
) -> tuple[ChannelSettings, list[Listed], list[str]]:
    """List the builds between two versions: one channel's, or else with releases for nightlies now gone."""
    read_version(good), read_version(bad)
    configured = settings.channels(has_gpu=True)
    device = "cpu" if "cpu" in bug.meta.devices else bug.meta.home_device
    channels = [c for c in configured if c.name == name or (not name and c.device == device)]
    if not channels:
        known = ", ".join(channel.name for channel in configured)
        raise CompilewatchError(f"there is no channel {name or f'for {device}'}; there are: {known}")
    merged: dict[str, Listed] = {}
    # Releases first: a bisection between two of them should not wait for the nightly index.
    for channel in sorted(channels, key=lambda channel: "nightly" in channel.name):
        own = _known_builds(settings, channel)
        has_both = pick_version(good, own) and pick_version(bad, own)
        merged = own if has_both else own | merged
        if has_both:
            break
    ends = []
    for text in (good, bad):
        if (version := pick_version(text, merged)) is None:
            raise CompilewatchError(f"no channel that answered offers torch {text}")
        ends.append(version)
    low, high = sorted(map(version_key, ends))
    if low == high:
        raise CompilewatchError(f"good and bad are both {low}")
    between = [listed for version, listed in merged.items() if low <= version_key(version) <= high]
    return channel, between, ends


def _known_builds(settings: Settings, channel: ChannelSettings) -> dict[str, Listed]:
    """List what the index offers, and what a server with this data folder saw there before."""
    builds = {}
    if (settings.data / "compilewatch.db").exists():
        with Database(settings.data).read() as session:
            rows = session.scalars(select(BuildRow).filter_by(channel=channel.name))
            builds = {r.version: Listed(build_spec(r, channel), r.published_at) for r in rows if r.wheels}
    try:
        builds |= {listed.spec.version: listed for listed in discover(channel, settings.default_index)}
    except Unreachable as error:
        log.warning("%s is unreachable: %s", channel.name, error)
    return builds


def check_alone(
    settings: Settings,
    run_job: RunJob,
    build: BuildSpec,
    bugs: Sequence[Bug],
    patch: str,
    history: Database | None,
    settled: Callable[[str, Sides], None],
) -> None:
    """Run bugs with a patch and without, in this order, and call `settled` as each one's effect is known.

    A run in `history` may stand for a bug's result without the patch.
    """

    class Watched(Checks):
        at_once: int = _BUGS_PER_JOB * settings.jobs

        @staticmethod
        def baseline(
            session: Session, build: BuildRow, item: CheckItemRow, here: Environment
        ) -> Outcome | None:
            with history.read() if history else contextlib.nullcontext(session) as earlier:
                return stored_outcome(earlier, build, item, here)

        def store(self, session: Session, done: Sequence[Done[CheckOrder]]) -> None:
            items = [session.get_one(CheckItemRow, each.order[:2]) for each in done]
            were_open = {item for item in items if item.needs}
            super().store(session, done)
            for item in (each for each in were_open if not each.needs):
                settled(item.bug, sides_of(item))
                self.at_once += 1

    channel = ChannelSettings(name=build.channel, device=build.device, index="none")
    with tempfile.TemporaryDirectory() as folder:
        own: dict[str, object] = {"data": Path(folder), "database": None, "catalog": []}
        with contextlib.closing(Service(settings.model_copy(update=own), [Watched])) as service:
            with service.database.write() as session:
                store_listing(session, channel, [Listed(build, None)])
                store_bugs(session, bugs, is_tracked=False)
                session.execute(update(BugRow).values(assessed_version=1))  # They need no assessment.
                check = CheckRow(
                    id="own", token="", files={}, patch=patch, notes=[], expires_at=now() + _LIFE
                )
                check.build = session.scalars(select(BuildRow)).one()
                add_check(session, check, bugs)
            with local_loop(service, run_job, [channel]) as loop:
                loop.work()
