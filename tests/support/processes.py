"""The real command, as a process."""

import contextlib
import socket
import subprocess
import sys
import time

import httpx
import psutil

COMMAND = [sys.executable, "-m", "compilewatch"]


def compilewatch(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=300):
    """Returns the first truthy result. The deadline only stops a hang; it measures nothing."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise AssertionError("the condition never held")


def mentioning(text):
    """Live processes whose command line holds `text`."""
    return [p for p in psutil.process_iter(["cmdline"]) if text in " ".join(p.info["cmdline"] or [])]
