"""Writes and reads a pass's two files: events as JSON lines, and the raw bytes that they point into."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import traceback
from pathlib import Path
from typing import Any, BinaryIO

DISK_FULL = 228
"""The exit status of a pass that has no room to say what it saw."""
_MAX_MESSAGE = 20_000
# Exceptions that only carry the real one out of the compiler.
_CARRIERS = frozenset(
    "BackendCompilerFailed InductorError LoweringException InternalTorchDynamoError "
    "TorchRuntimeError SubgraphLoweringException".split()
)
_FAKE_TENSOR_FAILURE = re.compile("Failed running call_|Dynamo failed to run FX node")


class Recorder:
    """Writes a pass's events and bytes at once, so that what was seen survives a crash."""

    def __init__(self, files: dict[str, int]) -> None:
        self._events = open(files["events"], "ab", closefd=False)  # noqa: SIM115
        self._blobs = open(files["blobs"], "ab", closefd=False)  # noqa: SIM115
        self._pid = os.getpid()
        self._stored: dict[str, dict[str, Any]] = {}
        self.stored_bytes = 0

    def emit(self, event: str, **fields: Any) -> None:
        if os.getpid() == self._pid:
            _write(self._events, json.dumps({"event": event, **fields}).encode() + b"\n")

    def store(self, data: bytes) -> dict[str, Any]:
        digest = hashlib.sha1(data).hexdigest()
        if digest not in self._stored:
            self._stored[digest] = {"digest": digest, "offset": self.stored_bytes, "size": len(data)}
            self.stored_bytes += len(data)
            if os.getpid() == self._pid:
                _write(self._blobs, data)
        return self._stored[digest]


def _write(file: BinaryIO, data: bytes) -> None:
    try:
        file.write(data)
        file.flush()
    except OSError as error:
        # Raised into the script, this could be caught, or pass for a failure of its own.
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            os._exit(DISK_FULL)
        raise


class Recording:
    """An earlier pass over the same script."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        lines = (self._folder / "events").read_text().split("\n")[:-1]
        self.calls = {event["key"]: event for event in map(json.loads, lines) if event["event"] == "call"}

    def load(self, blob: dict[str, Any]) -> bytes:
        with (self._folder / "blobs").open("rb") as file:
            file.seek(blob["offset"])
            return file.read(blob["size"])


def describe_exception(error: BaseException, script: str) -> dict[str, Any]:
    inner = error
    for _ in range(10):
        cause = getattr(inner, "inner_exception", None) or inner.__cause__ or inner.__context__
        is_carrier = type(inner).__name__ in _CARRIERS or _FAKE_TENSOR_FAILURE.search(str(inner))
        if not is_carrier or not isinstance(cause, BaseException):
            break
        inner = cause
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    own_frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script]
    return {
        "type": type(inner).__name__,
        "message": str(inner)[:_MAX_MESSAGE],
        "frames": [[frame.filename, frame.name] for frame in traceback.extract_tb(inner.__traceback__)][-30:],
        "lines": [frame.lineno for frame in own_frames][:30],
        "from_compiler": inner is not error or type(error).__module__.startswith("torch._"),
        "traceback": text if len(text) < 2 * _MAX_MESSAGE else text[:_MAX_MESSAGE] + text[-_MAX_MESSAGE:],
    }
