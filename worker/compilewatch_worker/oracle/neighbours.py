"""Finds the failures that the machine's other programs cause, by holding memory, a GPU or the cores."""

import re
import signal

from compilewatch_worker.oracle.case import Judgement, infra
from compilewatch_worker.oracle.trace import Raised, Trace

NO_MEMORY = re.compile(
    r"^MemoryError|can't allocate memory|Cannot allocate memory|std::bad_alloc|Unable to allocate"
)
_NO_GPU_MEMORY = re.compile(
    r"CUDA (error: )?out of memory|CUDA_ERROR_OUT_OF_MEMORY|\[CUDA\]: out of memory|_STATUS_ALLOC_FAILED"
)
_AMOUNT = r"([\d.]+) (bytes|[KMGTPE]iB)"
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_CUDA_CONTEXT_BYTES = 1 << 30
"""About what a process holds on a GPU beside torch's own blocks."""
_OWN_DEADLINE = re.compile(r"^\w*Timeout|[tT]imed out|ended with -(9|15)\b")
_MOSTLY = 0.5


def interference(trace: Trace) -> Judgement | None:
    """Give `infra` to a pass that failed for want of what it would have had on a quiet machine."""
    if trace.exit_code == -signal.SIGKILL and not (trace.exceeded or trace.ending):
        return infra("the run was killed from outside, as the kernel does when the machine is out of memory")
    if trace.exceeded == "time" and trace.load.is_swapping and not trace.ending:
        return infra("the run took too long while the machine was out of memory")
    for raised in trace.exceptions:
        if NO_MEMORY.search(raised.text) and trace.load.lacks(_amount(raised, rf"allocate {_AMOUNT}")):
            return infra("the machine had less free memory than the memory limit allows a run", raised)
        if _NO_GPU_MEMORY.search(raised.message) and _is_gpu_taken(raised):
            return infra("another program holds the GPU's memory", raised)
    if trace.raised and _OWN_DEADLINE.search(trace.raised.text) and trace.load.waiting_share > _MOSTLY:
        return infra("a deadline of the script's own passed while it waited for a core", trace.raised)
    return None


def _is_gpu_taken(raised: Raised) -> bool:
    """Say whether the request would have fitted into what the run itself left of the GPU."""
    total = _amount(raised, rf"total capaci?ty of {_AMOUNT}|{_AMOUNT} total capacity")
    if not total:
        return True  # CUDA itself was refused the little that it needs to start, or to load a kernel.
    free = _amount(raised, rf"{_AMOUNT} (?:is )?free")
    own = _amount(raised, rf"{_AMOUNT} is allocated by") + _amount(raised, rf"{_AMOUNT} (?:is )?reserved")
    left = total - own - _CUDA_CONTEXT_BYTES
    return free < left and _amount(raised, rf"allocate {_AMOUNT}") <= left


def _amount(raised: Raised, pattern: str) -> float:
    """Read a number of bytes from an allocator's message. Return 0 if it gives none."""
    if found := re.search(pattern, raised.message):
        number, unit = filter(None, found.groups())
        return float(number) * float(1024 ** _UNITS.index(unit))
    return 0
