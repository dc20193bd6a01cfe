"""Finds what the iterators that a call returns would yield, in a fork, so that none is used up."""

from __future__ import annotations

import resource
import signal
from typing import Any, Callable, Collection

from . import randomness, snapshot
from .forking import result_in_child

_MOST_ITEMS = 1000
_PROCESSOR_SECONDS, _WAITING_SECONDS = 10, 60
"""An iterator may be endless, or wait for a thread, which a fork lacks."""


def look_ahead(
    outputs: dict[str, Any], describe: Callable[[dict[str, Any]], Any], records: Collection[int]
) -> dict[str, Any] | None:
    """Return what `describe` says of the items and of how each iterator ends, or None if that is unknown."""
    iterators = {path: value for path, value in outputs.items() if _is_opaque(value)}

    def read() -> Any:
        resource.setrlimit(resource.RLIMIT_CPU, (_PROCESSOR_SECONDS, _PROCESSOR_SECONDS))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_WAITING_SECONDS)
        with snapshot.unseen():
            generators = randomness.capture()
        found: dict[str, Any] = {}
        for path, iterator in iterators.items():
            found.update(_drained(path, iterator))
        with snapshot.unseen():
            return describe(found) if randomness.capture() == generators else None

    return result_in_child(read, None, open_files=records) if iterators else {}


def _is_opaque(value: Any) -> bool:
    """Say whether a value is one of Python's own iterators. Any other has attributes, which are compared."""
    return snapshot.is_iterator(value) and type(value).__module__ in (
        "builtins",
        "itertools",
        "collections",
        "_collections",
    )


def _drained(path: str, iterator: Any) -> dict[str, Any]:
    items: list[Any] = []
    found: dict[str, Any] = {f"{path}.yields": items}
    try:
        while len(items) < _MOST_ITEMS:
            items.append(next(iterator))
    except StopIteration as stop:
        found[f"{path}.returns"] = stop.value
    except Exception as error:
        found[f"{path}.raises"] = type(error).__name__
    return found
