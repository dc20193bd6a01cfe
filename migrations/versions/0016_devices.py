"""A bug runs on devices that it was not reported on, and a run says whether its script was moved"""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    for table in ("runs", "commit_runs"):
        op.add_column(table, sa.Column("moved_from", sa.Text()))
    for name in ("runs_on", "listed_on"):
        op.add_column("summaries", sa.Column(name, sa.Text(), nullable=False, server_default=""))
    op.add_column("summaries", sa.Column("only_on", sa.Text()))
    op.add_column(
        "summaries", sa.Column("devices_disagree", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("standings", sa.Column("counts", sa.Boolean(), nullable=False, server_default=sa.true()))
    # These stand until each bug has been assessed again.
    op.execute("UPDATE summaries SET runs_on = devices, listed_on = devices")
    op.execute("UPDATE bugs SET news = news + 1")
