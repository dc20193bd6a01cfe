"""Changes, events and bisections in the database, with a worker that follows a script."""

import json
import random

import pytest
from sqlalchemy import select

from compilewatch import bisect
from compilewatch_common.errors import CompilewatchError, Conflict
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.app.standalone import bisect_alone
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, ChangeRow, EventRow, RunRow
from compilewatch_server.results import derived_rows, requested
from compilewatch_server.store import run_cache
from compilewatch_server.work import retries
from tests.support.factories import BUG, FINDINGS, list_builds, store, store_history, write_bug
from tests.support.loops import one_machine
from tests.support.wheels import stand_in

pytestmark = pytest.mark.database("sqlite", scenario="postgresql")

DAYS = [f"2.9.0.dev{day}" for day in range(16)]
SURE = {"2.5.0": "FFFFF", "2.6.0": "PPPPPP"}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(retries, "QUICK_RETRIES", [wait * 0 for wait in retries.QUICK_RETRIES])


class Scripted:
    """Each bug's script has one letter per build."""

    def __init__(self, versions=DAYS, compiler="g++ 12", jobs=1000, **scripts):
        self.versions, self.compiler, self.scripts, self.jobs, self.builds = (
            versions,
            compiler,
            scripts,
            jobs,
            [],
        )

    def __call__(self, job, reporter):
        if len(self.builds) == self.jobs:
            raise KeyboardInterrupt
        self.builds.append(self.versions.index(job.target.build.version))
        for task in job.tasks:
            finding = FINDINGS[self.scripts[task.bug.id][self.builds[-1]]]
            outcome = Outcome(**finding, fresh=task.fresh, environment=Environment(compiler=self.compiler))
            reporter.result(task, outcome)


def rows(service, table):
    with service.database.read() as session:
        return session.scalars(select(table).order_by(table.id)).all()


def changes(service):
    return [(row.id, row.type, row.before, row.after, row.state) for row in rows(service, ChangeRow)]


def finding(service, index=0):
    return Finding.model_validate(rows(service, BisectionRow)[index].finding)


def two_nights(service, worker):
    """Runs the oldest nightly, and then the newest once all are listed."""
    for name in worker.scripts:
        write_bug(service, name)
    for listed in (DAYS[:1], DAYS):
        channel = list_builds(service, listed, "nightly", backfill=1)
        one_machine(service, worker, [channel]).finish()
    return channel


def test_a_change_keeps_its_id_from_found_to_final(service):
    two_nights(service, Scripted(bug="P" * 11 + "F" * 5))
    assert changes(service) == [(1, "regressed", DAYS[10], DAYS[11], "final")]
    events = rows(service, EventRow)
    assert [event.type for event in events] == ["found", *["narrowed"] * 4, "final"]
    assert (events[0].before, events[0].after, rows(service, ChangeRow)[0].signature) == (
        DAYS[0],
        DAYS[15],
        BUG,
    )
    assert (finding(service).conclusion, finding(service).confidence > 0.99) == ("adjacent", True)


def test_bisections_share_builds_and_survive_a_restart(service):
    scripts = {"one": "F" * 9 + "P" * 7, "two": "P" * 9 + "F" * 7}
    first, second = Scripted(jobs=6, **scripts), Scripted(**scripts)
    with pytest.raises(KeyboardInterrupt):
        two_nights(service, first)
    assert {state for *_, state in changes(service)} == {"narrowing"}
    one_machine(service, second, [list_builds(service, DAYS, "nightly", backfill=1)]).finish()
    assert changes(service) == [(1, "fixed", *DAYS[8:10], "final"), (2, "regressed", *DAYS[8:10], "final")]
    assert len(set(first.builds + second.builds)) == 2 + 4


def test_a_bisection_goes_ahead_of_backfill(service):
    write_bug(service)
    worker = Scripted(bug="PP" + "F" * 14)
    one_machine(service, worker, [list_builds(service, DAYS, "nightly", backfill=16)]).finish()
    assert list(dict.fromkeys(worker.builds))[:6] == [15, 0, 8, 4, 2, 1]
    assert set(worker.builds) == set(range(16))


@pytest.mark.parametrize("hidden", ["SSS", "III", "OOO", "SOI"])
def test_what_cannot_be_tested_leaves_a_range(service, hidden):
    two_nights(service, Scripted(bug="F" * 7 + hidden + "P" * 6))
    assert [row for row in changes(service) if row[1] != "changed"] == [
        (1, "fixed", DAYS[6], DAYS[10], "final")
    ]
    assert finding(service).untested == DAYS[7:10]
    assert finding(service).sentence.startswith("Inconclusive")


