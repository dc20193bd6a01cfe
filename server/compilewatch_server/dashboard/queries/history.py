"""One bug's history, what it says about a version, and the runs in it."""

from datetime import datetime

from packaging.version import Version
from pydantic import Field
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.outcomes import Environment, Timings
from compilewatch_common.settings import Settings
from compilewatch_common.versions import parse_version, resolve_version, version_key
from compilewatch_common.vocabulary import AnyDevice, Device, Kind, Layer, Trouble, Verdict, Way
from compilewatch_server.analysis.history import Basis, History, point_for
from compilewatch_server.analysis.history_items import HistoryItem, history_items, point_facts
from compilewatch_server.dashboard.queries.bugs import at_revision
from compilewatch_server.dashboard.queries.builds import validate_channel
from compilewatch_server.db.models import RunRow
from compilewatch_server.store import logs
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.store.privacy import may_read_bug, viewer_of
from compilewatch_server.store.references import get_bug
from compilewatch_server.store.run_cache import histories
from compilewatch_server.web.paging import Paging
from compilewatch_server.web.schemas import Page, Schema
from compilewatch_server.work.runs import is_pending


class VersionStatus(Schema):
    bug: str
    torch: str
    device: Device
    basis: Basis
    verdict: Verdict | None = None
    kind: Kind | None = None
    signature: str | None = None
    is_reference: bool = False
    fallback: bool = False
    confirmed: bool = False
    pending: bool = Field(False, description="A run on this version is planned, so it is worth asking again.")


class Run(Schema):
    id: str
    bug: str
    revision: str
    channel: str
    build: str
    harness_version: int
    verdict: Verdict
    kind: Kind | None
    signature: str | None
    reason: str
    layer: Layer | None
    graphs: int | None
    graph_breaks: int | None
    fresh: bool
    moved_from: AnyDevice | None = Field(description="The device that the script was rewritten from.")
    imported: bool
    timings: Timings
    environment: Environment
    finished_at: datetime
    log: str
    withheld: bool = Field(
        description="It ran a test of a private suite, and no token was given. Its log and failure are empty."
    )
    way: Way | None = Field(description="For a failure, the way of compiling in which it showed.")
    trouble: Trouble | None = Field(description="For `infra`, a cause that is more than a passing mishap.")
    build_error: str | None = Field(description="What torch raises on this build even for a healthy program.")
    discounted: bool = Field(description="Its build was found blind afterwards, so it counts as `infra`.")


def load_histories(session: Session, bug_id: str, revision: str | None = None) -> dict[str, History]:
    """Assess a bug's history in each channel. This reads all its runs, so a page calls it once."""
    row = get_bug(session, bug_id)
    return histories(session, row.id, revision or row.revision, at_revision(session, row, revision)[0])


def load_history(
    session: Session, bug_id: str, channel: str | None = None, revision: str | None = None
) -> list[HistoryItem]:
    """List a bug's results, oldest first, with no more details than the viewer may read."""
    items = history_items(load_histories(session, bug_id, revision), channel)
    if not may_read_bug(session, get_bug(session, bug_id).id):
        items = [item.without_details() for item in items]
    return sorted(items, key=_place)


def history_list(
    session: Session, bug_id: str, paging: Paging, channel: str | None = None, revision: str | None = None
) -> Page[HistoryItem]:
    validate_channel(session, channel)
    return paging.page(load_history(session, bug_id, channel, revision), _place)


def _place(item: HistoryItem) -> tuple[Version, str]:
    return version_key(item.build), item.channel


def version_status(
    session: Session, bug_id: str, torch: str, device: Device | None, settings: Settings | None = None
) -> VersionStatus:
    row = get_bug(session, bug_id)
    bug_id, device = row.id, device or row.bug.meta.home_device
    channels = {name: each for name, each in known_builds(session).items() if each.device == device}
    version = resolve_version(torch, (version for each in channels.values() for version in each.order))
    series = [found for name, found in load_histories(session, bug_id).items() if name in channels]
    basis, point = point_for(parse_version(version), series)
    finding = point_facts(point) if point else {}
    if not viewer_of(session).may_read(row.suite):
        finding["signature"] = None
    watched, builds = [], 0
    if settings:
        watched = [each for each in settings.channels(has_gpu=True) if each.device == device]
        builds = next((each.backfill for each in settings.suite if each.name == row.suite), 0)
    pending = is_pending(session, watched, row, version, builds)
    return VersionStatus(bug=bug_id, torch=version, device=device, basis=basis, pending=pending, **finding)


def load_run(session: Session, run_id: str) -> Run:
    row = session.get(RunRow, run_id)
    if row is None:
        raise NotFound(f"there is no run {run_id}")
    linked = {
        "bug": row.bug_id,
        "channel": row.build.channel,
        "build": row.build.version,
        "environment": row.environment.facts,
        "discounted": bool(row.build.blind_until and row.finished_at < row.build.blind_until),
        "log": logs.read(session, row.log_id),
        "withheld": not may_read_bug(session, row.bug_id),
    }
    if linked["withheld"]:
        linked |= {"log": "", "reason": "", "signature": None, "timings": {}}
        linked["environment"] = row.environment.facts | {"models": {}}
    return Run(**linked, **{name: getattr(row, name) for name in Run.model_fields.keys() - linked})
