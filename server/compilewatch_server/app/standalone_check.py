"""One check of a patch with no server: the same planner and loop, on a database of its own."""

import contextlib
import tempfile
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_common.jobs import RunJob
from compilewatch_common.outcomes import Outcome
from compilewatch_common.patch_effects import Sides
from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_common.targets import BuildSpec
from compilewatch_server.app.loop import local_loop
from compilewatch_server.app.service import Service
from compilewatch_server.checks.plan import CheckOrder, Checks
from compilewatch_server.checks.store import Baseline, add_check, sides_of
from compilewatch_server.db.models import BugRow, BuildRow, CheckItemRow, CheckRow, now
from compilewatch_server.store.bugs import store_bugs
from compilewatch_server.work.discovery import Listed
from compilewatch_server.work.polling import store_listing
from compilewatch_server.work.source import Done

_BUGS_PER_JOB = 3
"""Only so many bugs are taken at a time for each core, so that the first effects are known early."""


def check_alone(
    settings: Settings,
    run_job: RunJob,
    build: BuildSpec,
    bugs: Sequence[Bug],
    patch: str,
    stored: Baseline,
    settled: Callable[[str, Sides], None],
) -> None:
    """Run bugs with a patch and without, in this order, and call `settled` as each one's effect is known."""

    class Watched(Checks):
        at_once = _BUGS_PER_JOB * settings.jobs

        def baseline(self, session: Session, *place: Any) -> Outcome | None:
            return stored(session, *place)

        def store(self, session: Session, done: Sequence[Done[CheckOrder]]) -> None:
            items = [session.get_one(CheckItemRow, each.order[:2]) for each in done]
            were_open = {item for item in items if item.needs}
            super().store(session, done)
            for item in (each for each in were_open if not each.needs):
                settled(item.bug, sides_of(item))

    channel = ChannelSettings(name=build.channel, device=build.device, index="none")
    with tempfile.TemporaryDirectory() as folder:
        own = {"data": Path(folder), "database": None, "catalog": [Path(folder, "catalog")]}
        with contextlib.closing(Service(settings.model_copy(update=own), [Watched])) as service:
            with service.database.write() as session:
                store_listing(session, channel, [Listed(build, None)])
                store_bugs(session, bugs, is_tracked=False)
                session.execute(update(BugRow).values(assessed=BugRow.input_version))  # They get no history.
                place = {
                    "build_id": session.scalar(select(BuildRow.id)),
                    "expires_at": now() + timedelta(days=365),
                }
                add_check(
                    session, CheckRow(id="own", token="", files={}, patch=patch, notes=[], **place), bugs
                )
            with local_loop(service, run_job, [channel]) as loop:
                loop.work()
