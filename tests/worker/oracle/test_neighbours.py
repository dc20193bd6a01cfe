"""Failures that take a neighbour, or a GPU, to happen for real. The messages are worded as torch's are."""

from pathlib import Path

import pytest

from compilewatch_worker.oracle.neighbours import interference
from compilewatch_worker.oracle.trace import Raised, Stop, Trace
from compilewatch_worker.system.load import Load

GB = 10**9
QUIET = Load(memory_limit=8 * GB, least_room=20 * GB, least_free=19 * GB)
CROWDED = Load(waiting_share=0.8, memory_limit=8 * GB, least_room=GB, least_free=GB // 20)
CPU = "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate {} bytes."
GPU = (
    "OutOfMemoryError: CUDA out of memory. Tried to allocate {}. GPU 0 has a total capacity of 79.15 GiB of "
    "which {} is free. Of the allocated memory {} is allocated by PyTorch, and 12.00 MiB is reserved."
)
OLD_GPU = (
    "OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 15.78 GiB total capacity; "
    "{0} already allocated; 8.00 MiB free; {0} reserved in total by PyTorch)"
)


@pytest.mark.parametrize(
    ("text", "load", "is_infra"),
    [
        (CPU.format(2 * GB), CROWDED, True),
        (CPU.format(2 * GB), QUIET, False),
        (CPU.format(900 * GB), CROWDED, False),
        ("MemoryError: ", CROWDED, True),
        (GPU.format("2.00 GiB", "10.00 MiB", "1.20 GiB"), QUIET, True),
        (GPU.format("2.00 GiB", "10.00 MiB", "78.50 GiB"), QUIET, False),
        (GPU.format("900.00 GiB", "10.00 MiB", "1.20 GiB"), QUIET, False),
        (OLD_GPU.format("1.00 GiB"), QUIET, True),
        (OLD_GPU.format("15.10 GiB"), QUIET, False),
        ("AcceleratorError: CUDA error: out of memory", QUIET, True),
        ("TimeoutExpired: Command 'python' timed out after 60 seconds", CROWDED, True),
        ("TimeoutExpired: Command 'python' timed out after 60 seconds", QUIET, False),
        ("AssertionError: unexpected group", CROWDED, False),
    ],
)
def test_only_what_a_quiet_machine_would_have_given_is_infra(text, load, is_infra):
    kind, _, message = text.partition(": ")
    raised = Raised(type=kind, message=message, frames=[], lines=[1], from_compiler=False, traceback=text)
    found = interference(Trace(Path(), load=load, stops=[Stop(raised, False, None)]))
    assert (found and found.verdict) == ("infra" if is_infra else None)


def test_a_timeout_counts_on_a_busy_machine_but_not_on_one_without_memory():
    busy = Load(waiting_share=0.9)
    found = [
        interference(Trace(Path(), exit_code=-9, exceeded="time", load=load)) for load in (busy, CROWDED)
    ]
    assert [each and each.verdict for each in found] == [None, "infra"]
