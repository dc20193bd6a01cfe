"""A problem's private detail, subscriptions to issues, and the message that last told a notice"""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_problems = sa.table("problems", *map(sa.column, ("kind", "subject", "cause", "detail")))


def upgrade() -> None:
    op.create_index(op.f("ix_bugs_suite"), "bugs", ["suite"])
    op.add_column("problems", sa.Column("detail", sa.Text()))
    op.add_column("subscriptions", sa.Column("issue", sa.Text()))
    op.add_column("subscriptions", sa.Column("told_gone_at", sa.DateTime(timezone=True)))
    with op.batch_alter_table("notices") as notices:
        notices.add_column(sa.Column("last_told_in", sa.Integer()))
        notices.create_index(op.f("ix_notices_last_told_in"), ["last_told_in"])
        notices.create_foreign_key(
            op.f("fk_notices_last_told_in"), "deliveries", ["last_told_in"], ["number"], ondelete="SET NULL"
        )

    # What follows the colon may quote a private suite's code.
    of_suites = _problems.c.kind == "suite_tests"
    for row in op.get_bind().execute(sa.select(_problems).where(of_suites)).all():
        cause, _, detail = row.cause.partition(": ")
        its = _problems.update().where(of_suites, _problems.c.subject == row.subject)
        op.execute(its.values(cause=cause, detail=detail))
    # These named the index's address or folder. The next poll words them anew.
    op.execute("UPDATE channels SET problem = 'its index gave no list of builds' WHERE problem IS NOT NULL")
    # A fix after a fallback is now a change.
    op.execute("UPDATE bugs SET news = news + 1")
