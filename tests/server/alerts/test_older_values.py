"""What was stored or exported when a recompile was an `error`, and an export's layer a guess."""

import json
import uuid
from functools import reduce

import pytest
from alembic import op
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import func, select, update

from compilewatch_common.explanations import Culprit, Explanation
from compilewatch_common.signatures import symptom
from compilewatch_common.variants import Variant, VariantReport
from compilewatch_server.db.engine import Database, alembic_config
from compilewatch_server.db.models import (
    Base,
    BisectionRow,
    BugRow,
    BuildRow,
    ChangeRow,
    CommitRunRow,
    ExplanationRow,
    RunRow,
    now,
)
from compilewatch_server.db.models.checks import CheckItemRow, CheckRow
from compilewatch_server.operations.exporting import export_lines
from compilewatch_server.operations.importing import import_lines
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.explanations import add_explanation
from compilewatch_server.store.variations import add_variation
from tests.server.alerts.story import NEW, OLD, deliver, publish, run
from tests.support.factories import list_builds, write_bug

RECOMPILE = symptom("max_graphs")._asdict()
FAILURES = {
    **dict.fromkeys("abc", ({"reported_kind": "error", "max_graphs": 1}, RECOMPILE)),
    "breaks": ({"max_graph_breaks": 0}, symptom("max_graph_breaks")._asdict()),
    "slow": ({"reported_kind": "timeout", "max_slowdown": 2}, symptom("max_slowdown")._asdict()),
    "compiling": ({"max_compile_ratio": 2}, symptom("max_compile_ratio")._asdict()),
    "warns": (
        {"reported_warning": "old"},
        {
            "kind": "warning",
            "signature": "breaks reported_warning [export]",
            "way": "export",
            "layer": "export",
        },
    ),
    "raises": ({}, {"kind": "error", "signature": "KeyError: breaks max_graphs", "layer": "dynamo"}),
}
REWORDED = "runs commit_runs changes explanations variations check_items summaries standings".split()
OLD_WORDS = {
    **dict.fromkeys(("recompile", "graph_break", "warning"), "error"),
    **dict.fromkeys(("slow_compile", "slow_call"), "timeout"),
}
OLD_TEXT = {f'kind": "{new}"': f'kind": "{old}"' for new, old in OLD_WORDS.items()} | {
    '"layer": "export"': '"layer": "aotautograd"'
}


def as_before(document):
    return json.loads(reduce(lambda text, pair: text.replace(*pair), OLD_TEXT.items(), json.dumps(document)))


@pytest.fixture
def regress(service):
    """Returns a function that has each failure come on a new build, with an explanation and a variant."""
    for name, (meta, _) in FAILURES.items():
        write_bug(service, name, reported_error=None, **meta)
    list_builds(service, [OLD])

    def play():
        run(service, OLD, "P", *FAILURES)
        publish(service)
        for name, (_, failure) in FAILURES.items():
            run(service, NEW, "F", name, **failure)
            found = {
                "verdict": "fail",
                "reason": "",
                "kind": failure["kind"],
                "signature": failure["signature"],
            }
            explanation = Explanation(**found, culprit=Culprit(layer=failure.get("layer")))
            variants = VariantReport(
                verdict="pass", reason="", variants=[Variant(**found, change="", script="")]
            )
            with service.database.write() as session:
                revision = session.get_one(BugRow, name).revision
                build = session.scalar(select(BuildRow.id).filter_by(version=NEW))
                place = {
                    "id": uuid.uuid4().hex,
                    "bug_id": name,
                    "revision": revision,
                    "build_id": build,
                    "finished_at": now(),
                }
                content = explanation.model_dump(mode="json")
                add_explanation(
                    session, ExplanationRow(**place, signature=failure["signature"], content=content)
                )
                add_variation(session, variants, **place)
                mark_for_assessment(session, [name])
        service.assess()

    return play