def test_builds_that_left_the_index_are_tried_and_releases_stand_in(service):
    write_bug(service)
    store_history(service, {"2.8.0": "FFFFF", "2.9.0": "PPPPPP"})
    worker = Scripted(bug="F" * 3 + "I" * 9 + "P" * 4)
    for listed in (DAYS[:1], DAYS, DAYS[12:]):
        channel = list_builds(service, listed, "nightly", backfill=1)
        if listed != DAYS:
            assert one_machine(service, worker, [channel]).finish().retries == []
    assert changes(service)[1] == (2, "fixed", DAYS[2], DAYS[12], "final")
    assert finding(service, 1).releases == ("2.8.0", "2.9.0")


def test_one_mishap_during_the_repeats_costs_one_retry(service):
    write_bug(service)
    store_history(service, {DAYS[0]: "FFFFF", DAYS[1]: "P"}, channel="nightly")
    workers = iter([Scripted(bug="II")])

    def run_job(job, reporter):
        next(workers, Scripted(bug="FP"))(job, reporter)

    one_machine(service, run_job, [list_builds(service, DAYS[:2], "nightly")]).finish()
    assert [run.verdict for run in rows(service, RunRow)].count("infra") == 1
    assert finding(service).confidence > 0.99


def test_a_new_compiler_is_no_change_in_torch(service):
    write_bug(service)
    for listed, worker in (
        (DAYS[:1], Scripted(bug="F" * 16)),
        (DAYS, Scripted(bug="P" * 16, compiler="g++ 14")),
    ):
        one_machine(service, worker, [list_builds(service, listed, "nightly", backfill=1)]).finish()
    assert changes(service) == []


def test_a_fix_that_later_fails_is_withdrawn(service):
    write_bug(service)
    store_history(service, SURE)
    store(service, "2.6.0", "F")
    assert changes(service) == [(1, "fixed", "2.5.0", "2.6.0", "withdrawn")]
    assert [event.type for event in rows(service, EventRow)] == ["found", "final", "withdrawn"]


def test_a_new_harness_version_neither_withdraws_nor_finds_again(service, monkeypatch):
    write_bug(service)
    store_history(service, SURE)
    for module in (run_cache, derived_rows):
        monkeypatch.setattr(module, "HARNESS_VERSION", 99)
    store_history(service, SURE, harness_version=99)
    assert changes(service) == [(1, "fixed", "2.5.0", "2.6.0", "final")]
    assert [event.type for event in rows(service, EventRow)].count("found") == 1


def test_a_build_that_appears_inside_a_final_change_reopens_it(service):
    write_bug(service)
    store_history(service, SURE)
    list_builds(service, ["2.5.0", "2.5.1", "2.6.0"])
    assert changes(service) == [(1, "fixed", "2.5.0", "2.6.0", "narrowing")]


def test_builds_stop_being_adjacent_even_where_nothing_is_bisected(service):
    service.settings.bisection = service.settings.bisection.model_copy(update={"automatic": False})
    write_bug(service)
    store_history(service, SURE)
    list_builds(service, ["2.5.0", "2.5.1", "2.6.0"])
    assert (changes(service)[0][-1], finding(service).conclusion) == ("final", "range")
    assert finding(service).sentence == "Fixed between 2.5.0 and 2.6.0. The build between them was not run."
    assert not finding(service).is_inconclusive


def test_a_range_counts_apart_the_builds_that_were_not_run_and_those_that_gave_no_answer(service):
    service.settings.bisection = service.settings.bisection.model_copy(update={"automatic": False})
    write_bug(service)
    store_history(service, SURE | {"2.5.1": "", "2.5.2": "S", "2.5.3": ""})
    assert (
        finding(service).sentence
        == "Fixed between 2.5.0 and 2.6.0. Builds between them: 2 not run, 1 without an answer."
    )


def test_an_edited_script_ends_its_bisections(service):
    write_bug(service)
    store_history(service, {"2.5.0": "FF", "2.6.0": "PPP"})
    write_bug(service, code="import torch  # edited\n")
    assert changes(service)[0][-1] == "final"
    assert "script was changed" in finding(service).sentence


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_results_does_not_matter(service, seed):
    write_bug(service)
    list_builds(service, DAYS[:9])
    script = ["PPPPPP", "S", "FFFFF", "I", "FFFFF", "OO", "PPPPPP", "PPPPPP", "FFFFF"]
    results = [
        (day, letter, n == 1)
        for day, all_ in zip(DAYS, script, strict=False)
        for n, letter in enumerate(all_)
    ]
    random.Random(seed).shuffle(results)
    for day, letter, fresh in results:
        store(service, day, letter, fresh=fresh)
    standing = {row[1:4] for row in changes(service) if row[4] != "withdrawn"}
    expected = [("regressed", 0, 2), ("changed", 4, 5), ("fixed", 4, 6), ("regressed", 7, 8)]
    assert standing == {(kind, DAYS[low], DAYS[high]) for kind, low, high in expected}
    marks = ["pass", "skip", "fail", "infra", "fail", "other", "pass", "pass", "fail"]
    assert [build.tally for build in rows(service, BuildRow)] == [{mark: 1} for mark in marks]


