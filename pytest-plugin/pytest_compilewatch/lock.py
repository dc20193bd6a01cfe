"""Reads the lock file, and says what it expects of a version."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal, Mapping, Sequence

from packaging.version import Version

NAME = "torch-bugs.lock"
FORMAT, VERSION = "compilewatch-lock", 1
RESULTS = ("failing", "doubtful", "passing")
"""The lists of versions that a bug has for each device."""


class BadLock(Exception):
    """The lock file is missing, cannot be read, or lacks a bug."""


def read_lock(path: Path) -> dict[str, Any]:
    """Return each bug's entry, by the text that names it in markers."""
    try:
        lock = json.loads(path.read_bytes())
        if (lock["format"], lock["version"]) != (FORMAT, VERSION):
            raise BadLock(f"{path.name} is in an unknown format; upgrade pytest-compilewatch")
        for entry in lock["bugs"].values():
            entry.setdefault("title", "")
            for results in entry["devices"].values():
                _measured(results)
        return dict(lock["bugs"])
    except OSError as error:
        raise BadLock(f"{path.name} cannot be read: {error.strerror}; run `compilewatch lock`") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BadLock(f"{path.name} is damaged ({error}); delete it and run `compilewatch lock`") from error


def expectation(
    results: Mapping[str, Sequence[str]] | None, version: Version
) -> Literal["fails", "may fail", "passes"]:
    """Go by a version's own result. Without one, it passes only if the measured builds on both sides do."""
    measured = _measured(results or {})
    if version in measured:
        own = measured[version]
        return "fails" if own == "failing" else "passes" if own == "passing" else "may fail"
    # A release is cut from the main branch weeks before its last nightlies, so they cannot vouch for it.
    peers = [each for each in measured if version.is_devrelease or not each.is_devrelease] or list(measured)
    around = (
        max((each for each in peers if each < version), default=None),
        min((each for each in peers if each > version), default=None),
    )
    found = {measured[each] for each in around if each}
    if not around[1]:  # Past the newest release, the newest nightly can still speak against it.
        found |= {measured[each] for each in sorted(each for each in measured if each < version)[-1:]}
    if version.is_devrelease and around[0] and around[0].micro:
        # A patch release may have its fix from the main branch, whose earlier nightlies lacked it.
        earlier = (each for each in measured if each < around[0] and not each.is_devrelease)
        found |= {measured[each] for each in sorted(earlier)[-1:]}
    return "passes" if found == {"passing"} else "may fail"


def _measured(results: Mapping[str, Sequence[str]]) -> dict[Version, str]:
    return {Version(version): result for result in RESULTS[::-1] for version in results.get(result, ())}
