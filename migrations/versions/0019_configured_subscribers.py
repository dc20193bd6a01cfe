"""A subscriber may come from the configuration"""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column(
        "subscribers", sa.Column("is_configured", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.execute("UPDATE subscribers SET is_configured = true WHERE transport = 'github'")
