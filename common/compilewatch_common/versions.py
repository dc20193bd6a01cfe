"""Versions as people type them, and in order. Every field, route and command reads them here."""

import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import Literal

from packaging.version import Version

from compilewatch_common.errors import CompilewatchError, NotFound

TypedVersion = Version | date | Literal["nightly", "latest"]
"""A number, the day of a nightly, the newest nightly, or the newest release."""

VERSION_FORMS = "2.8, torch==2.8.0, a nightly's date such as 2026-01-01, nightly or latest"

version_key = lru_cache(maxsize=20_000)(Version)
"""Every bug's history names the same builds, so each is parsed once."""

_PACKAGE = re.compile(r"^(?:py)?torch(?: version)?\s*(?:={1,3}|[-:@])?\s*")
_DAY = re.compile(r"(?:nightly[ -]?|\.?dev)?(20\d\d)[-/]?(\d\d)[-/]?(\d\d)")


def read_version(text: str) -> TypedVersion:
    """Parse any of `VERSION_FORMS`, or refuse the text. A local part, as in `2.5.1+cu121`, is dropped."""
    bare = _PACKAGE.sub("", " ".join(text.lower().split()).strip("'\"`"))
    if bare in ("nightly", "latest nightly"):
        return "nightly"
    if bare in ("latest", "latest release", "stable"):
        return "latest"
    try:
        if day := _DAY.fullmatch(bare):
            return date(*map(int, day.groups()))
        # A `+` that was not escaped in a URL arrives as a space.
        return Version(Version(bare.removesuffix(".*").replace(" ", "+")).public)
    except ValueError as error:
        raise CompilewatchError(f"{text!r:.100} is not a version; try {VERSION_FORMS}") from error


def parse_version(text: str) -> Version:
    """Parse a version that must be a number, because there are no builds to look a date or a word up in."""
    wanted = read_version(text)
    if not isinstance(wanted, Version):
        raise CompilewatchError(f"{text!r:.100} is not a version number; try one like 2.5.1")
    return wanted


def pick_version(text: str, versions: Iterable[str]) -> str | None:
    """Find the build that `text` names. A bare minor, such as `2.5`, means its newest patch."""
    wanted = read_version(text)
    return max((each for each in versions if _fits(wanted, version_key(each))), key=version_key, default=None)


def resolve_version(text: str, versions: Iterable[str]) -> str:
    """Return the build that `text` names, or else its number. Raise `NotFound` if it has neither."""
    wanted = read_version(text)
    if picked := pick_version(text, versions):
        return picked
    if isinstance(wanted, date):
        raise NotFound(f"no nightly of {wanted} is known")
    if isinstance(wanted, str):
        raise NotFound(f"no {'nightly' if wanted == 'nightly' else 'release'} is known here")
    return str(wanted)


def _fits(wanted: TypedVersion, build: Version) -> bool:
    if isinstance(wanted, date):
        return str(build.dev) == f"{wanted:%Y%m%d}"
    if isinstance(wanted, str):
        return build.is_devrelease if wanted == "nightly" else not build.is_prerelease
    is_minor = len(wanted.release) == 2 and not wanted.is_prerelease
    return build == wanted or (is_minor and build.release[:2] == wanted.release and not build.is_prerelease)
