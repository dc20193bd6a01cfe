"""`?format=csv` for any list. The columns come from the schema, so every page of a list has the same."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from sqlalchemy import select
from starlette.types import ASGIApp, Receive, Scope, Send

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.db.models import ChannelRow
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.middleware.headers import whole_response
from compilewatch_server.web.middleware.problems import UNAVAILABLE, explain
from compilewatch_server.web.schemas import ChannelName

# Some spreadsheets also take the full-width forms of these for the start of a formula.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")

Column = tuple[str, ...]


class Tables:
    def __init__(self, app: ASGIApp, context: WebContext) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_read = scope.get("method") == "GET" and scope["path"].startswith("/api/")
        wanted = _format(Request(scope)) if is_read else "json"
        if wanted == "json":
            await self._app(scope, receive, send)
            return
        request, response = Request(scope), await whole_response(self._app, scope, receive)
        fields = getattr(getattr(scope.get("route"), "response_model", None), "model_fields", {})
        if response.status_code == 200 and {"items", "next"} <= fields.keys():
            if wanted == "csv":
                item = get_args(fields["items"].annotation)[0]
                response = await run_in_threadpool(self._table, request, item, bytes(response.body))
            else:
                response = explain(request, CompilewatchError("query.format: it must be json or csv"))
        await response(scope, receive, send)

    def _table(self, request: Request, item: type[BaseModel], body: bytes) -> Response:
        try:
            with self._context.database.read() as session:
                channels = session.scalars(select(ChannelRow.name).order_by(ChannelRow.name)).all()
        except UNAVAILABLE as error:
            return explain(request, error)
        page, columns, output = json.loads(body), list(_columns(item, channels)), io.StringIO()
        # Quoted throughout, since a spreadsheet in another locale splits a bare cell at a semicolon.
        writer = csv.writer(output, quoting=csv.QUOTE_ALL)
        writer.writerow(".".join(column) for column in columns)
        writer.writerows([_cell(each, column) for column in columns] for each in page["items"])
        response = Response(output.getvalue(), media_type="text/csv")
        if page["next"]:
            following = request.url.include_query_params(cursor=page["next"])
            response.headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
        return response


def _format(request: Request) -> str:
    usual = "csv" if request.headers.get("accept", "").startswith("text/csv") else "json"
    return request.query_params.get("format", usual)


def _columns(kind: Any, channels: Sequence[str], path: Column = ()) -> Iterator[Column]:
    arguments = get_args(kind)
    if len(arguments) == 2 and arguments[1] is NoneType:
        kind, arguments = arguments[0], get_args(arguments[0])
    parts: dict[str, Any] = {}
    if get_origin(kind) is dict and arguments[0] == ChannelName:
        parts = dict.fromkeys(channels, arguments[1])
    elif get_origin(kind) is dict and get_origin(arguments[0]) is Literal:
        parts = dict.fromkeys(get_args(arguments[0]), arguments[1])
    elif fields := getattr(kind, "model_fields", None):
        parts = {name: field.annotation for name, field in fields.items()}
    else:
        yield path
    for name, inner in parts.items():
        yield from _columns(inner, channels, (*path, name))


def _cell(value: Any, column: Column) -> str:
    for name in column:
        value = None if value is None else value.get(name)
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    is_formula = value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
