"""A sweep remembers what it cut short, and the planner marks the workers that it has nothing for"""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_table(
        "overruns",
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("cut_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("device", "subject", name=op.f("pk_overruns")),
    )
    for name in ("is_preparing", "is_spare"):
        op.add_column("workers", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
