"""What `tests/gpu` writes on a GPU host is taken by `compilewatch import`."""

import pytest
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.bugs import load_bug
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.tasks import Judge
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
