"""One ledger for every source of tasks, one table of workers, and a plain name for the runs of commits"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_TIME = sa.DateTime(timezone=True)
_OF_A_COMMIT_RUN = ["bug_id", "revision", "build_id"]
_KEPT = ("id", "bug_id", "revision", "build_id", "commit", "losses")


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Integer(), sa.ForeignKey("builds.id"), nullable=False),
        sa.Column("urgency", sa.Integer(), nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("is_running", sa.Boolean(), nullable=False),
        sa.Column("issued_at", _TIME, nullable=False),
        sa.Column("renewed_at", _TIME, nullable=False),
    )
    tickets = op.create_table(
        "tickets",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("job_id", sa.Text(), sa.ForeignKey("jobs.id"), index=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("is_repeat", sa.Boolean(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("order", sa.JSON(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("bug_id", sa.Text()),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Integer(), sa.ForeignKey("builds.id"), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("due_at", _TIME),
        sa.Column("issued_at", _TIME, nullable=False),
        sa.Column("retried_at", _TIME),
    )
    # No worker can finish the jobs that were out, so they end. Their runs keep their tickets and losses.
    old = sa.table(
        "fleet_tickets",
        *map(sa.column, (*_KEPT, "check_id", "fresh", "probe")),
        sa.column("issued_at", _TIME),
    )
    for row in op.get_bind().execute(sa.select(old).where(old.c.check_id == "")).all():
        order = {"bug_id": row.bug_id, "fresh": bool(row.fresh), "is_first": False, "probe": bool(row.probe)}
        new = {"source": "commit_runs" if row.commit else "runs", "order": order, "subject": row.bug_id}
        new |= {name: getattr(row, name) for name in (*_KEPT, "issued_at")}
        op.execute(tickets.insert().values(position=0, is_repeat=False, tries=0, **new))
    for table in ("fleet_tickets", "fleet_jobs", "fleet_members"):
        op.drop_table(table)
    op.rename_table("fleet_strikes", "strikes")

    op.add_column("workers", sa.Column("machine", sa.Text()))
    op.add_column("workers", sa.Column("slots", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("workers", sa.Column("warm_build_id", sa.Integer()))
    op.drop_column("projects", "retry_at")

    op.drop_index("ix_trials_bug_id_revision_build_id", "trials")
    op.rename_table("trials", "commit_runs")
    op.create_index("ix_commit_runs_bug_id_revision_build_id", "commit_runs", _OF_A_COMMIT_RUN)