def add_commit_run_and_check(session):
    run = session.scalars(select(RunRow).filter_by(bug_id="warns", verdict="fail")).first()
    session.add(CommitRunRow(commit="c", **{c.name: getattr(run, c.name) for c in RunRow.__table__.columns}))
    session.add(CheckRow(id="c", token="t", build_id=run.build_id, files={}, notes=[], expires_at=now()))
    session.flush()
    outcomes = {"attempts": {"1": FAILURES["warns"][1]}, "stored": RECOMPILE}
    session.add(CheckItemRow(check_id="c", bug="a", revision="r", title="", position=0, needs=[], **outcomes))


def rows(service):
    with service.database.read() as session:
        found = {
            name: session.execute(select(Base.metadata.tables[name])).all()
            for name in (*REWORDED, "bisections", "events", "notices")
        }
        found["bugs"] = session.execute(select(BugRow.id, BugRow.revision, BugRow.meta)).all()
    assert [name for name in found if not found[name]] == []
    return {name: sorted(each, key=str) for name, each in found.items()}


def set_back(session):
    """Reword the rows, and join the three recompiles as one exception."""
    for table in Base.metadata.sorted_tables:
        for row in session.execute(select(table)).mappings().all():
            worded = {
                name: value
                for name, value in row.items()
                if name in ("kind", "layer") or isinstance(value, dict)
            }
            if (old := as_before(worded)) != worded:
                its = update(table).where(*(key == row[key.name] for key in table.primary_key))
                session.execute(its.values(old))
    first = select(func.min(ChangeRow.id)).scalar_subquery()
    joined = update(ChangeRow).filter_by(signature="breaks max_graphs")
    session.execute(joined.values(cause=func.replace(ChangeRow.cause, "recompile", "error"), cause_id=first))


def test_an_upgrade_renames_stored_values_and_tells_nothing_again(service, client, bearer, hook, regress):
    hook.subscribe(client, bearer)
    regress()
    with service.database.write() as session:
        add_commit_run_and_check(session)
    deliver(service)
    expected, told = rows(service), list(hook.digests)
    assert [change["type"] for digest in told for change in digest["changes"]] == ["regressed"] * 8

    with service.database.write() as session:
        set_back(session)
    assert {name for name, each in rows(service).items() if each != expected[name]} == {"bugs", *REWORDED}
    upgrade(service)
    service.assess()
    deliver(service)
    assert (rows(service), hook.digests) == (expected, told)


def test_an_upgrade_has_a_borrowed_commit_searched_for_anew(service, regress):
    regress()
    with service.database.write() as session:
        set_back(session)
        follows = ChangeRow.cause_id != ChangeRow.id
        borrowers = session.scalars(select(BisectionRow).join(ChangeRow).where(follows)).all()
        for row in borrowers:
            row.finding = row.finding | {"searched_with": "another"}
    upgrade(service)
    with service.database.read() as session:
        due = set(session.scalars(select(BisectionRow.id).where(BisectionRow.retry_at <= now())))
    assert due == {row.id for row in borrowers} != set()


def upgrade(service):
    with (
        service.database.write() as session,
        Operations.context(MigrationContext.configure(session.connection())),
    ):
        scripts = ScriptDirectory.from_config(alembic_config(session.connection()))
        op.rename_table("commit_runs", "trials")  # As it was called then.
        scripts.get_revision("0013").module.upgrade()
        op.rename_table("trials", "commit_runs")


@pytest.mark.database("sqlite")
@pytest.mark.parametrize("version", [1, 2])
def test_an_older_export_is_read_with_todays_values(service, regress, tmp_path, version):
    def exported(database):
        with database.read() as session:
            return [json.loads(line) for line in export_lines(session, "")]

    regress()
    header, *records = exported(service.database)
    old = as_before([header | {"version": version}, *(records if version == 2 else records[:-1])])
    kinds = {record.get("kind") for record in old}
    (tmp_path / "elsewhere").mkdir()
    elsewhere = Database(tmp_path / "elsewhere")
    import_lines(elsewhere, map(json.dumps, old), "old.jsonl", tmp_path)
    assert (kinds, exported(elsewhere)) == ({None, "error", "timeout"}, [header, *records])
