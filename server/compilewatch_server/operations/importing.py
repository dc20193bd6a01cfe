"""Reads a history in the format of `history_format`."""

import contextlib
import gzip
import json
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.messages import storable
from compilewatch_common.outcomes import Environment
from compilewatch_common.vocabulary import Device
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    ExplanationRow,
    RevisionRow,
    VariationRow,
)
from compilewatch_server.operations import resuming
from compilewatch_server.operations.history_format import (
    FORMAT,
    MAX_LINE_CHARACTERS,
    MISNAMING,
    RECORD,
    VERSION,
    BuildRecord,
    ChangeRecord,
    EndRecord,
    EnvironmentRecord,
    ExplanationRecord,
    GraphRecord,
    NoticeRecord,
    Record,
    RevisionRecord,
    RunRecord,
    SiteRecord,
    StudyRecord,
    SuiteFileRecord,
    TrackerRecord,
    VariationRecord,
    upgraded,
)
from compilewatch_server.store import ingest
from compilewatch_server.store.bugs import mark_for_assessment, store_bugs, store_suite_files
from compilewatch_server.store.explanations import GraphContent, add_explanation, add_graph_contents
from compilewatch_server.store.ingest import NewRun
from compilewatch_server.store.variations import add_variation

_RECORDS_AT_ONCE, _CHARACTERS_AT_ONCE = 2500, 20_000_000
_YIELD_SECONDS = 0.1
"""Between transactions, so that other processes' writers get their turn."""


@dataclass
class Imported:
    added: int = 0
    known: int = 0
    note: str = ""
    site: str | None = None
    """The tracker that made the export, if it names one."""
    is_resumed: bool = False
    """It was taken up as this tracker's own history."""


def import_lines(
    database: Database, lines: Iterable[str], source: object, scratch: Path, site: str | None = None
) -> Imported:
    """Import an export in short transactions, once all of it has been read into `scratch` and found sound.

    A bad line raises `BadFile`, and nothing is stored. An import that was interrupted can be repeated. If the
    export is that of `site` and the database is unused, its runs are not marked as imported, and the tracker
    goes on where it was.
    """
    with database.read() as session:
        validator = _Validator(dict(session.execute(select(ChannelRow.name, ChannelRow.device)).all()))
        is_unused = resuming.is_unused(session)
    with tempfile.TemporaryFile(dir=scratch) as spool:
        with gzip.open(spool, "wt", compresslevel=1, encoding="utf-8") as copy:
            note = validator.validate_all(lines, source, copy)
        is_own = site is not None and site == validator.site and is_unused
        importer = _Importer(
            Imported(note=note, site=validator.site, is_resumed=is_own), validator.suite_files
        )
        spool.seek(0)
        with gzip.open(spool, "rt", encoding="utf-8") as copy:
            for number, batch in enumerate(_batches(copy)):
                if number:
                    time.sleep(_YIELD_SECONDS)
                with database.write() as session:
                    importer.store(session, batch)
    # Only now, so that a running server draws no conclusions from half a history.
    with database.write() as session:
        if is_own:
            resuming.restore(session, importer.tracker_records)
        mark_for_assessment(session, {bug for bug, _ in validator.revisions})
    return importer.counts


