"""Writes and reads a pass's two files: events as JSON lines, and the raw bytes that they point into."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import re
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, Iterator

DISK_FULL = 228
"""The exit status of a pass that has no room to say what it saw."""
MAKING = "_compilewatch_making"
"""Names the time that eager spends in a real export, and marks the exceptions that come out of one."""
PATTERNS = "patterns"
"""The group of switches that holds the patterns of every stage."""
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
        self.files = files
        self._stored: dict[str, dict[str, Any]] = {}
        self._turn = threading.RLock()
        self.stored_bytes = self.event_bytes = 0
        self.read_bytes = 0
        """Of all the values that were looked at, whether or not they had been stored already."""
        os.register_at_fork(after_in_child=lambda: setattr(self, "_turn", threading.RLock()))

    def emit(self, event: str, **fields: Any) -> None:
        # The first line break ends whatever a killed process left half written.
        line = json.dumps({"event": event, **fields}).encode()
        self.event_bytes += len(line)
        self._append("events", b"\n" + line + b"\n")

    def store(self, data: bytes) -> dict[str, Any]:
        digest = hashlib.sha1(data).hexdigest()
        if digest not in self._stored:
            offset = self._append("blobs", data)
            self._stored[digest] = {"digest": digest, "offset": offset, "size": len(data)}
            self.stored_bytes = offset + len(data)
        return self._stored[digest]

    def _append(self, name: str, data: bytes) -> int:
        """Add to a file that the script's threads and processes share, and return where the data start."""
        file = self.files[name]
        with self._turn:
            fcntl.lockf(file, fcntl.LOCK_EX)
            try:
                offset, rest = os.fstat(file).st_size, memoryview(data)
                while rest:
                    rest = rest[os.write(file, rest) :]
                return offset
            except OSError as error:
                # Raised into the script, this could be caught, or pass for a failure of its own.
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    os._exit(DISK_FULL)
                raise
            finally:
                fcntl.lockf(file, fcntl.LOCK_UN)


class Recording:
    """An earlier pass over the same script."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self.calls = {e["key"]: e for e in read_events(self._folder) if e.get("event") == "call"}
        self._keys: dict[tuple[str, str], list[str]] = {}
        for key, call in self.calls.items():
            if call["lane"] and call["most_elements"]:
                self._keys.setdefault((call["site"], inputs_digest(call["before"])), []).append(key)

    def key_for(self, own: str, site: str, inputs: str) -> str:
        """Return the key of the call that had these inputs at this site, preferring `own`."""
        keys = self._keys.get((site, inputs)) or [own]
        return own if own in keys else keys[0]

    def load(self, blob: dict[str, Any]) -> bytes:
        with (self._folder / "blobs").open("rb") as file:
            file.seek(blob["offset"])
            return file.read(blob["size"])


def read_events(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield a pass's events. One that is killed leaves half a line, and a script can write anything."""
    with (folder / "events").open("rb") as lines:
        for line in filter(bytes.strip, lines):
            with contextlib.suppress(ValueError, RecursionError):
                event = json.loads(line)
                if isinstance(event, dict):
                    yield event


def inputs_digest(described: dict[str, Any]) -> str:
    """Hash the arguments of a call."""
    facts = [
        (path, value.get("shape"), value.get("text"), (value.get("values") or {}).get("digest"))
        for path, value in described.items()
        if path.startswith("args[")
    ]
    return hashlib.sha1(json.dumps(facts).encode()).hexdigest()


def script_frames(script: str) -> list[Any]:
    """List the frames on the stack that run the script's code, innermost first."""
    frames = []
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_filename == script:
            frames.append(frame)
        frame = frame.f_back
    return frames


def describe_exception(error: BaseException, script: str) -> dict[str, Any]:
    inner = error
    for _ in range(10):
        cause = getattr(inner, "inner_exception", None) or inner.__cause__ or inner.__context__
        is_carrier = type(inner).__name__ in _CARRIERS or _FAKE_TENSOR_FAILURE.search(str(inner))
        # In a kernel that calls another, Triton's error only points at the call.
        is_pointer = type(inner).__name__ == "CompilationError" and not getattr(inner, "error_message", "?")
        if not (is_carrier or is_pointer) or not isinstance(cause, BaseException):
            break
        inner = cause
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    own_frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script]
    return {
        "type": type(inner).__name__,
        "types": sorted({kind.__name__ for each in (error, inner) for kind in type(each).__mro__}),
        "in_making": MAKING in vars(error),
        "message": str(inner)[:_MAX_MESSAGE],
        "frames": [[frame.filename, frame.name] for frame in traceback.extract_tb(inner.__traceback__)][-30:],
        "lines": [frame.lineno for frame in own_frames][:30],
        "traced_file": next(
            (each.filename for each in reversed(getattr(error, "real_stack", None) or ())), ""
        ),
        "from_compiler": inner is not error or type(error).__module__.startswith("torch._"),
        "traceback": text if len(text) < 2 * _MAX_MESSAGE else text[:_MAX_MESSAGE] + text[-_MAX_MESSAGE:],
    }
