"""Versions as people type them, and in order."""

from collections.abc import Iterable
from functools import lru_cache

from packaging.version import Version

from compilewatch_common.errors import CompilewatchError

version_key = lru_cache(maxsize=20_000)(Version)
"""Every bug's history names the same builds, so each is parsed once."""


def parse_version(text: str) -> Version:
    """Parse a typed version: `2.5`, `v2.5.1`, `2.5.1+cu121`. An unescaped `+` in a URL is a space."""
    try:
        return Version(Version(text.strip().replace(" ", "+")).public)
    except ValueError as error:
        raise CompilewatchError(f"{text!r:.100} is not a version; try one like 2.5.1") from error


def pick_version(text: str, versions: Iterable[str]) -> str | None:
    """Find the build that `text` names. A bare minor, such as `2.5`, means its newest patch."""
    wanted = parse_version(text)
    is_minor = len(wanted.release) == 2 and not wanted.is_prerelease
    matching = [
        version
        for version in versions
        if (found := version_key(version)) == wanted
        or (is_minor and found.release[:2] == wanted.release and not found.is_prerelease)
    ]
    return max(matching, key=version_key, default=None)
