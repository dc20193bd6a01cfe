"""Explanations, the contents of graphs, and what bugs are grouped and compared by"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "graph_contents",
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("operators", sa.JSON(), nullable=False),
        sa.Column("dtypes", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_graph_contents_bug_id")),
        sa.PrimaryKeyConstraint("bug_id", "revision", name=op.f("pk_graph_contents")),
    )
    op.create_table(
        "explanations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("bug_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Integer(), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_explanations_bug_id")),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_explanations_build_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_explanations")),
    )
    op.create_index(op.f("ix_explanations_bug_id_revision"), "explanations", ["bug_id", "revision"])
    op.add_column("summaries", sa.Column("cause", sa.Text()))
    op.add_column("summaries", sa.Column("operators", sa.Text(), server_default="", nullable=False))
    op.add_column("summaries", sa.Column("traits", sa.JSON(), server_default="{}", nullable=False))
    op.execute("UPDATE bugs SET news = news + 1")  # The next assessment fills those columns.
