"""Keeps the stored subscriptions in step with the `[[subscription]]` tables of the configuration.

An entry has no name. Its subscriber is known by its transport and target, and among that subscriber's
entries it is known by what it covers. Whatever is left over on both sides is taken for an edit.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import Settings
from compilewatch_common.settings.subscriptions import SubscriptionSettings
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.alerts import addresses, comments, coverage, outbox, subscriptions
from compilewatch_server.alerts.transports import TRANSPORTS
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import now
from compilewatch_server.db.models.alerts import SubscriberRow, SubscriptionRow, Topic, TransportName
from compilewatch_server.store import references

_Place = tuple[TransportName, str]


class Covered(NamedTuple):
    """What a subscription covers, in one spelling."""

    topic: Topic
    bug_or_issue: str | None
    label: str | None
    channel: str | None
    types: tuple[ChangeType, ...]

    @classmethod
    def of(cls, row: SubscriptionRow) -> "Covered":
        return cls(row.topic, row.issue or row.bug_id, row.label, row.channel, tuple(row.types))


def enlist(database: Database, settings: Settings) -> None:
    """Store the configured subscriptions, GitHub's among them, and end those that have left the file.

    It needs none of their variables. A bad entry raises, and changes nothing. A command that was given no
    configuration ends none.
    """
    comments.enlist(database, settings)
    if not (settings.has_file or settings.subscription or "subscription" in settings.model_fields_set):
        return
    for number, entry in enumerate(settings.subscription):
        try:
            if entry.target:
                TRANSPORTS[entry.transport](database, settings).spelling(entry.target)
        except CompilewatchError as error:
            raise settings.refusal(("subscription", number, "target"), str(error)) from None
    with database.write() as session:
        stored = {place: rows for place, rows in by_subscriber(session).items() if place[0] != "github"}
        wanted = _wanted(session, settings, {Covered.of(row) for rows in stored.values() for row in rows})
        left = {place: rows for place, rows in stored.items() if place not in wanted}
        for (transport, name), drafts in wanted.items():
            rows = stored.get((transport, name)) or _readdressed(left, transport, drafts)
            subscriber = (
                rows[0].subscriber if rows else SubscriberRow(transport=transport, is_configured=True)
            )
            subscriber.target = name
            _update(session, subscriber, rows, drafts)
        if not settings.alerts.github_comments:
            comments.cancel_queued(session)
        if left:
            subscriptions.remove(session, [row.id for rows in left.values() for row in rows])


def by_subscriber(session: Session) -> dict[_Place, list[SubscriptionRow]]:
    """List the configured subscriptions by their subscriber's transport and name, oldest first."""
    query = select(SubscriptionRow).join(SubscriberRow).where(SubscriberRow.is_configured)
    found = defaultdict(list)
    for row in session.scalars(query.order_by(SubscriptionRow.id)):
        found[row.subscriber.transport, row.subscriber.target].append(row)
    return dict(found)


def _wanted(
    session: Session, settings: Settings, known: set[Covered]
) -> dict[_Place, dict[Covered, SubscriptionRow]]:
    """Draft a row for each entry. Only new ones are validated, since a bug or label may go and come back."""
    found: dict[_Place, dict[Covered, SubscriptionRow]] = defaultdict(dict)
    for number, entry in enumerate(settings.subscription):
        draft = _draft(session, entry)
        if Covered.of(draft) not in known:
            try:
                _validate(session, settings, entry, draft)
            except CompilewatchError as error:
                raise settings.refusal(("subscription", number), str(error)) from None
        found[entry.transport, addresses.name_of(entry)].setdefault(Covered.of(draft), draft)
    return found


def _draft(session: Session, entry: SubscriptionSettings) -> SubscriptionRow:
    draft = SubscriptionRow(
        **entry.model_dump(include={"topic", "label", "channel"}),
        bug_id=entry.bug,
        types=sorted(set(entry.types)),
        state="active",
    )
    if entry.bug and references.find_bugs(session, entry.bug):
        bug = references.get_bug(session, entry.bug)
        draft.bug_id, draft.issue = bug.id, references.issue_named(entry.bug, bug)
    return draft


def _validate(
    session: Session, settings: Settings, entry: SubscriptionSettings, draft: SubscriptionRow
) -> None:
    """Refuse an entry as the API would, except that a suite's tests need not have been listed yet."""
    fields = entry.model_dump(include=set(coverage.Wanted.model_fields)) | {"target": "configured"}
    is_early = any(
        (entry.label in suite.meta.labels and entry.label not in coverage.labels(session))
        or (
            entry.bug
            and entry.bug.startswith(f"{suite.name}.")
            and not references.find_bugs(session, entry.bug)
        )
        for suite in settings.suite
    )
    if is_early and entry.topic != "quiet" and not (entry.bug and entry.label):
        fields |= {"bug": None, "label": None}
        draft.told_gone_at = now()  # What has never been here is not reported as gone.
    coverage.validated(session, settings, coverage.Wanted(**fields))


def _readdressed(
    left: dict[_Place, list[SubscriptionRow]], transport: TransportName, covered: Iterable[Covered]
) -> list[SubscriptionRow]:
    """Take from `left` the subscriptions of a subscriber whose target alone was edited, if there is one."""
    for place, rows in left.items():
        if place[0] == transport and set(map(Covered.of, rows)) == set(covered):
            return left.pop(place)
    return []


def _update(
    session: Session,
    subscriber: SubscriberRow,
    rows: Sequence[SubscriptionRow],
    drafts: dict[Covered, SubscriptionRow],
) -> None:
    """Make one subscriber's subscriptions match its entries. An edited one keeps its row, and so its age."""
    spare = [row for row in rows if Covered.of(row) not in drafts]
    new = [draft for covered, draft in drafts.items() if covered not in set(map(Covered.of, rows))]
    if not (spare or new):
        return
    for draft in new:
        if spare:
            row = spare.pop(0)
            for name in ("topic", "bug_id", "issue", "label", "channel", "types", "told_gone_at"):
                setattr(row, name, getattr(draft, name))
        else:
            draft.subscriber = subscriber
            session.add(draft)
    for row in spare:
        row.state = "stopped"
    session.flush()
    outbox.reconsider(session, subscriber.id)
    subscriptions.remove(session, [row.id for row in spare])
