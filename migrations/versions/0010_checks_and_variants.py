"""Checks, the variants of fixed bugs, and candidates that are variants"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "variations",
        *_required(id=sa.Text(), bug_id=sa.Text(), revision=sa.Text(), build_id=sa.Integer()),
        *_required(finished_at=_TIME, judged=sa.Integer(), failing=sa.Integer(), content=sa.JSON()),
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_variations_bug_id")),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_variations_build_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_variations")),
    )
    op.create_index(op.f("ix_variations_bug_id_revision"), "variations", ["bug_id", "revision"])
    op.create_table(
        "checks",
        *_required(id=sa.Text(), token=sa.Text(), build_id=sa.Integer(), files=sa.JSON(), notes=sa.JSON()),
        *_required(created_at=_TIME, expires_at=_TIME),
        *(sa.Column(name, sa.Text()) for name in ("script", "patch", "problem")),
        *(sa.Column(name, _TIME) for name in ("started_at", "finished_at")),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name=op.f("fk_checks_build_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_checks")),
    )
    op.create_index(op.f("ix_checks_token"), "checks", ["token"])
    op.create_table(
        "check_items",
        *_required(check_id=sa.Text(), bug=sa.Text(), revision=sa.Text(), title=sa.Text()),
        *_required(position=sa.Integer(), attempts=sa.JSON(), stored=sa.JSON(), needs=sa.JSON()),
        sa.ForeignKeyConstraint(["check_id"], ["checks.id"], name=op.f("fk_check_items_check_id")),
        sa.PrimaryKeyConstraint("check_id", "bug", name=op.f("pk_check_items")),
    )
    with op.batch_alter_table("fleet_tickets") as table:
        table.add_column(sa.Column("check_id", sa.Text(), nullable=False, server_default=""))
        table.drop_constraint(op.f("fk_fleet_tickets_bug_id"), type_="foreignkey")
    with op.batch_alter_table("candidates") as table:
        table.add_column(sa.Column("parent", sa.Text()))
        table.add_column(sa.Column("variant", sa.Text(), nullable=False, server_default=""))
        table.drop_constraint(op.f("uq_candidates_upstream"), type_="unique")
        table.create_unique_constraint(op.f("uq_candidates_upstream_variant"), ["upstream", "variant"])


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]
