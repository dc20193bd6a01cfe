"""What `tests/gpu` writes on a GPU host is taken by `compilewatch import`."""

import gzip
from itertools import islice

import pytest
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.bugs import load_bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.resources import BUNDLED_CATALOG, BUNDLED_HISTORY
from compilewatch_common.tasks import Judge
from compilewatch_server.operations.history_format import RECORD
from tests.gpu.results import write_results
from tests.support.factories import FINDINGS, write_bug


@pytest.mark.database("sqlite")
def test_a_bug_that_showed_on_the_gpu_is_no_longer_unverified(service, client, tmp_path, monkeypatch):
    bug = load_bug(write_bug(service, devices=["cuda"], unverified=True))
    outcome = Outcome(**FINDINGS["F"], environment=Environment(torch="2.13.0+cu130", gpu="H100"))
    write_results(tmp_path / "results.jsonl", [(Judge(bug=bug), outcome)])
    monkeypatch.setenv("COMPILEWATCH_CATALOG", f'["{service.settings.own_catalog}"]')
    command = ["import", str(tmp_path / "results.jsonl"), "--data", str(service.settings.data)]
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 0, done.output
    shown = client.get("/api/v1/bugs/bug").json()
    assert (shown["status"], shown["unverified"]) == ({"release-cuda": "failing"}, False)


def test_a_bug_that_is_tied_to_cuda_is_unverified_unless_the_kept_results_show_it():
    bugs = load_catalog([BUNDLED_CATALOG]).bugs
    with gzip.open(BUNDLED_HISTORY.with_name("cuda.jsonl.gz")) as lines:
        runs = [each for each in map(RECORD.validate_json, islice(lines, 1, None)) if each.type == "run"]
    current = [run for run in runs if run.revision == bugs[run.bug].revision]
    shown = {
        run.bug
        for run in current
        if Outcome(**run.model_dump(include={"verdict", "kind", "signature"})).shows(bugs[run.bug])
    }
    tied = {name: bug.meta.unverified for name, bug in bugs.items() if bug.meta.tied_to == "cuda"}
    assert tied == {name: name not in shown for name in tied}
