"""Blind and broken builds, failed assessments and lost folders: each is listed, and none misleads."""

import json
from datetime import timedelta

import pytest
from sqlalchemy import select

from compilewatch_common.errors import Conflict
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.targets import Wheel
from compilewatch_server.catalog import submissions
from compilewatch_server.db.models import BugRow, BuildRow, ChangeRow, RunRow, StandingRow, now
from compilewatch_server.operations.exporting import export_lines
from compilewatch_server.results import derivation
from compilewatch_server.store import freshness, problems
from compilewatch_server.work.discovery import Listed
from compilewatch_server.work.polling import store_listing
from tests.server.alerts import story
from tests.support.factories import (
    CODE,
    FINDINGS,
    OTHER,
    build_spec,
    list_builds,
    store,
    store_history,
    write_bug,
)
from tests.support.loops import ends_well, one_machine, planned, reply_at_once

OLD, NEW, NEWER = (f"2.9.0.dev{day}" for day in range(3))
pytestmark = pytest.mark.database("sqlite", scenario="postgresql")
sqlite_only = pytest.mark.database("sqlite")


def column(service, attribute):
    with service.database.read() as session:
        return session.scalars(select(attribute)).all()


def standing(service):
    with service.database.read() as session:
        return problems.standing(session)


@pytest.fixture
def sweep(service, tmp_path):
    """Lists one more nightly, and sweeps 14 bugs as a newly started process would."""
    for number in range(14):
        (service.settings.own_catalog / f"bug{number:02}.py").write_text(CODE)
    service.catalog.refresh()

    def run(version, letters, **fields):
        def run_job(job, _):
            found = letters if job.target.build.version == version else "F" * 14
            outcomes = [
                Outcome(**FINDINGS[found[int(t.bug.id[3:])]], fresh=t.fresh, **fields) for t in job.tasks
            ]
            reply_at_once(service, job.tasks, outcomes)

        (tmp_path / f"torch-{version}-py3-none-any.whl").touch()
        return ends_well(
            one_machine(service, run_job, [ChannelSettings(name="nightly", index=str(tmp_path))])
        )

    assert run(OLD, "F" * 14)
    return run


@pytest.mark.parametrize("letters", ["E" * 14, "SSSSSEEEEEFFFP"])
def test_a_build_where_most_bugs_stop_compiling_is_blind_until_they_compile_again(service, sweep, letters):
    assert not sweep(NEW, letters)
    [problem] = standing(service)
    assert (problem.kind, problem.build, problem.is_latest) == ("blind", NEW, True)
    assert f"of the 14 bugs that compiled on {OLD}" in problem.text
    assert (set(column(service, StandingRow.status)), column(service, ChangeRow.id)) == ({"failing"}, [])
    assert {"infra": 14} in column(service, BuildRow.tally)
    with service.database.read() as session:
        exported = [json.loads(line) for line in export_lines(session, "")]
    assert {record["verdict"] for record in exported if record.get("build") == NEW} == {"infra"}

    assert not sweep(NEW, letters)
    assert column(service, ChangeRow.id) == []
    assert sweep(NEW, "F" * 13 + "P")
    assert (standing(service), column(service, ChangeRow.bug_id)) == ([], ["bug13"])
    assert {"fail": 13, "pass": 1} in column(service, BuildRow.tally)


@sqlite_only
def test_nine_bugs_that_stop_compiling_make_no_build_blind(service, sweep):
    assert sweep(NEW, "S" * 9 + "F" * 5)
    assert standing(service) == []


@pytest.fixture
def two_dozen(service):
    """Adds 24 bugs that fail on the oldest of three listed nightlies."""
    bugs = [f"bug{number:02}" for number in range(24)]
    for bug in bugs:
        (service.settings.own_catalog / f"{bug}.py").write_text(CODE)
    service.catalog.refresh()
    list_builds(service, [OLD, NEW, NEWER], "nightly")
    story.run(service, OLD, "F", *bugs, attempts=2, channel="nightly")
    return bugs


