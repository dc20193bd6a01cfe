"""Unsubscribe links that outlast their subscriptions, and candidates that were approved as duplicates"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("candidates", sa.Column("draft_id", sa.Text()))
    op.create_table(
        "ended_links",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("receiver", sa.Text(), nullable=False),
        sa.Column("covers_all", sa.Boolean(), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_ended_links")),
    )
