"""Remote workers, their jobs and their tickets"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "fleet_members",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("is_fit", sa.Boolean(), nullable=False),
        sa.Column("warm_build_id", sa.Integer(), nullable=True),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["warm_build_id"], ["builds.id"], name=op.f("fk_fleet_members_warm_build_id")
        ),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_fleet_members")),
    )
    op.create_table(
        "fleet_jobs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Integer(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("is_running", sa.Boolean(), nullable=False),
        sa.Column("issued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("renewed_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_fleet_jobs_build_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet_jobs")),
    )
    op.create_table(
        "fleet_tickets",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Integer(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("fresh", sa.Boolean(), nullable=False),
        sa.Column("probe", sa.Boolean(), nullable=False),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("issued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("retried_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_fleet_tickets_bug_id")),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_fleet_tickets_build_id")),
        sa.ForeignKeyConstraint(["job_id"], ["fleet_jobs.id"], name=op.f("fk_fleet_tickets_job_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet_tickets")),
    )
    op.create_index(op.f("ix_fleet_tickets_job_id"), "fleet_tickets", ["job_id"])
    op.create_table(
        "fleet_strikes",
        sa.Column("build_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("lost_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_fleet_strikes_build_id")),
        sa.PrimaryKeyConstraint("build_id", name=op.f("pk_fleet_strikes")),
    )
