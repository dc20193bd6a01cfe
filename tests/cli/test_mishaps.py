"""Commands whose disk fills or whose GPU goes away."""

import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from compilewatch import serving
from compilewatch.main import app
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.app import upkeep
from compilewatch_server.store import tokens
from tests.support.environments import plug_in_gpu

pytestmark = pytest.mark.database("sqlite")


def test_a_full_database_gives_any_command_a_message(settings, monkeypatch):
    def fill(session, *_):
        session.execute(text("PRAGMA max_page_count = 1"))
        session.execute(text("CREATE TABLE ballast AS SELECT zeroblob(10000000)"))

    monkeypatch.setattr(tokens, "create", fill)
    done = CliRunner().invoke(app, ["token", "create", "bot", "--data", str(settings.data)])
    assert (done.exit_code, done.output) == (
        2,
        "error: the database cannot be used: database or disk is full\n",
    )


def test_a_cuda_worker_without_a_broker_stops_when_its_gpu_goes(settings, tmp_path, monkeypatch):
    tool = plug_in_gpu(tmp_path, monkeypatch)
    gone = "#!/bin/sh\necho 'Failed to initialize NVML: Unknown Error'; exit 255\n"
    monkeypatch.setattr(upkeep, "start", lambda _: tool.write_text(gone))
    monkeypatch.setattr(serving, "_GPU_SECONDS", 0)
    settings.channel = [ChannelSettings(name="nightly-cuda", index=str(tmp_path))]
    with pytest.raises(CompilewatchError, match=r"can be restarted: .*NVML: Unknown Error"):
        serving.work_locally(settings, "cuda")
