"""What an alert says. Webhooks get it as JSON; the templates word it for everyone else."""

import json
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from sqlalchemy import Row, Select, Text, and_, cast
from sqlalchemy.orm import Session

from compilewatch_common.compile_work import overall_ratio
from compilewatch_common.resources import WEB
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import (
    LAYER_NAMES,
    AnyDevice,
    ChangeState,
    ChangeType,
    Device,
    Kind,
    Layer,
)
from compilewatch_server.alerts.outbox import enqueue
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.db.models import (
    BisectionRow,
    BugRow,
    ChangeRow,
    ChannelRow,
    RevisionRow,
    StandingRow,
    now,
)
from compilewatch_server.db.models.alerts import DeliveryRow, DeliveryType, SubscriptionRow
from compilewatch_server.store.privacy import Viewer, viewer_of
from compilewatch_server.store.variations import VariantCounts, latest_variations

_HAS_FILES = cast(RevisionRow.files, Text) != "{}"
_COMMITS = 5
_LINE = 500
# Control characters, those that reorder text, and those that XML forbids.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Told(BaseModel):
    """One change, as an alert tells it."""

    id: int
    bug: str
    title: str
    upstream: str | None
    url: str
    cause_url: str | None
    """For a failure that has come, where its explanation is or will be."""
    channel: str
    device: Device
    reported_on: list[AnyDevice]
    type: ChangeType
    state: ChangeState
    before: str
    after: str
    kind: Kind | None
    signature: str | None
    layer: Layer | None
    fallback: bool
    compiles_since: str | None
    """For a fix by a fallback, the later build from which the bug passes compiled."""
    failing_variants: str | None
    """For a fix that is not complete, words such as "1 of 24 variants still fails"."""
    metric: str | None
    ratio: float | None
    finding: Finding
    inconclusive: bool
    summary: str
    command: str
    updated_at: datetime
    cause_id: int | None
    """Equal for the changes of many bugs that share one cause."""

    @property
    def heading(self) -> str:
        """Its type, with fallbacks apart from fixes, as the pages count them."""
        return "falling back" if self.type == "fixed" and self.fallback else self.type

    @property
    def gist(self) -> str:
        """The facts that a follow-up would report. While they stay the same, none is sent."""
        finding = self.finding
        cause = finding.commits[0].sha if finding.conclusion == "commit" else None
        facts = [self.state, self.before, self.after, finding.conclusion, cause]
        return json.dumps([*facts, "incomplete"] if self.failing_variants else facts)


class Item(NamedTuple):
    """What a reader sees as one piece of news: a change, or all the changes with one shared cause."""

    lead: Told
    """The change whose bisection stands for them all."""
    changes: list[Told]

    @property
    def is_shared(self) -> bool:
        return len(self.changes) > 1

    @property
    def ratio(self) -> float | None:
        """For a change in compile work, the mean over its bugs."""
        mean = overall_ratio((1, change.ratio) for change in self.changes if change.ratio)
        return mean and round(mean, 4)

    @property
    def layer(self) -> Layer | None:
        """The one that most of its changes name."""
        return Counter(change.layer for change in self.changes).most_common(1)[0][0]


def item_key(change: Told | ChangeRow) -> tuple[int, bool]:
    """Return what the changes of one item have in common."""
    return (-change.cause_id if change.cause_id else change.id), change.state == "withdrawn"


def items(changes: Sequence[Told]) -> list[Item]:
    """Join the changes that share a cause, in the place of the first of them."""
    groups = defaultdict(list)
    for change in changes:
        groups[item_key(change)].append(change)
    by_bug = (sorted(group, key=lambda change: change.bug) for group in groups.values())
    return [Item(min(group, key=lambda c: (c.id != c.cause_id, c.id)), group) for group in by_bug]


def told(session: Session, site: str, changes: Select[ChangeRow]) -> list[Told]:
    """Load the selected changes as alerts and feeds describe them, the latest first."""
    of_bug = (
        BugRow.title,
        BugRow.meta,
        BugRow.revision,
        BugRow.suite,
        _HAS_FILES.label("has_files"),
        StandingRow.since.label("fixed_since"),
    )
    is_its_revision = (RevisionRow.bug_id == BugRow.id) & (RevisionRow.revision == ChangeRow.revision)
    is_fixed_here = (StandingRow.bug_id == BugRow.id) & (StandingRow.channel == ChangeRow.channel)
    query = (
        changes.add_columns(*of_bug, ChannelRow.device, BisectionRow.finding)
        .join(BugRow, BugRow.id == ChangeRow.bug_id)
        .join(RevisionRow, is_its_revision)
        .join(ChannelRow, ChannelRow.name == ChangeRow.channel)
        .join(BisectionRow, and_(BisectionRow.change_id == ChangeRow.id, ~BisectionRow.requested))
        .outerjoin(StandingRow, is_fixed_here & (StandingRow.status == "fixed") & ~StandingRow.fallback)
        .order_by(ChangeRow.updated_at.desc(), ChangeRow.id.desc())
    )
    rows = session.execute(query).all()
    varied = latest_variations(session, {row[0].bug_id for row in rows if row[0].type == "fixed"})
    viewer = viewer_of(session)
    return [_told(site, viewer, row, varied.get(row[0].bug_id)) for row in rows]


