"""Subscriptions whose bug, test or label is no longer run. Each owner is told once."""

from collections.abc import Iterable

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_server.alerts import content, coverage
from compilewatch_server.db.models import BugRow, SummaryRow, now
from compilewatch_server.db.models.alerts import SubscriptionRow


def reasons(session: Session, rows: Iterable[SubscriptionRow]) -> dict[int, str]:
    """Say, by id, why each of the active subscriptions that can bring no alert cannot."""
    narrow = [row for row in rows if row.state == "active" and (row.bug_id or row.label)]
    if not narrow:
        return {}
    named = select(BugRow.id, BugRow.suite).where(BugRow.id.in_({row.bug_id for row in narrow} - {None}))
    removed = dict(session.execute(named.where(~BugRow.is_tracked)).all())
    issues = set(
        session.scalars(select(func.lower(SummaryRow.upstream)).join(BugRow).where(BugRow.is_tracked))
    )
    labels, found = set(coverage.labels(session)), {}
    for row in narrow:
        if row.label and row.label not in labels:
            suite = row.label.partition("suite: ")[2]
            gone = f"The suite {suite} has no tests" if suite else f"No bug has the label {row.label}"
            found[row.id] = f"{gone} any more."
        elif row.bug_id in removed and not (row.issue and row.issue in issues):
            what = f"No bug of {row.issue} is" if row.issue else f"{row.bug_id} is not"
            found[row.id] = f"{what} in {'its suite' if removed[row.bug_id] else 'the catalog'} any more."
    return found


def tell_owners(session: Session, site: str) -> None:
    """Queue a message for each subscription that has lost what it covers since the last call."""
    narrow = SubscriptionRow.bug_id.is_not(None) | SubscriptionRow.label.is_not(None)
    rows = session.scalars(select(SubscriptionRow).where(narrow)).all()
    gone = reasons(session, rows)
    for row in rows:
        if row.id not in gone:
            row.told_gone_at = None
        elif row.told_gone_at is None:
            row.told_gone_at = now()
            about = {"bug": row.bug_id, "issue": row.issue, "label": row.label}
            content.compose(
                session, site, [row], "gone", subscription_id=row.id, reason=gone[row.id], **about
            )
