"""Looks a bug's results up for the lock file: in the bundled history, on a server, or on a published site."""

import gzip
import json
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

import requests
from pydantic import ValidationError

from compilewatch_common.catalog import load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.http import Api
from compilewatch_common.references import pick_bugs
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import AnyDevice
from compilewatch_server.analysis.history_items import HistoryItem, history_items
from compilewatch_server.analysis.lock_entries import Tracked
from compilewatch_server.operations.bundled import load_bundled

_PATIENCE_SECONDS = 30


class Found(NamedTuple):
    """One of the bugs that a marker names."""

    bug: str
    title: str
    workaround: str | None
    devices: list[AnyDevice]
    tracked: list[Tracked]

    @property
    def counted(self) -> list[Tracked]:
        """Its results on the devices that it was reported on, or has shown on."""
        shown_on = {each.device for each in self.tracked if any(item.is_reference for item in each.items)}
        return [each for each in self.tracked if each.device in (*self.devices, *shown_on)]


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
    """Look bugs up on a server, or on a site that `publish` wrote."""
    base = (address if "://" in address else f"http://{address}").rstrip("/").removesuffix("/api/v1")
    try:
        with Api(f"{base}/api/v1", patience) as client:
            routes = _Routes(client)
            bugs = {bug["id"]: bug["upstream"] for bug in routes.listed("/bugs")}
            return {text: [_found(routes, name) for name in pick_bugs(text, bugs)] for text in references}
    except requests.HTTPError as error:
        raise CompilewatchError(f"the server answered {error.response.status_code}") from error
    except requests.ConnectionError as error:
        raise CompilewatchError(f"the server cannot be reached: {error}") from error
    except (ValidationError, ValueError, LookupError, TypeError, EOFError, gzip.BadGzipFile) as error:
        raise CompilewatchError("what answers there is not a compilewatch server of this release") from error


class _Routes:
    """Reads the API. On a published site, each answer is a file."""

    def __init__(self, client: Api) -> None:
        self._client = client
        self._suffix = ".json" if client.request("HEAD", "/bugs.json").ok else ""

    def get(self, path: str, **query: str | int) -> Any:
        response = self._client.get(path + self._suffix, params=query)
        response.raise_for_status()
        return response.json()

    def get_if_there(self, path: str) -> Any:
        """Return None if there is no such answer. Some file hosts say that with 403."""
        try:
            return self.get(path)
        except requests.HTTPError as error:
            if error.response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                return None
            raise

    def listed(self, path: str) -> Iterator[dict[str, Any]]:
        page = self.get(path, limit=500)
        if page.get("omitted"):
            response = self._client.get(
                f"{path}.json.gz", stream=True, headers={"Accept-Encoding": "identity"}
            )
            response.raise_for_status()
            page = json.loads(gzip.decompress(response.raw.read()))
        yield from page["items"]
        while page["next"]:
            page = self.get(path, limit=500, cursor=page["next"])
            yield from page["items"]


def _found(routes: _Routes, name: str) -> Found:
    bug, answer = (routes.get(f"/bugs/{name}{path}") for path in ("", "/answer"))
    items = [HistoryItem(**item) for item in routes.listed(f"/bugs/{name}/history")]
    tracked = [
        Tracked(name, each["device"], each["status"], [i for i in items if i.channel == each["channel"]])
        for each in answer["channels"]
    ]
    cause = routes.get_if_there(f"/bugs/{name}/cause")
    return Found(
        name, bug["title"], bug["workaround"] or (cause and cause["workaround"]), bug["devices"], tracked
    )
