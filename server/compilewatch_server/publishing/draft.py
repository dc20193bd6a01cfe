"""A site while it is being written: one snapshot of the database, and the files made from it so far."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from fastapi import Request, Response
from pydantic_core import to_json
from sqlalchemy.orm import Session
from starlette.applications import Starlette

from compilewatch_server.db.models import now
from compilewatch_server.publishing import links
from compilewatch_server.publishing.files import SiteFiles, answer_file, compress, data_file, page_file
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.middleware.headers import CONTENT_POLICY
from compilewatch_server.web.paging import Paging
from compilewatch_server.web.rendering import environment

WHOLE = Paging(limit=2**30)
"""A file cannot take a cursor, so each list is one page."""


@dataclass(frozen=True)
class Published:
    """What templates know as `published`."""

    url: str
    made_at: datetime
    policy: str = CONTENT_POLICY


class Draft:
    def __init__(self, context: WebContext, session: Session, files: SiteFiles) -> None:
        self.context, self.session, self.files = context, session, files
        self.url = context.settings.site
        self.templates = environment.overlay()
        self.templates.globals = {**environment.globals, "published": Published(self.url, now())}
        self._app = Starlette()
        self._app.state.context, self._app.state.templates = context, self.templates

    def request(self, path: str, **query: str) -> Request:
        """Make up the request with which an anonymous visitor would ask the server for a page."""
        asked = {"method": "GET", "path": path, "query_string": urlencode(query).encode(), "headers": []}
        return Request({"type": "http", "app": self._app, **asked})

    def add_page(self, path: str, page: Response) -> None:
        self.files.write(page_file(path), links.with_packed_charts(bytes(page.body)))

    def add_answer(self, route: str, answer: object) -> None:
        self.files.write(answer_file(route), to_json(answer))

    def add_data(self, name: str, value: object) -> None:
        self.files.write(data_file(name), compress(to_json(value)))
