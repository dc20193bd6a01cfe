"""A point has its compile work, so that two builds are compared without reading their runs"""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    # No run so far has a count, so no bug need be assessed again.
    for name in ("compile", "dynamo", "aotautograd", "inductor", "export"):
        op.add_column("points", sa.Column(f"{name}_work", sa.BigInteger()))
    op.add_column("points", sa.Column("work_basis", sa.BigInteger()))
    op.drop_index("ix_points_build_id_bug_id_mark", "points")
    columns = ["build_id", "bug_id", "mark", "work_basis", "compile_work"]
    op.create_index(f"ix_points_{'_'.join(columns)}", "points", columns)
