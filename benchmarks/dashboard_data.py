"""Generated history for the dashboard's benchmark.

Fifty different bugs are stored and assessed by the real code. Each is then copied, with all that was
derived from it, as often as it takes. Runs lie in the order of their builds, as they would have arrived.
"""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import product
from typing import Any

from sqlalchemy import Connection, Table, Text, delete, func, insert, literal_column, select, text, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata, render_bug
from compilewatch_common.outcomes import Environment, Timings
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.analysis.findings import Commit, Finding
from compilewatch_server.app.service import Service
from compilewatch_server.db.models import (
    Base,
    BisectionRow,
    BugRow,
    BuildRow,
    ChannelRow,
    EnvironmentRow,
    SummaryRow,
    now,
)
from compilewatch_server.results import changes
from compilewatch_server.store import logs
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.store.outlines import outline_row
from compilewatch_server.store.run_cache import cache_runs, store_cache

ORIGINALS = 50
CHANNELS = {"nightly-cpu": "cpu", "nightly-cuda": "cuda"}
ENVIRONMENT = Environment(python="3.12.4", compiler="g++ 12.2", cpu="EPYC", vector_isa="avx2")
_TABLES = Base.metadata.tables
_CODE = "import torch\n\n" + "".join(f"x{n} = torch.compile(torch.sin)(torch.ones({n}))\n" for n in range(20))
_WORDS = "lowering guard stride reduction dtype autograd buffer symbolic fusion index view mutation".split()
_PASS = {"verdict": "pass", "kind": None, "signature": None, "layer": None, "graphs": 1, "graph_breaks": 0}


def bug_id(original: int, copy: int) -> str:
    return f"pt{copy:03}{original:03}"


def nightly(number: int, day: datetime) -> str:
    return f"2.{6 + number // 90}.0.dev{day:%Y%m%d}"


def timings(chance: random.Random, work: float) -> dict[str, Any]:
    """Make up the timings of a run whose compiling takes about so many calls."""
    calls = round(work * chance.lognormvariate(0, 0.0005))
    dynamo, aotautograd = calls // 5, calls // 4
    eager, compiled = 4e-4 * chance.lognormvariate(0, 0.06), 2e-4 * chance.lognormvariate(0, 0.06)
    return Timings(
        compile_work=calls,
        dynamo_work=dynamo,
        aotautograd_work=aotautograd,
        inductor_work=calls - dynamo - aotautograd,
        export_work=0,
        kernels=1 + round(work / 1e6),
        code_bytes=round(work / 1e4) * 50,
        compile=work / 3e5 * chance.lognormvariate(0, 0.06) if chance.random() < 0.1 else None,
        eager=eager,
        eager_spread=eager / 20,
        compiled=compiled,
        compiled_spread=compiled / 20,
        call_ratio=compiled / eager,
        call_ratio_spread=compiled / eager / 20,
        peak_memory=chance.randrange(400_000_000, 450_000_000),
    ).model_dump()


