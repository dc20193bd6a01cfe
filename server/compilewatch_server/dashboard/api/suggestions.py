"""What the pages' bug and version fields offer while someone types. No part of the public API."""

from typing import Annotated

from fastapi import APIRouter, Query

from compilewatch_common.versions import version_key
from compilewatch_server.analysis.specifier import is_release
from compilewatch_server.dashboard.queries.bugs import BugFilter, search_bugs
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.web.dependencies import PREFIX, Reader
from compilewatch_server.web.rendering import short_version

router = APIRouter(prefix=f"{PREFIX}/suggestions", include_in_schema=False)

Typed = Annotated[str, Query(max_length=200)]
_MOST = 20


@router.get("/bugs")
def suggest_bugs(session: Reader, q: Typed = "") -> list[tuple[str, str]]:
    """List the id and title of bugs that match."""
    rows = session.execute(search_bugs(session, BugFilter(q=q, sort="changed")).limit(_MOST))
    return [(row.id, row.title) for row in rows]


@router.get("/versions")
def suggest_versions(session: Reader, q: Typed = "") -> list[tuple[str, str]]:
    """List the newest releases and nightlies that match, each with a label."""
    known = {version for channel in known_builds(session).values() for version in channel.order}
    newest_first = sorted(known, key=version_key, reverse=True)
    releases = [(version, "release") for version in newest_first if is_release(version)]
    nightlies = [(version, short_version(version)) for version in newest_first if not is_release(version)]
    words = [("latest", "the newest release")] if releases else []
    if nightlies:
        words.append(("nightly", "the newest nightly"))
    typed = q.strip().lower().removeprefix("torch").lstrip(" =v")
    matching = ([each for each in group if typed in " ".join(each)] for group in (words, releases, nightlies))
    return [each for group in matching for each in group[:_MOST]]
