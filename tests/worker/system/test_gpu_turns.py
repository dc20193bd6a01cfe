"""Turns on a GPU, among real processes that only tick."""

import contextlib
import subprocess
import sys
import time

import psutil
import pytest

from compilewatch_worker.system.confinement import Watch
from compilewatch_worker.system.gpu import runs_at_once
from compilewatch_worker.system.gpu_turns import GpuTurns
from tests.support.environments import plug_in_gpu
from tests.support.processes import eventually

# It asks for a turn after one line of input, and ends it after another.
PASS = """import os, sys
from compilewatch_worker.harness.turns import gpu_alone
input()
with gpu_alone(os.open(sys.argv[1], os.O_RDWR | os.O_APPEND)):
    input()
input()
"""


class Pass:
    def __init__(self, turns, file):
        file.touch()
        self.file, self.held = file, contextlib.ExitStack()
        command = [sys.executable, "-c", PASS, file]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        tend = self.held.enter_context(turns.place(file))
        self.watch = Watch(self.process.pid, file, file.parent, 600, 10**10, tend=tend)
        self.watch.exceeded()

    def step(self, size):
        self.process.stdin.write(b"\n")
        eventually(lambda: self.file.stat().st_size == size)

    def end(self):
        self.process.kill()
        self.process.communicate()
        self.held.close()

    @property
    def is_paused(self):
        return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED


@pytest.fixture
def start(tmp_path):
    turns, started = GpuTurns(), []
    yield lambda: started.append(Pass(turns, tmp_path / str(len(started)))) or started[-1]
    for each in started:
        if each.process.returncode is None:
            each.end()


def test_the_others_are_paused_for_a_turn_and_their_clocks_with_them(start):
    timed, other = start(), start()
    timed.step(1)
    other.step(1)
    timed.watch.exceeded()
    late = start()
    eventually(lambda: other.is_paused and late.is_paused)
    before = other.watch.clock.elapsed
    time.sleep(0.05)
    other.watch.exceeded()
    assert (other.watch.clock.elapsed, other.file.stat().st_size, timed.is_paused) == (before, 1, False)
    timed.step(3)
    timed.watch.exceeded()
    eventually(lambda: not (other.is_paused or late.is_paused))
    other.watch.exceeded()
    eventually(lambda: timed.is_paused and other.file.stat().st_size == 2)


def test_a_pass_that_dies_in_its_turn_frees_the_others(start):
    timed, other = start(), start()
    timed.step(1)
    timed.watch.exceeded()
    eventually(lambda: other.is_paused)
    timed.end()
    eventually(lambda: not other.is_paused)


@pytest.mark.parametrize(
    ("mode", "memory", "runs"),
    [
        ("Default", 81559, 16),
        ("Default", 16376, 4),
        ("Default", 2048, 1),
        ("Default", "[N/A]", 16),
        ("Exclusive_Process", 81559, 1),
    ],
)
def test_runs_share_a_gpu_as_far_as_its_memory_and_mode_allow(tmp_path, monkeypatch, mode, memory, runs):
    plug_in_gpu(tmp_path, monkeypatch, mode=mode, memory=memory)
    assert (runs_at_once(16, "cuda"), runs_at_once(16, "cpu")) == (runs, 16)
