"""A run's own time, on a core that it shares with busy neighbours."""

import contextlib
import os
import subprocess
import time

import psutil

from compilewatch_worker.system.load import OwnTime

BUSY = ["sh", "-c", "while :; do :; done"]


@contextlib.contextmanager
def on_one_core(*commands):
    core = [min(os.sched_getaffinity(0))]
    processes = [subprocess.Popen(command) for command in commands]
    try:
        for process in processes:
            os.sched_setaffinity(process.pid, core)
        yield [process.pid for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_loop_is_charged_what_it_ran_and_a_sleeper_all_that_passed():
    with on_one_core(["sleep", "60"], *[BUSY] * 8) as (sleeper, loop, *_):
        asleep, looping = OwnTime(), OwnTime()
        time.sleep(2)
        slept, looped = asleep.seconds([sleeper]), looping.seconds([loop])
        ran = sum(psutil.Process(loop).cpu_times()[:2])
    assert slept > asleep.elapsed / 2 > looped > 0.8 * ran


def test_threads_that_wait_side_by_side_do_not_stop_the_clock():
    with on_one_core(*[BUSY] * 4) as loops:
        clock = OwnTime()
        time.sleep(1)
        ran = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in loops)
        assert clock.seconds(loops) >= min(0.8 * ran, 1)
