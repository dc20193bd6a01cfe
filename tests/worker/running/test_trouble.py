"""Trouble with the machine is `infra`, with its reason."""

import contextlib
import subprocess
import sys
from types import SimpleNamespace

import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.settings import load_settings
from compilewatch_worker.builds.kernel_store import KernelStore
from compilewatch_worker.harness.recording import DISK_FULL
from compilewatch_worker.oracle.trace import Raised, Stop, Trace
from compilewatch_worker.running.passes import Bench, Extras, Passes, _require_unhindered
from compilewatch_worker.running.worker import Worker
from compilewatch_worker.system import disk
from compilewatch_worker.system.machine import InfraError, inspect_machine
from tests.support.environments import environment_with, outcome_on


def test_nothing_starts_on_a_disk_that_is_nearly_full(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "LEAST_FREE_BYTES", 10**18)
    outcome = outcome_on(tmp_path, environment_with(tmp_path, ""))
    assert (outcome.verdict, outcome.reason.partition(":")[0]) == ("infra", "the disk is full")


def passes_on_a_gpu(folder, fork):
    warm = SimpleNamespace(
        facts=SimpleNamespace(forks=False, paths=SimpleNamespace(imports=[])), cache=folder, fork=fork
    )
    bench = Bench(
        load_settings(data=folder), inspect_machine(), "cuda", warm, KernelStore(folder, inspect_machine(), 0)
    )
    return Passes(bench, Bug(id="bug", script="import torch\n", meta=Metadata()), folder, Extras())


def test_every_pass_on_a_gpu_gets_a_new_interpreter(tmp_path):
    requests = []
    passes_on_a_gpu(tmp_path, lambda request, _: requests.append(request) or (0, None)).references()
    assert [request["fresh"] for request in requests] == [True] * 4


@pytest.mark.parametrize(("status", "free"), [(DISK_FULL, 10**12), (-7, 4096), (1, 4096), (0, 4096)])
def test_a_pass_during_which_the_disk_filled_is_never_judged(tmp_path, monkeypatch, status, free):
    def fork(*_):
        monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
        return status, None

    with pytest.raises(InfraError, match="the disk is full"):
        passes_on_a_gpu(tmp_path, fork).eager()


def test_a_pass_that_cannot_record_is_infra_whatever_the_script_catches(tmp_path):
    code = """
import os
from compilewatch_worker.harness.recording import Recorder
try:
    Recorder(dict.fromkeys(("events", "blobs"), os.open("/dev/full", os.O_WRONLY))).store(b"values")
except BaseException:
    os._exit(0)
"""
    with pytest.raises(InfraError, match="the disk is full"):
        _require_unhindered(Trace(tmp_path, exit_code=subprocess.call([sys.executable, "-c", code])))


def test_a_script_that_could_not_write_is_infra_though_there_is_room_again(tmp_path):
    def ended(message):
        raised = Raised(
            type="OSError", message=message, frames=[], lines=[], from_compiler=False, traceback=""
        )
        return Trace(tmp_path, stops=[Stop(raised, False, None)])

    _require_unhindered(ended("[Errno 2] No such file or directory"))
    with pytest.raises(InfraError, match="the disk is full"):
        _require_unhindered(ended("[Errno 28] No space left on device"))


def test_a_new_worker_removes_only_the_scratch_folders_that_nobody_holds(tmp_path):
    settings = load_settings(data=tmp_path)
    with contextlib.closing(Worker(settings)):
        [living] = (tmp_path / "scratch").iterdir()
        (tmp_path / "scratch" / "abandoned").mkdir()
        Worker(settings).close()
        assert list((tmp_path / "scratch").iterdir()) == [living]
    assert not living.exists()
