"""Results on disk, until the server has them.

Workers may share a data folder. Each locks a subfolder of its own, and takes over the results in any that
no one holds.
"""

import contextlib
import json
import logging
import os
import secrets
import threading
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from compilewatch_common.fleet import MAX_RESULTS
from compilewatch_common.tasks import Reply

log = logging.getLogger(__name__)

_BATCH_BYTES = 1_500_000
_REFUSED_KEPT = 100


class Spool:
    """A queue of results on disk, or in memory while the disk is full. Threads may share it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._waiting: dict[str, bytes] = {}
        self._unwritten: set[str] = set()
        self._changing = threading.Lock()
        for folder in [*self._folders(), root / f"worker-{secrets.token_hex(4)}"]:
            with contextlib.suppress(Timeout):
                self._lock = _lock(folder)
                self._lock.acquire()
                break
        self.folder = folder
        self._take(folder)
        self.tend()

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, reply: Reply) -> None:
        with self._changing:
            self._waiting[reply.id] = reply.model_dump_json().encode()
            self._write(reply.id)

    def batch(self) -> dict[str, bytes]:
        """Return the oldest results that fit in one request, by id."""
        batch: dict[str, bytes] = {}
        size = 0
        with self._changing:
            for key, content in self._waiting.items():
                size += len(content)
                if batch and (size > _BATCH_BYTES or len(batch) == MAX_RESULTS):
                    break
                batch[key] = content
        return batch

    def remove(self, keys: Iterable[str]) -> None:
        with self._changing:
            for key in keys:
                self._waiting.pop(key, None)
                self._unwritten.discard(key)
                with contextlib.suppress(OSError):
                    self._path(key).unlink()

    def refuse(self, key: str, reason: str) -> None:
        self._put_away(self._path(key), reason)
        self.remove([key])

    def tend(self) -> None:
        """Write what had no room before, and take over from workers that are gone."""
        with self._changing:
            for key in list(self._unwritten):
                self._write(key)
            for folder in self._folders():
                if folder != self.folder and any(folder.glob("*.json")):
                    with contextlib.suppress(OSError), _lock(folder):
                        self._take(folder)

    def close(self) -> None:
        self._lock.release()

    def _folders(self) -> list[Path]:
        return sorted(self._root.glob("worker-*/"))

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.json"

    def _take(self, folder: Path) -> None:
        for path in folder.glob("*.json"):
            content = path.read_bytes()
            try:
                json.loads(content.decode())
            except ValueError:
                self._put_away(path, "its file is damaged")
            else:
                path.replace(self._path(path.stem))
                self._waiting[path.stem] = content

    def _write(self, key: str) -> None:
        partial = self.folder / "partial"
        try:
            with partial.open("wb") as file:
                file.write(self._waiting[key])
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path(key))
            self._unwritten.discard(key)
        except OSError:
            self._unwritten.add(key)

    def _put_away(self, path: Path, reason: str) -> None:
        refused = self._root / "refused"
        log.warning("Result %s cannot be delivered: %s. It is kept in %s", path.stem, reason, refused)
        with contextlib.suppress(OSError):
            refused.mkdir(exist_ok=True)
            path.replace(refused / path.name)
            for old in sorted(refused.iterdir(), key=os.path.getmtime)[:-_REFUSED_KEPT]:
                old.unlink()


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / "lock", blocking=False, thread_local=False)
