"""Kinds of their own for budgets and warnings, the layer `export`, and the status `passing`"""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_KINDS = {
    "max_graphs": ("error", "recompile"),
    "max_graph_breaks": ("error", "graph_break"),
    "reported_warning": ("error", "warning"),
    "max_compile_ratio": ("timeout", "slow_compile"),
    "max_slowdown": ("timeout", "slow_call"),
}
_DOCUMENTS = [
    ("bugs", "meta", ["id"]),
    ("explanations", "content", ["id"]),
    ("variations", "content", ["id"]),
    ("check_items", "attempts", ["check_id", "bug"]),
    ("check_items", "stored", ["check_id", "bug"]),
]


def upgrade() -> None:
    for name in ("runs", "trials", "changes"):
        table = sa.table(name, *map(sa.column, ("kind", "signature", "layer")))
        signature = table.c.signature
        breaks = [
            ((signature == f"breaks {key}") | signature.like(f"breaks {key} [%"), new)
            for key, (_, new) in _KINDS.items()
        ]
        kind = sa.case(*breaks, else_=table.c.kind)
        op.execute(table.update().where(signature.like("breaks %")).values(kind=kind))
        is_guessed = signature.like("% [export]") & table.c.layer.is_not(None)
        op.execute(table.update().where(is_guessed).values(layer="export"))
    for name, column, keys in _DOCUMENTS:
        _mend_documents(name, sa.column(column, sa.JSON), keys)
    # These borrowed another bug's commit, as like exceptions do. A past `retry_at` has them searched anew.
    changes = sa.table("changes", *map(sa.column, ("id", "kind", "cause_id")))
    is_joined = changes.c.kind.in_(("recompile", "graph_break", "warning")) & (
        changes.c.cause_id != changes.c.id
    )
    bisections = sa.table(
        "bisections",
        sa.column("change_id"),
        sa.column("finding", sa.JSON),
        sa.column("retry_at", sa.DateTime(timezone=True)),
    )
    has_borrowed = bisections.c.finding["searched_with"].as_string().is_not(None)
    borrowed = bisections.update().where(
        bisections.c.change_id.in_(sa.select(changes.c.id).where(is_joined)), has_borrowed
    )
    op.execute(borrowed.values(retry_at=datetime(1970, 1, 1, tzinfo=UTC)))
    # Statuses, summaries and shared causes follow from the runs.
    op.execute("UPDATE bugs SET news = news + 1")


def _mend_documents(name: str, column: sa.ColumnClause[Any], keys: list[str]) -> None:
    table, text = sa.table(name, column, *map(sa.column, keys)), sa.cast(column, sa.Text)
    may_differ = sa.or_(*(text.contains(word) for word in (*_KINDS, " [export]")))
    query = sa.select(text, *(table.c[key] for key in keys)).where(may_differ)
    for document, *values in op.get_bind().execute(query).all():
        its = table.update().filter_by(**dict(zip(keys, values, strict=True)))
        op.execute(its.values({column: json.loads(document, object_hook=_mend)}))


def _mend(found: dict[str, Any]) -> dict[str, Any]:
    """Correct one JSON object, if it describes a failure or is a bug's metadata."""
    signature, holder = str(found.get("signature")), found.get("culprit", found)
    for key, (old, new) in _KINDS.items():
        if found.get("kind") == old and signature.partition(" [")[0] == f"breaks {key}":
            found["kind"] = new
        if (
            found.get("reported_kind") == old
            and found.get(key) is not None
            and not found.get("reported_error")
        ):
            found["reported_kind"] = new
    if signature.endswith(" [export]") and isinstance(holder, dict) and holder.get("layer"):
        holder["layer"] = "export"
    return found