@pytest.mark.parametrize(
    ("script", "conclusion"),
    [("FFFFFPPPPPPPPPPP", "adjacent"), ("P" * 16, "no_change"), ("S" * 4 + "P" * 12, "untestable")],
)
def test_a_requested_bisection_runs_its_ends_and_ends(service, script, conclusion):
    service.settings.bisection = service.settings.bisection.model_copy(update={"automatic": False})
    write_bug(service)
    channel, worker = list_builds(service, DAYS), Scripted(bug=script)
    with service.database.write() as session:
        assert len({requested.request(session, "bug", DAYS[9], f"v{DAYS[2]}+cpu").id for _ in range(2)}) == 1
    one_machine(service, worker, [channel], backfills=False).finish()
    assert (rows(service, BisectionRow)[0].stage, finding(service).conclusion) == ("done", conclusion)
    assert (min(worker.builds), max(worker.builds)) == (2, 9)
    with pytest.raises(Conflict), service.database.write() as session:
        requested.cancel(session, 1)


def test_an_end_that_could_not_be_installed_is_named_with_its_cause(service):
    write_bug(service)
    store_history(service, {"2.5.0": "IIII", "2.6.0": "P"}, reason="the wheel is corrupt")
    with service.database.write() as session:
        requested.request(session, "bug.py", "torch==2.5", "latest")
    service.assess()
    store(service, "2.5.0", "I", reason="the wheel is still corrupt")
    assert finding(service).sentence.endswith("It could not be run on 2.5.0: the wheel is still corrupt.")


def test_a_cancelled_bisection_runs_nothing(service):
    write_bug(service)
    channel, worker = list_builds(service, DAYS), Scripted()
    with service.database.write() as session:
        requested.cancel(session, requested.request(session, "bug", DAYS[0], DAYS[5]).id)
    one_machine(service, worker, [channel], backfills=False).finish()
    assert worker.builds == []


def test_with_no_server_it_crosses_from_releases_to_nightlies_and_resumes(service, tmp_path):
    write_bug(service, reported_error=None)
    bug, settings = rows(service, BugRow)[0].bug, service.settings
    versions = ["2.5.0", "2.6.0", "2.7.0", "2.8.0", *DAYS[:4]]
    for version in versions:
        stand_in(tmp_path / ("nightly" if "dev" in version else "release"), version=version)
    settings.channel = [
        ChannelSettings(name=name, index=str(tmp_path / name)) for name in ("nightly", "release")
    ]
    first, second = (Scripted(versions, jobs=jobs, bug="FFPPOPPP") for jobs in (7, 1000))
    with pytest.raises(KeyboardInterrupt):
        bisect_alone(settings, first, bug, DAYS[3], "2.5", None)
    answer = bisect_alone(settings, second, bug, DAYS[3], "2.5", None)
    assert (answer.type, answer.finding.before, answer.finding.after) == ("fixed", "2.6.0", "2.7.0")
    assert (answer.signature, 7 in second.builds) == (BUG, False)
    assert not any((settings.data / "bisections").iterdir())
    with pytest.raises(CompilewatchError, match=r"offers torch 3\.0"):
        bisect_alone(settings, second, bug, "3.0", "2.5", None)


@pytest.mark.parametrize(
    ("letters", "first_line"),
    [("FEE", "fell back to eager between 2.5.0 and 2.6.0"), ("FEP", "fixed between 2.6.0 and 2.7.0")],
)
def test_bisect_does_not_call_a_fallback_a_fix(service, tmp_path, letters, first_line):
    write_bug(service)
    bug, settings, versions = rows(service, BugRow)[0].bug, service.settings, ["2.5.0", "2.6.0", "2.7.0"]
    for version in versions:
        stand_in(tmp_path / "release", version=version)
    settings.channel = [ChannelSettings(name="release", index=str(tmp_path / "release"))]
    answer = bisect_alone(settings, Scripted(versions, bug=letters), bug, "2.7", "2.5", None)
    assert bisect._as_text(answer).splitlines()[0] == first_line
    assert json.loads(bisect._as_json(bug, answer))["fallback"] == (letters == "FEE")