def _batches(lines: Iterable[str]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for line in lines:
        batch.append(RECORD.validate_json(line))
        size += len(line)
        if len(batch) == _RECORDS_AT_ONCE or size > _CHARACTERS_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


def _read_header(line: str, source: object) -> dict[str, Any]:
    header: Any = None
    with contextlib.suppress(ValueError, RecursionError):
        header = json.loads(line)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise BadFile(source, 1, "this is not an export of compilewatch history")
    if header.get("version") not in range(1, VERSION + 1):
        raise BadFile(
            source, 1, f"format version {header.get('version')!r:.20} is unknown; upgrade compilewatch"
        )
    return header


class _Validator:
    """Finds whatever would stop an import half-way."""

    def __init__(self, devices: dict[str, Device]) -> None:
        self.revisions: set[tuple[str, str]] = set()
        self.suite_files: dict[str, str] = {}
        self.site: str | None = None
        self._devices = devices
        self._changes: set[int] = set()
        self._builds: set[tuple[str, str]] = set()
        self._environments: set[str] = set()
        self._count, self._has_ended = 0, False

    def validate_all(self, lines: Iterable[str], source: object, copy: TextIO) -> str:
        """Check each line and write it to `copy`. Return the header's note."""
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        header = _read_header(next(numbered, (1, ""))[1], source)
        for number, line in numbered:
            try:
                if len(line) > MAX_LINE_CHARACTERS:
                    raise CompilewatchError(f"the line is longer than {MAX_LINE_CHARACTERS:,} characters")
                self._validate(RECORD.validate_json(line))
            except ValidationError as error:
                problem = error.errors()[0]
                cause = ": ".join([*map(str, problem["loc"][1:]), problem["msg"]])
                raise BadFile(source, number, cause) from error
            except CompilewatchError as error:
                raise BadFile(source, number, str(error)) from error
            copy.write(f"{upgraded(line) if header['version'] in MISNAMING else line.strip()}\n")
        if header["version"] != 1 and not self._has_ended:
            raise BadFile(source, None, "the export is cut short: its end marker is missing")
        return str(header.get("note") or "")

    def _validate(self, record: Record) -> None:
        if self._has_ended:
            raise CompilewatchError("this line follows the end marker")
        match record:
            case SuiteFileRecord():
                self.suite_files[record.id] = storable(record.code)
            case RevisionRecord():
                if record.parsed(self.suite_files).revision != record.revision:
                    raise CompilewatchError(f"the script of {record.bug} does not match its revision")
                self.revisions.add((record.bug, record.revision))
            case BuildRecord():
                if (device := self._devices.setdefault(record.channel, record.device)) != record.device:
                    raise CompilewatchError(f"the channel {record.channel} is for {device} here")
                self._builds.add((record.channel, record.version))
            case EnvironmentRecord():
                self._environments.add(record.id)
            case RunRecord():
                self._validate_run(record)
            case GraphRecord() | ExplanationRecord() | VariationRecord():
                lacks_build = record.type != "graph" and (record.channel, record.build) not in self._builds
                if lacks_build or (record.bug, record.revision) not in self.revisions:
                    raise CompilewatchError(f"this {record.type}'s revision or build is on no earlier line")
            case SiteRecord():
                self.site = record.url
            case ChangeRecord():
                ends = {(record.channel, record.before), (record.channel, record.after)}
                if not ends <= self._builds or (record.bug_id, record.revision) not in self.revisions:
                    raise CompilewatchError("this change's revision or builds are on no earlier line")
                if record.id in self._changes:
                    raise CompilewatchError(f"an earlier change has the id {record.id} too")
                self._changes.add(record.id)
            case NoticeRecord() if record.change_id not in self._changes:
                raise CompilewatchError("this notice's change is on no earlier line")
            case EndRecord():
                if record.records != self._count:
                    raise CompilewatchError(
                        f"the export had {record.records:,} records, but this file has {self._count:,}"
                    )
                self._has_ended = True
        self._count += 1

    def _validate_run(self, record: RunRecord) -> None:
        if (
            (record.bug, record.revision) not in self.revisions
            or (record.channel, record.build) not in self._builds
            or record.environment_id not in self._environments
        ):
            raise CompilewatchError("this run's revision, build or environment is on no earlier line")
        if (record.verdict == "fail") != (record.kind is not None) or record.verdict == "flaky":
            raise CompilewatchError("a run is pass, skip, infra, or fail with a kind")


class _Importer:
    def __init__(self, counts: Imported, suite_files: Mapping[str, str]) -> None:
        self._suite_files = suite_files
        self.counts = counts
        self.tracker_records: list[TrackerRecord] = []
        self._new_bugs: set[str] = set()
        self._environments: dict[str, Environment] = {}

    def store(self, session: Session, records: list[Record]) -> None:
        runs, graphs = [], []
        self._add_revisions(session, [each for each in records if isinstance(each, RevisionRecord)])
        for record in records:
            match record:
                case BuildRecord():
                    _add_build(session, record)
                case EnvironmentRecord():
                    self._environments[record.id] = record.facts
                case RunRecord():
                    fields = record.model_dump(exclude={"type", "environment_id"})
                    runs.append(NewRun(**fields, environment=self._environments[record.environment_id]))
                case GraphRecord():
                    graphs.append(GraphContent(**record.model_dump(exclude={"type"})))
                case ExplanationRecord() if not session.get(ExplanationRow, record.id):
                    content, place = record.explanation.model_dump(mode="json"), _place(session, record)
                    add_explanation(
                        session, ExplanationRow(signature=record.explains, content=content, **place)
                    )
                case VariationRecord() if not session.get(VariationRow, record.id):
                    add_variation(session, record.variants, **_place(session, record))
                case _ if self.counts.is_resumed and isinstance(record, TrackerRecord):
                    self.tracker_records.append(record)
        add_graph_contents(session, graphs)
        added = ingest.store_runs(session, runs, imported=not self.counts.is_resumed)
        self.counts.added += added
        self.counts.known += len(runs) - added

    def _add_revisions(self, session: Session, records: list[RevisionRecord]) -> None:
        named = select(RevisionRow).where(RevisionRow.bug_id.in_({each.bug for each in records}))
        known = {(row.bug_id, row.revision): row for row in session.scalars(named)}
        for record in records:
            row = known.get((record.bug, record.revision))
            if row is None or record.bug in self._new_bugs:
                row = self._add_revision(session, record)
            row.created_at = min(row.created_at, record.created_at)

    def _add_revision(self, session: Session, record: RevisionRecord) -> RevisionRow:
        bug = record.parsed(self._suite_files)
        if bug.id in self._new_bugs or session.get(BugRow, bug.id) is None:
            store_bugs(session, [bug], is_tracked=False)  # It can be browsed, but is never run.
            self._new_bugs.add(bug.id)
        elif session.get(RevisionRow, (bug.id, bug.revision)) is None:
            row = RevisionRow(bug_id=bug.id, revision=bug.revision, script=bug.script, files=bug.files)
            row.suite_file_id = store_suite_files(session, [bug])[bug.test_file]
            session.add(row)
        return session.get_one(RevisionRow, (bug.id, bug.revision))


def _place(session: Session, record: StudyRecord) -> dict[str, Any]:
    build = session.scalar(select(BuildRow.id).filter_by(channel=record.channel, version=record.build))
    own = record.model_dump(include={"id", "revision", "finished_at"})
    return own | {"bug_id": record.bug, "build_id": build}


def _add_build(session: Session, record: BuildRecord) -> None:
    if session.get(ChannelRow, record.channel) is None:
        session.add(ChannelRow(name=record.channel, device=record.device))
    place = {"channel": record.channel, "version": record.version}
    if session.scalar(select(BuildRow).filter_by(**place)) is None:
        session.add(BuildRow(**place, published_at=record.published_at))