@sqlite_only
def test_the_few_bugs_that_a_bisection_runs_make_no_build_blind(service, two_dozen):
    for build in (NEWER, NEW):
        story.run(service, build, "E", *two_dozen[:11], attempts=1, channel="nightly")
        assert standing(service) == []


@sqlite_only
def test_a_build_is_not_held_against_one_on_which_few_bugs_ran(service, two_dozen):
    story.run(service, NEW, "F", *two_dozen[:11], attempts=1, channel="nightly")
    story.run(service, NEWER, "S", *two_dozen[:11], attempts=1, channel="nightly")
    assert standing(service) == []
    story.run(service, NEWER, "S", *two_dozen[11:13], attempts=1, channel="nightly")
    [problem] = standing(service)
    assert f"13 of the 24 bugs that compiled on {OLD}" in problem.text


@sqlite_only
@pytest.mark.parametrize(("letter", "first"), [("P", "bug00"), ("E", "bug03")])
def test_no_fix_is_confirmed_ahead_of_the_other_bugs_on_a_build_that_looks_blind(
    service, two_dozen, letter, first
):
    story.run(service, NEWER, letter, *two_dozen[:3], attempts=1, channel="nightly")
    channel = ChannelSettings(name="nightly", index="https://index.invalid", backfill=1)
    runs = [
        run for batch in planned(service, channel) if batch.build.version == NEWER for run in batch.orders
    ]
    assert (runs[0].bug_id, {run.bug_id for run in runs}) == (first, set(two_dozen))


@sqlite_only
@pytest.mark.parametrize("trouble", ["blind", "broken", "unsupported"])
def test_a_build_that_fails_its_proof_is_listed_until_it_passes(service, sweep, trouble):
    assert not sweep(NEW, "I" * 14, trouble=trouble, reason="the whole cause")
    assert [(p.kind, p.text.endswith(": the whole cause")) for p in standing(service)] == [(trouble, True)]
    assert sweep(NEW, "F" * 14)
    assert standing(service) == []


@sqlite_only
def test_a_broken_pytorch_is_one_problem_and_one_cause_and_other_bugs_are_judged(service, sweep):
    def run(version, letters, **fields):
        assert sweep(version, letters, **fields)
        with service.database.read() as session:
            changes = session.scalars(select(ChangeRow).filter_by(after=version))
            return sorted((change.type, change.cause_id is not None) for change in changes)

    assert run(NEW, "O" * 12 + "FP", build_error=OTHER) == [("changed", True)] * 12 + [("fixed", False)]
    assert [problem.text for problem in standing(service)] == [f"PyTorch is broken in nightly {NEW}: {OTHER}"]
    assert len(set(filter(None, column(service, ChangeRow.cause_id)))) == 1
    list_builds(service, [OLD, NEW, NEWER], "nightly")
    store(service, NEWER, "F", "bug00", "nightly")
    assert standing(service) == []


def test_an_assessment_that_raises_stops_no_other_and_is_tried_again(service, monkeypatch, tmp_path):
    def store_changes(session, analysis):
        if analysis.bug.id == "bad":
            raise ZeroDivisionError("division by zero")
        return usual(session, analysis)

    def run_job(job, reporter):
        for task in job.tasks:
            reporter.result(task, Outcome(**FINDINGS["P"]))

    usual = derivation.store_changes
    monkeypatch.setattr(derivation, "store_changes", store_changes)
    for name in ("also", "bad", "good"):
        (service.settings.own_catalog / f"{name}.py").write_text(CODE)
    service.catalog.refresh()
    (tmp_path / "torch-2.5.0-py3-none-any.whl").touch()
    loop = one_machine(service, run_job, [ChannelSettings(name="release", index=str(tmp_path))])
    assert (ends_well(loop), sorted(column(service, RunRow.bug_id))) == (False, ["also", "good"])
    [problem] = standing(service)
    assert (problem.bug, problem.text.endswith("ZeroDivisionError: division by zero")) == ("bad", True)

    monkeypatch.undo()
    derivation.retry_failed(service.database)
    assert (ends_well(loop), standing(service), len(column(service, RunRow.id))) == (True, [], 3)


