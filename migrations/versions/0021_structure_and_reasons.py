"""Bugs are looked up by the structure of their scripts, and by the reasons that their runs gave"""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("summaries", sa.Column("reasons", sa.JSON(), nullable=False, server_default="[]"))
    op.execute("UPDATE bugs SET news = news + 1")
