"""Changes, bisections, points and logs"""

import hashlib
import zlib

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "logs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("used_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_logs")),
    )
    with op.batch_alter_table("logs", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_logs_used_at"), ["used_at"], unique=False)

    op.create_table(
        "queue",
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("urgency", sa.Text(), nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("position", name=op.f("pk_queue")),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("devices", sa.Text(), nullable=False),
        sa.Column("activity", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_workers")),
    )
    op.create_table(
        "changes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("before", sa.Text(), nullable=False),
        sa.Column("after", sa.Text(), nullable=False),
        sa.Column("first_before", sa.Text(), nullable=False),
        sa.Column("first_after", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=True),
        sa.Column("signature", sa.Text(), nullable=True),
        sa.Column("layer", sa.Text(), nullable=True),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("fallback", sa.Boolean(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=True),
        sa.Column("ratio", sa.Double(), nullable=True),
        sa.Column("imported", sa.Boolean(), nullable=False),
        sa.Column("found_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_changes_bug_id")),
        sa.ForeignKeyConstraint(["channel"], ["channels.name"], name=op.f("fk_changes_channel")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_changes")),
    )
    with op.batch_alter_table("changes", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_changes_bug_id"), ["bug_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_changes_channel_after"), ["channel", "after"], unique=False)
        batch_op.create_index(batch_op.f("ix_changes_type_id"), ["type", "id"], unique=False)

    op.create_table(
        "summaries",
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("devices", sa.Text(), nullable=False),
        sa.Column("upstream", sa.Text(), nullable=True),
        sa.Column("upstream_state", sa.Text(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=True),
        sa.Column("signature", sa.Text(), nullable=True),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("changed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("failures", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_summaries_bug_id")),
        sa.PrimaryKeyConstraint("bug_id", name=op.f("pk_summaries")),
    )
    op.create_table(
        "bisections",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("change_id", sa.Integer(), nullable=True),
        sa.Column("requested", sa.Boolean(), nullable=False),
        sa.Column("low", sa.Text(), nullable=False),
        sa.Column("high", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("finding", sa.JSON(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_bisections_bug_id")),
        sa.ForeignKeyConstraint(["change_id"], ["changes.id"], name=op.f("fk_bisections_change_id")),
        sa.ForeignKeyConstraint(["channel"], ["channels.name"], name=op.f("fk_bisections_channel")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bisections")),
    )
    with op.batch_alter_table("bisections", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_bisections_bug_id"), ["bug_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_bisections_change_id"), ["change_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_bisections_stage"), ["stage"], unique=False)

    op.create_table(
        "events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("change_id", sa.Integer(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("before", sa.Text(), nullable=False),
        sa.Column("after", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["change_id"], ["changes.id"], name=op.f("fk_events_change_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_events")),
    )
    with op.batch_alter_table("events", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_events_change_id"), ["change_id"], unique=False)

    op.create_table(
        "needs",
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Integer(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("urgency", sa.Integer(), nullable=False),
        sa.Column("fresh", sa.JSON(), nullable=False),
        sa.Column("low", sa.Text(), nullable=False),
        sa.Column("high", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_needs_bug_id")),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_needs_build_id")),
        sa.PrimaryKeyConstraint("bug_id", "build_id", "commit", name=op.f("pk_needs")),
    )
    op.create_table(
        "points",
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Integer(), nullable=False),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_points_bug_id")),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_points_build_id")),
        sa.PrimaryKeyConstraint("bug_id", "build_id", name=op.f("pk_points")),
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("points", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_points_build_id_bug_id_mark"), ["build_id", "bug_id", "mark"], unique=False
        )

    op.create_table(
        "trials",
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Integer(), nullable=False),
        sa.Column("harness_version", sa.Integer(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=True),
        sa.Column("signature", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("layer", sa.Text(), nullable=True),
        sa.Column("graphs", sa.Integer(), nullable=True),
        sa.Column("graph_breaks", sa.Integer(), nullable=True),
        sa.Column("fresh", sa.Boolean(), nullable=False),
        sa.Column("probe", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("imported", sa.Boolean(), nullable=False),
        sa.Column("platform", sa.Text(), nullable=False),
        sa.Column("hardware", sa.Text(), nullable=False),
        sa.Column("environment_id", sa.Text(), nullable=False),
        sa.Column("timings", sa.JSON(), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("log_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_trials_bug_id")),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_trials_build_id")),
        sa.ForeignKeyConstraint(
            ["environment_id"], ["environments.id"], name=op.f("fk_trials_environment_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_trials")),
    )
    with op.batch_alter_table("trials", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_trials_bug_id_revision_build_id"), ["bug_id", "revision", "build_id"], unique=False
        )

    with op.batch_alter_table("bugs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("news", sa.Integer(), server_default="1", nullable=False))
        batch_op.add_column(sa.Column("assessed", sa.Integer(), server_default="0", nullable=False))

    with op.batch_alter_table("builds", schema=None) as batch_op:
        batch_op.add_column(sa.Column("absent_at", sa.DateTime(timezone=True), nullable=True))
        batch_op.add_column(sa.Column("main_commit", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("tally", sa.JSON(), server_default="{}", nullable=False))

    with op.batch_alter_table("runs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("probe", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("log_id", sa.Text(), nullable=True))
    _move_logs()
    with op.batch_alter_table("runs", schema=None) as batch_op:
        batch_op.alter_column("log_id", nullable=False)
        batch_op.drop_column("log")

    with op.batch_alter_table("standings", schema=None) as batch_op:
        batch_op.add_column(sa.Column("latest", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("latest_mark", sa.Text(), nullable=True))

    with op.batch_alter_table("tokens", schema=None) as batch_op:
        batch_op.add_column(sa.Column("scopes", sa.Text(), server_default="bugs", nullable=False))


def _move_logs() -> None:
    connection = op.get_bind()
    runs = sa.table("runs", *map(sa.column, ("id", "log", "log_id", "finished_at")))
    logs = sa.table("logs", *map(sa.column, ("id", "content", "used_at")))
    stored = set()
    for run_id in connection.scalars(sa.select(runs.c.id).order_by(runs.c.finished_at.desc())).all():
        this = runs.c.id == run_id
        text, moment = connection.execute(sa.select(runs.c.log, runs.c.finished_at).where(this)).one()
        key = hashlib.sha256(text.encode()).hexdigest()[:32]
        if key not in stored:
            stored.add(key)
            connection.execute(
                logs.insert().values(id=key, content=zlib.compress(text.encode()), used_at=moment)
            )
        connection.execute(runs.update().where(this).values(log_id=key))