def test_a_catalog_folder_that_vanishes_keeps_its_bugs(service):
    folder = write_bug(service).parent
    away = folder.rename(folder.with_name("away"))
    service.catalog.refresh()
    assert column(service, BugRow.is_tracked) == [True]
    assert [problem.text for problem in standing(service)] == [
        "In the catalog, bugs: this folder is gone or cannot be read; its bugs (1) are kept as they were"
    ]
    (away / "bug.py").unlink()
    away.rename(folder)
    service.catalog.refresh()
    assert (column(service, BugRow.is_tracked), standing(service)) == ([False], [])


@sqlite_only
def test_an_empty_folder_in_the_catalogs_place_keeps_its_bugs_too(service):
    folder = write_bug(service).parent
    away = folder.rename(folder.with_name("away"))
    folder.mkdir()
    service.catalog.refresh()
    assert (column(service, BugRow.is_tracked), [p.kind for p in standing(service)]) == ([True], ["catalog"])
    away.rename(folder)
    service.catalog.refresh()
    assert (column(service, BugRow.is_tracked), standing(service)) == ([True], [])


@sqlite_only
def test_a_submission_does_not_put_a_new_folder_in_the_place_of_a_lost_one(service):
    folder = write_bug(service).parent
    folder.rename(folder.with_name("away"))
    draft = submissions.draft(service.settings, CODE.replace("sin", "cos"), None)
    with pytest.raises(Conflict, match="own folder is gone"):
        submissions.submit(service.catalog, draft, preview=False)
    assert (folder.exists(), column(service, BugRow.is_tracked)) == (False, [True])


def test_a_recorded_problem_keeps_its_date_until_it_is_cleared(service):
    for text in ("GitHub answered 500", "GitHub answered 401"):
        dates = [problem.since for problem in standing(service)]
        with service.database.write() as session:
            problems.report(session, "github", "sync", text)
    assert [(problem.text, problem.since) for problem in standing(service)] == [(text, *dates)]
    with service.database.write() as session:
        problems.clear(session, "github")
    assert standing(service) == []


@sqlite_only
def test_an_unreachable_channel_is_listed_while_it_is_configured(service, tmp_path):
    assert not ends_well(
        one_machine(service, None, [ChannelSettings(name="gone", index=str(tmp_path / "gone"))])
    )
    assert [problem.channel for problem in standing(service)] == ["gone"]
    assert ends_well(one_machine(service, None, []))
    assert standing(service) == []


@sqlite_only
@pytest.mark.parametrize(("cpu_age", "is_named"), [(0, True), (5, False)])
def test_a_cuda_channel_that_alone_goes_quiet_names_its_variant_and_the_setting(service, cpu_age, is_named):
    with service.database.write() as session:
        for name, variant, age in (("nightly-cpu", "cpu", cpu_age), ("nightly-cuda", "cu132", 5)):
            wheel = Wheel(filename=f"torch-{OLD}+{variant}-py3-none-any.whl", url="")
            listed = Listed(build_spec(OLD, name, wheels=[wheel]), now() - timedelta(days=age))
            store_listing(session, ChannelSettings(name=name), [listed])
        warning = freshness.channels(session)[1].warning
    assert warning.startswith("nightly-cuda has had no new build for 5 days.")
    assert ("retired the CUDA variant cu132" in warning and "`index`" in warning) == is_named


@sqlite_only
@pytest.mark.parametrize(
    ("later", "status"),
    [
        ("g++ (Debian 12.2.0-14+deb12u1) 12.2.0", "fixed"),
        ("g++ (GCC) 12.2.1 20221121 (Red Hat 12.2.1-4)", "fixed"),
        ("g++ (Debian 12.3.0-1) 12.3.0", "unknown"),
    ],
)
def test_only_a_compilers_major_and_minor_version_make_a_platform(service, later, status):
    write_bug(service)
    store_history(service, {"2.5.0": "FF"}, environment=Environment(compiler="g++ (Debian 12.2.0-14) 12.2.0"))
    store_history(service, {"2.6.0": "PPP"}, environment=Environment(compiler=later))
    assert column(service, StandingRow.status) == [status]
    assert len(set(column(service, RunRow.hardware))) == (1 if status == "fixed" else 2)
