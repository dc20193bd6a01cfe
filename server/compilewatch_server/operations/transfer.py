"""History as JSON Lines: a header, then bug revisions, builds, environments and runs.

Wheel addresses are left out: they may be private, and a stranger's file must not say what to install.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from compilewatch_common.bugs import ID_PATTERN, parse_bug
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.jobs import Environment, Result
from compilewatch_common.settings import CHANNEL_PATTERN
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.versions import parse_version
from compilewatch_server.catalog.sync import store_bug
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    EnvironmentRow,
    LogRow,
    RevisionRow,
    RunRow,
)
from compilewatch_server.store import ingest, logs

FORMAT = "compilewatch-history"
VERSION = 1
MAX_LINE_CHARACTERS = 8_000_000
_RUNS_AT_ONCE = 100
_NOT_EXPORTED = ("overlay", "is_echo")

_PublicVersion = Annotated[str, AfterValidator(lambda text: str(parse_version(text)))]


class _Revision(BaseModel):
    type: Literal["revision"] = "revision"
    bug: str = Field(pattern=f"^{ID_PATTERN}$")
    revision: str
    script: str
    created_at: AwareDatetime


class _Build(BaseModel):
    type: Literal["build"] = "build"
    channel: str = Field(pattern=CHANNEL_PATTERN)
    device: Device
    version: _PublicVersion
    published_at: AwareDatetime | None


class _Environment(BaseModel):
    type: Literal["environment"] = "environment"
    id: str
    facts: Environment


class _Run(Result):
    type: Literal["run"] = "run"
    id: str = Field(pattern=r"^[0-9a-f]{32}$")
    build: _PublicVersion
    harness_version: int = Field(ge=0, lt=2**31)
    finished_at: AwareDatetime
    environment_id: str
    overlay: None = None


_Record = _Revision | _Build | _Environment | _Run
_RECORD: TypeAdapter[_Record] = TypeAdapter(Annotated[_Record, Field(discriminator="type")])


@dataclass
class Imported:
    added: int = 0
    known: int = 0
    note: str = ""


def export_lines(session: Session, note: str) -> Iterator[str]:
    yield json.dumps({"format": FORMAT, "version": VERSION, "note": note})
    # A bug's present revision goes last, which is how an importer that lacks the bug knows it.
    revisions = select(RevisionRow).join(BugRow).order_by(BugRow.id, RevisionRow.revision == BugRow.revision)
    for row in session.scalars(revisions.order_by(RevisionRow.revision)):
        fields = {"revision": row.revision, "script": row.script, "created_at": row.created_at}
        yield _Revision(bug=row.bug_id, **fields).model_dump_json()
    # Builds that were never run go too, or those around them would pass for adjacent.
    builds = select(BuildRow, ChannelRow.device).join(ChannelRow)
    for build, device in session.execute(builds.order_by(BuildRow.channel, BuildRow.version)):
        yield _Build(
            channel=build.channel, device=device, version=build.version, published_at=build.published_at
        ).model_dump_json()
    for environment in session.scalars(select(EnvironmentRow).order_by(EnvironmentRow.id)):
        yield _Environment(id=environment.id, facts=environment.facts).model_dump_json()
    runs = (
        select(RunRow, LogRow.content)
        .outerjoin(LogRow, LogRow.id == RunRow.log_id)
        .options(joinedload(RunRow.build))
    )
    copied = _Run.model_fields.keys() & RunRow.__table__.c.keys()
    for run, log in session.execute(
        runs.order_by(RunRow.finished_at, RunRow.id).execution_options(yield_per=500)
    ):
        place = {"bug": run.bug_id, "channel": run.build.channel, "build": run.build.version}
        record = _Run(**place, log=logs.unpacked(log), **{name: getattr(run, name) for name in copied})
        yield record.model_dump_json(exclude={"environment", *_NOT_EXPORTED})


def import_lines(session: Session, lines: Iterable[str], source: object) -> Imported:
    """Import an export. At the first bad line it raises `BadFile`, and the caller must roll back."""
    importer = _Importer(session)
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    importer.counts.note = _read_header(next(numbered, (1, ""))[1], source)
    for number, line in numbered:
        try:
            if len(line) > MAX_LINE_CHARACTERS:
                raise CompilewatchError(f"the line is longer than {MAX_LINE_CHARACTERS:,} characters")
            importer.add(_RECORD.validate_json(line))
        except ValidationError as error:
            problem = error.errors()[0]
            cause = ": ".join([*map(str, problem["loc"][1:]), problem["msg"]])
            raise BadFile(source, number, cause) from error
        except CompilewatchError as error:
            raise BadFile(source, number, str(error)) from error
    importer.flush()
    return importer.counts


def _read_header(line: str, source: object) -> str:
    header: Any = None
    with contextlib.suppress(ValueError, RecursionError):
        header = json.loads(line)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise BadFile(source, 1, "this is not an export of compilewatch history")
    if header.get("version") != VERSION:
        raise BadFile(
            source, 1, f"format version {header.get('version')!r:.20} is unknown; upgrade compilewatch"
        )
    return str(header.get("note", ""))


class _Importer:
    def __init__(self, session: Session) -> None:
        self.counts = Imported()
        self._runs: list[Result] = []
        self._session = session
        self._new_bugs: set[str] = set()
        self._revisions: set[tuple[str, str]] = set()
        self._builds: set[tuple[str, str]] = set()
        self._environments: dict[str, Environment] = {}

    def add(self, record: _Record) -> None:
        match record:
            case _Revision():
                self._add_revision(record)
            case _Build():
                self._add_build(record)
            case _Environment():
                self._environments[record.id] = record.facts
            case _Run():
                self._add_run(record)

    def _add_revision(self, record: _Revision) -> None:
        session = self._session
        bug = parse_bug(record.bug, record.script, f"the script of {record.bug}")
        if bug.revision != record.revision:
            raise CompilewatchError(f"the script of {bug.id} does not match its revision")
        if bug.id in self._new_bugs or session.get(BugRow, bug.id) is None:
            store_bug(session, bug, in_catalog=False)  # It can be browsed, but is never run.
            self._new_bugs.add(bug.id)
        elif session.get(RevisionRow, (bug.id, bug.revision)) is None:
            session.add(RevisionRow(bug_id=bug.id, revision=bug.revision, script=bug.script))
        revision = session.get_one(RevisionRow, (bug.id, bug.revision))
        revision.created_at = min(revision.created_at, record.created_at)
        self._revisions.add((bug.id, bug.revision))

    def _add_build(self, record: _Build) -> None:
        session = self._session
        channel = session.get(ChannelRow, record.channel)
        if channel is None:
            session.add(ChannelRow(name=record.channel, device=record.device))
        elif channel.device != record.device:
            raise CompilewatchError(f"the channel {channel.name} is for {channel.device} here")
        place = {"channel": record.channel, "version": record.version}
        if session.scalar(select(BuildRow).filter_by(**place)) is None:
            session.add(BuildRow(**place, published_at=record.published_at))
        self._builds.add((record.channel, record.version))

    def _add_run(self, record: _Run) -> None:
        if (
            (record.bug, record.revision) not in self._revisions
            or (record.channel, record.build) not in self._builds
            or record.environment_id not in self._environments
        ):
            raise CompilewatchError("this run's revision, build or environment is on no earlier line")
        if (record.verdict == "fail") != (record.kind is not None) or record.verdict == "flaky":
            raise CompilewatchError("a run is pass, skip, infra, or fail with a kind")
        fields = {name: getattr(record, name) for name in Result.model_fields}
        result = Result(**fields | {"environment": self._environments[record.environment_id]})
        self._runs.append(result)
        if len(self._runs) == _RUNS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        stored = ingest.store_results(self._session, self._runs, imported=True)
        self.counts.added += stored.added
        self.counts.known += stored.known
        self._runs.clear()