def generate(settings: Settings, bugs: int, nights: int) -> None:
    copies = range(bugs // ORIGINALS)
    _write_bugs(settings, copies[:1])
    service = Service(settings)
    with service.database.write() as session:
        _store_originals(session, nights)
    service.assess()
    with service.database.write() as session:
        _finish_bisections(session)
    _write_bugs(settings, copies[1:])
    service.catalog.refresh()
    with service.database.write() as session:
        _copy_small_tables(session.connection(), copies)
        _copy_large_tables(session.connection(), copies)
        session.execute(update(BugRow).values(assessed_version=BugRow.input_version))
        _cache_all(session)
    if not service.database.is_sqlite:
        # What autovacuum would have done over the two years.
        connection: Any = service.database.engine.raw_connection().driver_connection
        connection.autocommit = True
        connection.execute("VACUUM ANALYZE")
        connection.close()
    service.database.engine.dispose()


def _cache_all(session: Session) -> None:
    """Store each bug's run cache and outline. Copies of one bug are neighbours on disk, so go together."""
    builds = known_builds(session)
    for bug in sorted(session.scalars(select(BugRow)), key=lambda bug: bug.id[-3:]):
        cache, found = cache_runs(session, bug)
        store_cache(session, cache)
        session.merge(outline_row(bug, found, builds))


def failure(original: int) -> dict[str, Any]:
    words = " ".join(random.Random(original).sample(_WORDS, 6))
    signature = f"AssertionError at _inductor/part{original}.py:step: {words}"
    return _PASS | {"verdict": "fail", "kind": "error", "signature": signature, "layer": "inductor"}


def _write_bugs(settings: Settings, copies: range) -> None:
    for copy, original in product(copies, range(ORIGINALS)):
        chance, name = random.Random(original), bug_id(original, copy)
        meta = Metadata(
            title=f"[inductor] Wrong {' '.join(chance.sample(_WORDS, 7))}",
            upstream=f"pytorch/pytorch#{name[2:]}",
            upstream_state=chance.choice(["open", "closed"]),
            labels=chance.sample(_WORDS, 2),
            devices=["cpu", "cuda"],
            reported_error=failure(original)["signature"],
        )
        (settings.own_catalog / f"{name}.py").write_text(render_bug(meta, f"{_CODE}print({original})"))


def _attempts(original: int, nights: int, chance: random.Random) -> Iterator[tuple[int, dict[str, Any]]]:
    """Up to four changes of verdict and a few skips. A fifth's work rises twice, once on the last night."""
    own = random.Random(original)
    turns = own.sample(range(3, nights - 2, 3), own.randrange(5))
    if original % 25 == 1:
        turns.append(nights - 1)
    rises = [own.randrange(1, nights - 1), nights - 1] if original % 5 == 0 else []
    work = own.uniform(3e5, 5e6)
    for night in range(nights):
        fails = (original + sum(turn <= night for turn in turns)) % 2
        is_edge = night in turns or night + 1 in turns
        is_repeated = night in rises or night + 1 in rises
        for number in range(6 if is_edge else 3 if is_repeated else 1):
            found = failure(original) if fails else _PASS
            if not (is_edge or is_repeated) and chance.random() < 0.005:
                found = _PASS | {"verdict": "skip"}
            measured = timings(chance, work * 1.05 ** sum(rise <= night for rise in rises))
            yield night, found | {"fresh": number == 1, "timings": measured}


def _store_originals(session: Session, nights: int) -> None:
    today, chance = now().replace(hour=0, minute=0, second=0, microsecond=0), random.Random(0)
    days = [today - timedelta(days=nights - night) for night in range(nights)]
    session.add(EnvironmentRow(id="generated", facts=ENVIRONMENT.model_dump()))
    session.add_all(
        ChannelRow(name=n, device=d, polled_at=now(), reached_at=now()) for n, d in CHANNELS.items()
    )
    session.flush()
    builds = {
        (channel, night): BuildRow(
            channel=channel,
            version=nightly(night, day),
            index="https://index.invalid",
            listed=night >= nights - 60,
            commit=f"{night:040x}",
            published_at=day,
        )
        for (night, day), channel in product(enumerate(days), CHANNELS)
    }
    session.add_all(builds.values())
    session.flush()
    usual = {
        **{"harness_version": HARNESS_VERSION, "probe": False, "imported": False},
        **{"platform": ENVIRONMENT.platform, "hardware": ENVIRONMENT.hardware, "environment_id": "generated"},
        "log_id": logs.store(session, ["A generated run.\n"])[0],
    }
    for original, channel in product(range(ORIGINALS), CHANNELS):
        bug = session.get_one(BugRow, bug_id(original, 0))
        rows = [
            usual
            | found
            | {"bug_id": bug.id, "revision": bug.revision, "build_id": builds[channel, night].id}
            | {"id": f"{builds[channel, night].id:05x}{chance.getrandbits(96):024x}000"}
            | {"finished_at": days[night] + timedelta(hours=9, seconds=number)}
            | {"reason": found["signature"] or "The compiled result matches eager."}
            for number, (night, found) in enumerate(_attempts(original, nights, chance))
        ]
        session.connection().execute(insert(_TABLES["runs"]), rows)
        mark_for_assessment(session, [bug.id])


def _finish_bisections(session: Session) -> None:
    """Each ends with a list of a day's commits, which is the longest kind of finding."""
    commits = [
        Commit(sha=f"{n:040x}", title=" ".join(_WORDS[:8]), url=f"https://github.invalid/commit/{n:040x}")
        for n in range(40)
    ]
    for row in session.scalars(select(BisectionRow).filter_by(stage="commits")).all():
        finding = Finding.model_validate(row.finding | {"commits": commits, "commit_count": len(commits)})
        changes.record_finding(session, row, finding, "done")


def _copy_small_tables(connection: Connection, copies: range) -> None:
    def rows(name: str) -> list[dict[str, Any]]:
        return [dict(row) for row in connection.execute(select(_TABLES[name])).mappings()]

    def copied(row: dict[str, Any], copy: int) -> dict[str, Any]:
        row = dict(row)
        if old := row.get("bug_id"):
            row["bug_id"] = new = bug_id(int(old[-3:]), copy)
            row |= {key: row[key].replace(old[2:], new[2:]) for key in row.keys() & {"text", "upstream"}}
        return row | {key: f"{row[key][:-3]}{copy:03}" for key in row.keys() & {"run_id"}}

    # The copies were assessed when their files were loaded, without any runs.
    connection.execute(delete(SummaryRow).where(SummaryRow.bug_id.not_like("pt000%")))
    for name in ("summaries", "standings", "needs"):
        if more := [copied(row, copy) for row in rows(name) for copy in copies[1:]]:
            connection.execute(insert(_TABLES[name]), more)
    for build in rows("builds"):
        tally = {mark: count * len(copies) for mark, count in build["tally"].items()}
        connection.execute(update(BuildRow).filter_by(id=build["id"]).values(tally=tally))
    # Changes are numbered again, in the order of their builds.
    stored = {name: rows(name) for name in ("events", "bisections", "changes")}
    order = sorted(stored["changes"], key=lambda change: change["after"][-8:])
    numbers = {key: n for n, key in enumerate(product([change["id"] for change in order], copies), 1)}
    for name in stored:
        connection.execute(delete(_TABLES[name]))
    for name, found in reversed(stored.items()):
        key = "id" if name == "changes" else "change_id"
        more = [copied(row, copy) | {key: numbers[row[key], copy]} for row in found for copy in copies]
        for row in more:
            if row.get("cause_id"):
                row["cause_id"] = numbers[row["cause_id"], 0]
        more.sort(key=lambda row: (row[key], row["id"]))
        connection.execute(insert(_TABLES[name]), [row | {"id": n} for n, row in enumerate(more, 1)])
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.setval(f"{name}_id_seq", len(more))))


