"""Detects a full disk, on which scripts, compilers and the harness fail in ways that are no verdict."""

import shutil
from pathlib import Path

from compilewatch_common.wheels import shown_size
from compilewatch_worker.system.machine import InfraError

LEAST_FREE_BYTES = 100 * 10**6
"""Well above zero, since a compiler that runs out of room deletes what it had written."""
NO_SPACE = "No space left on device|Disk quota exceeded"


def require_room(folder: Path) -> None:
    if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise InfraError(f"the disk is full: less than {shown_size(LEAST_FREE_BYTES)} is free")
