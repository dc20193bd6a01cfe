"""Looks a bug's results up for the lock file: in the bundled history, or on a server."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx
from pydantic import ValidationError

from compilewatch_common.catalog import load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.history_items import HistoryItem, history_items
from compilewatch_server.analysis.lock_entries import Tracked
from compilewatch_server.operations.bundled import load_bundled
from compilewatch_server.store.references import pick_bugs

_PATIENCE_SECONDS = 30


class Found(NamedTuple):
    """One of the bugs that a marker names."""

    bug: str
    title: str
    workaround: str | None
    devices: list[Device]
    tracked: list[Tracked]


def from_bundled(settings: Settings, references: list[str]) -> dict[str, list[Found]]:
    bugs = load_catalog(settings.catalog_folders).bugs
    known, upstreams = load_bundled(bugs), {bug.id: bug.meta.upstream for bug in bugs.values()}

    def found(name: str) -> Found:
        its, meta = known[name], bugs[name].meta
        tracked = [
            Tracked(name, each.device, each.status, history_items(its.histories, each.channel))
            for each in its.answer.channels
        ]
        workaround = meta.workaround or (its.explanation.workaround if its.explanation else None)
        return Found(name, its.bug.title, workaround, list(meta.devices), tracked)

    return {text: list(map(found, pick_bugs(text, upstreams))) for text in references}


def from_server(
    address: str, references: list[str], patience: float = _PATIENCE_SECONDS
) -> dict[str, list[Found]]:
    base = (address if "://" in address else f"http://{address}").rstrip("/").removesuffix("/api/v1")
    try:
        with httpx.Client(base_url=f"{base}/api/v1", timeout=patience, follow_redirects=True) as client:
            bugs = {bug["id"]: bug["upstream"] for bug in _listed(client, "/bugs")}
            return {text: [_found(client, name) for name in pick_bugs(text, bugs)] for text in references}
    except httpx.HTTPStatusError as error:
        raise CompilewatchError(f"the server answered {error.response.status_code}") from error
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise CompilewatchError(f"the server cannot be reached: {error}") from error
    except (ValidationError, ValueError, LookupError, TypeError) as error:
        raise CompilewatchError("what answers there is not a compilewatch server of this release") from error


def _found(client: httpx.Client, name: str) -> Found:
    bug, answer = (client.get(f"/bugs/{name}{path}").raise_for_status().json() for path in ("", "/answer"))
    items = [HistoryItem(**item) for item in _listed(client, f"/bugs/{name}/history")]
    tracked = [
        Tracked(name, each["device"], each["status"], [i for i in items if i.channel == each["channel"]])
        for each in answer["channels"]
    ]
    cause = client.get(f"/bugs/{name}/cause")
    tried = (
        None if cause.status_code == httpx.codes.NOT_FOUND else cause.raise_for_status().json()["workaround"]
    )
    return Found(name, bug["title"], bug["workaround"] or tried, bug["devices"], tracked)


def _listed(client: httpx.Client, path: str) -> Iterator[dict[str, Any]]:
    query: dict[str, Any] = {"limit": 500}
    while True:
        page = client.get(path, params=query).raise_for_status().json()
        yield from page["items"]
        if not page["next"]:
            return
        query["cursor"] = page["next"]