def _told(site: str, viewer: Viewer, row: Row[*tuple[Any, ...]], varied: VariantCounts | None) -> Told:
    change: ChangeRow = row[0]
    finding = Finding.model_validate(row.finding)
    summary = finding.worded(change.fallback)
    if finding.commits:
        finding.commit_count = finding.commit_count or len(finding.commits)
        finding.commits = finding.commits[:_COMMITS]
    showing = change.before if change.type == "fixed" else change.after
    test = row.meta.get("test") if row.meta.get("suite") else None
    command = reproduce(site, change.bug_id, change.revision, showing, row.device, row.has_files, test)
    compiles_later = change.fallback and version_key(row.fixed_since or "0") > version_key(change.after)
    is_its_fix = (
        change.type == "fixed" and change.after == row.fixed_since and change.revision == row.revision
    )
    own = {name: getattr(change, name) for name in Told.model_fields if hasattr(ChangeRow, name)}
    if not viewer.may_read(row.suite):
        own["signature"] = None
    return Told(
        **own,
        bug=change.bug_id,
        device=row.device,
        reported_on=row.meta.get("devices", ["cpu"]),
        title=row.title,
        upstream=row.meta.get("upstream"),
        url=f"{site}/bugs/{change.bug_id}",
        cause_url=f"{site}/bugs/{change.bug_id}#cause" if change.type in ("regressed", "changed") else None,
        compiles_since=row.fixed_since if change.type == "fixed" and compiles_later else None,
        failing_variants=varied.sentence
        if varied and varied.failing and is_its_fix and varied.speaks_for(change.after)
        else None,
        finding=finding,
        inconclusive=finding.is_inconclusive,
        summary=summary,
        command=f"{command} --timings --json" if change.metric else command,
    )


def reproduce(
    site: str,
    bug_id: str,
    revision: str,
    version: str,
    device: Device,
    has_files: bool = False,
    test: str | None = None,
) -> str:
    """Return the shell command that downloads a bug and checks it on one version.

    A suite's `test` is not downloaded. Its command is for the project's own folder.
    """
    options = ["--torch", version, "--device", device]
    if test:
        return shlex.join(["compilewatch", "check", line(test), *options])
    file, source = f"{bug_id}.py", f"{site}/bugs/{bug_id}/{revision}"
    fetch = shlex.join(["curl", "-fsSLo", file, f"{source}.py"])
    if has_files:
        fetch = f"curl -fsSL {shlex.quote(f'{source}.tar.gz')} | tar xzf -"
    return f"{fetch} && {shlex.join(['compilewatch', 'check', file, *options])}"


def line(text: object) -> str:
    """Reduce strangers' text to one short line, which cannot pose as ours or end a Markdown code block."""
    plain = " ".join(_UNPRINTABLE.sub(" ", str(text)).replace("`", "'").split())
    return plain if len(plain) <= _LINE else f"{plain[: _LINE - 1]}…"


_templates = Environment(
    loader=FileSystemLoader(WEB / "templates" / "alerts" / "messages"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(line=line, as_items=items)
_templates.globals.update(LAYER_NAMES=LAYER_NAMES)


def word(template: str, **context: Any) -> str:
    return _templates.get_template(f"{template}.txt").render(context).strip()


def compose(
    session: Session, site: str, causes: Sequence[SubscriptionRow], what: DeliveryType, **data: Any
) -> DeliveryRow:
    """Word a message for the causes' subscriber, and queue it. A template's first line is the subject."""
    subscriber = causes[0].subscriber
    text = word(what, site=site, transport=subscriber.transport, subscription=causes[0], **data)
    subject, _, body = text.partition("\n\n")
    if subscriber.transport == "webhook":
        payload = {"type": what, "timestamp": now(), "data": {"summary": subject} | data}
        body = json.dumps(to_jsonable_python(payload))
    elif subscriber.transport == "email" and what != "confirmation":
        body += "\n\n" + word("footer", site=site, subscriber=subscriber)
    return enqueue(session, causes, what, subject, body)
