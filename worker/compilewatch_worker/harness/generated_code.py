"""Reports the code that Inductor generates."""

from __future__ import annotations

import functools
from typing import Any, Callable


def follow(codecache: Any, on_code: Callable[[str], None]) -> None:
    """Report generated code as it is written, which is before it can fail to build or crash."""
    write = codecache.write

    @functools.wraps(write)
    def reporting(content: Any, extension: str, *args: Any, **kwargs: Any) -> Any:
        if extension in ("wrapper.cpp", "kernel.cpp") or (extension == "py" and "def call(" in content):
            on_code(content)
        return write(content, extension, *args, **kwargs)

    codecache.write = reporting