def _copy_large_tables(connection: Connection, copies: range) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    # On PostgreSQL this spares nine million checks of foreign keys.
    hurry = "PRAGMA cache_size = -1000000" if is_sqlite else "SET LOCAL session_replication_role = replica"
    connection.execute(text(hurry))
    connection.execute(text("CREATE TEMPORARY TABLE copies (digits TEXT)"))
    connection.execute(text("INSERT INTO copies VALUES (:digits)"), [{"digits": f"{n:03}"} for n in copies])
    # SQLite keeps points by their key, whatever order they came in.
    _copy(connection, _TABLES["runs"], "id", "build_id, id")
    _copy(connection, _TABLES["points"], "run_id", "bug_id, build_id" if is_sqlite else "build_id, bug_id")


def _copy(connection: Connection, table: Table, run_id: str, order: str) -> None:
    connection.execute(
        text(f"CREATE TEMPORARY TABLE originals AS SELECT * FROM {table.name} ORDER BY {order}")
    )
    for index in table.indexes:
        index.drop(connection)
    connection.execute(
        delete(table) if connection.dialect.name == "sqlite" else text(f"TRUNCATE {table.name}")
    )
    changed = {"bug_id": "'pt' || digits || substr(bug_id, 6)", run_id: f"substr({run_id}, 1, 29) || digits"}
    names = table.columns.keys()
    # Both databases keep the left table of this join as the outer loop, and so keep its order.
    source = select(*(literal_column(changed.get(name, name), Text) for name in names))
    connection.execute(
        insert(table).from_select(names, source.select_from(text("originals CROSS JOIN copies")))
    )
    connection.execute(text("DROP TABLE originals"))
    for index in table.indexes:
        index.create(connection)
