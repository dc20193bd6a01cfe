"""Changes in speed rest on compile work, and those that rested on clock time are withdrawn"""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_NOTE = "The change rested on clock time, which the machine's load moves, and was withdrawn."


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    moment = sa.literal(datetime.now(UTC), time)
    changes = sa.table("changes", *map(sa.column, ("id", "state", "metric", "before", "after")))
    bisections = sa.table(
        "bisections",
        *map(sa.column, ("change_id", "stage")),
        sa.column("requested", sa.Boolean),
        sa.column("finding", sa.JSON),
        sa.column("ended_at", time),
        sa.column("retry_at", time),
    )
    notices = sa.table("notices", *map(sa.column, ("change_id", "told", "waiting_since", "last_told_in")))
    events = sa.table(
        "events", *map(sa.column, ("change_id", "type", "state", "before", "after", "created_at"))
    )
    is_by_clock = changes.c.metric.in_(("compile", "compiled"))
    standing = sa.select(changes.c.id).where(is_by_clock, changes.c.state != "withdrawn")

    # No message is sent, and `updated_at` stays, so that feed readers show nothing as new either.
    its = notices.c.change_id.in_(sa.select(changes.c.id).where(is_by_clock))
    op.execute(notices.delete().where(its, notices.c.told.is_(None)))
    op.execute(notices.update().where(its).values(waiting_since=None, last_told_in=None))

    is_open = bisections.c.stage.in_(("builds", "commits")) | bisections.c.retry_at.is_not(None)
    following = bisections.update().where(
        bisections.c.change_id.in_(standing), bisections.c.requested, is_open
    )
    op.execute(following.values(change_id=None, stage="builds", retry_at=None, ended_at=None))
    ended = {"stage": "done", "retry_at": None, "ended_at": sa.func.coalesce(bisections.c.ended_at, moment)}
    for key, before, after in (
        op.get_bind().execute(standing.add_columns(changes.c.before, changes.c.after)).all()
    ):
        finding = {"conclusion": "no_change", "before": before, "after": after, "note": _NOTE}
        own = bisections.update().where(bisections.c.change_id == key, ~bisections.c.requested)
        op.execute(own.values(finding=finding, **ended))

    withdrawn = sa.literal("withdrawn")
    news = standing.add_columns(
        withdrawn.label("type"), withdrawn.label("state"), changes.c.before, changes.c.after, moment
    )
    op.execute(events.insert().from_select(list(events.c), news.order_by(changes.c.id)))
    op.execute(changes.update().where(is_by_clock).values(state="withdrawn"))
    op.execute("UPDATE bugs SET news = news + 1")
