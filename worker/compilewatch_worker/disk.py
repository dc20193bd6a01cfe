"""A full disk makes scripts, compilers and the harness fail in every way, and none of them is a verdict."""

import re
import shutil
from pathlib import Path

from compilewatch_common.wheels import shown_size
from compilewatch_worker.harness.recording import DISK_FULL
from compilewatch_worker.machine import InfraError
from compilewatch_worker.oracle.trace import Trace

LEAST_FREE_BYTES = 100 * 10**6
"""Well above zero, since a compiler that runs out of room deletes what it had written."""
NO_SPACE = "No space left on device|Disk quota exceeded"


def require_room(folder: Path) -> None:
    if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise InfraError(f"the disk is full: less than {shown_size(LEAST_FREE_BYTES)} is free")


def require_unhindered(trace: Trace) -> None:
    """Room may have come back since the pass, and a quota does not show as a lack of it."""
    raised = (trace.raised, *trace.errors, *(call.raised for call in trace.calls.values()))
    if trace.exit_code == DISK_FULL or any(each and re.search(NO_SPACE, each.message) for each in raised):
        raise InfraError("the disk is full: a write failed during the run", trace.output)
    require_room(trace.folder)
