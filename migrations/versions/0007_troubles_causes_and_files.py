"""Troubles of builds, shared causes, bugs' files, and platforms that outlast a compiler's patch"""

import hashlib
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_TIME = sa.DateTime(timezone=True)
_OF_A_RUN = dict.fromkeys(("way", "trouble", "build_error"), sa.Text())
_NULLABLE: dict[str, dict[str, Any]] = {
    "bugs": {"folder": sa.Text(), "problem": sa.Text()},
    "channels": {"variant": sa.Text()},
    "builds": dict.fromkeys(("trouble", "trouble_reason", "build_error"), sa.Text())
    | dict.fromkeys(("wheels_added_at", "troubled_at", "blind_until"), _TIME),
    "runs": _OF_A_RUN,
    "trials": _OF_A_RUN,
    "changes": {"cause": sa.Text(), "cause_id": sa.Integer()},
    "bisections": {"retry_at": _TIME},
    "fleet_members": {"machine": sa.Text()},
}
_STALLS = ("rate limit is used up", "could not be reached", "The clone could not be read", "The clone lacks")


def upgrade() -> None:
    for table, columns in _NULLABLE.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    for table, name in (("bugs", "files"), ("revisions", "files"), ("summaries", "seen_on")):
        op.add_column(table, sa.Column(name, sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("points", sa.Column("harness_version", sa.Integer(), nullable=False, server_default="1"))
    for table, name in (("changes", "cause"), ("changes", "cause_id"), ("bisections", "retry_at")):
        op.create_index(op.f(f"ix_{table}_{name}"), table, [name])
    _create("model_commits", ["name"], {"commit": sa.Text()})
    _create("digest_aliases", ["digest"], {"stored_as": sa.Text()})
    _create("problems", ["kind", "subject"], {"cause": sa.Text(), "since": _TIME})
    _create(
        "outlines",
        ["bug_id"],
        {"key": sa.Text(), "answer": sa.JSON(), "histories": sa.LargeBinary()},
        sa.ForeignKeyConstraint(["bug_id"], ["bugs.id"], name=op.f("fk_outlines_bug_id")),
    )
    _join_series("platform", ("vector_isa", "gpu"))
    _join_series("hardware", ("cpu", "vector_isa", "gpu"))
    stalled = " OR ".join(f"CAST(finding AS TEXT) LIKE '%{words}%'" for words in _STALLS)
    op.execute(f"UPDATE bisections SET retry_at = ended_at WHERE stage = 'done' AND ({stalled})")
    op.execute("UPDATE bugs SET news = news + 1")


def _create(table: str, keys: list[str], columns: dict[str, Any], *constraints: sa.Constraint) -> None:
    every = dict.fromkeys(keys, sa.Text()) | columns
    op.create_table(
        table,
        *(sa.Column(name, kind, nullable=False) for name, kind in every.items()),
        sa.PrimaryKeyConstraint(*keys, name=op.f(f"pk_{table}")),
        *constraints,
    )


def _join_series(column: str, facts: tuple[str, ...]) -> None:
    """Give runs whose compilers differ only by a patch the digest of the latest, and keep it for new runs."""
    connection = op.get_bind()
    environments = sa.table("environments", sa.column("id"), sa.column("facts", sa.JSON()))
    known = {row.id: row.facts for row in connection.execute(sa.select(environments))}
    latest_first = f"SELECT {column}, min(environment_id) FROM runs GROUP BY 1 ORDER BY max(finished_at) DESC"
    aliases: dict[str, str] = {}
    for stored, key in connection.execute(sa.text(latest_first)).all():
        compiler = known[key].get("compiler")
        release = re.match(r".*?\d+\.\d+", " ".join(re.sub(r"\(.*?\)", "", compiler or "").split()))
        values = (release[0] if release else compiler, *map(known[key].get, facts))
        kept = aliases.setdefault(hashlib.sha256(repr(values).encode()).hexdigest()[:12], stored)
        for table in ("runs", "trials") if kept != stored else ():
            joined = sa.text(f"UPDATE {table} SET {column} = :kept WHERE {column} = :stored")
            connection.execute(joined, {"kept": kept, "stored": stored})
    for digest, stored in aliases.items():
        alias = sa.text("INSERT INTO digest_aliases (digest, stored_as) VALUES (:digest, :stored)")
        connection.execute(alias, {"digest": digest, "stored": stored})
