"""Adds creating and editing comments to the stand-in for GitHub, following docs.github.com/rest/issues."""

import json
import re
from itertools import count

from tests.support.github import FakeGitHub, _error, _Handler

MAX_BODY = 65_536
_OTHER = {"login": "someone-else", "type": "User"}


class CommentedGitHub(FakeGitHub):
    """An issue's `comments` are their texts; `ids` holds the ids of ours, with their issue and position."""

    def __init__(self, token):
        super().__init__(token)
        self._server.RequestHandlerClass = _WritingHandler
        self.ids = {}
        self.writes = []
        self.refusals = []
        self.loses_answers = False
        self.is_app = False
        self._numbers = count(2**32)

    def transfer(self, old, new):
        super().transfer(old, new)
        self.ids = {next(self._numbers): (new, position) for _, position in self.ids.values()}

    def _route(self, path, query):
        us = {"login": "watch[bot]", "type": "Bot"} if self.is_app else {"login": "watch", "type": "User"}
        if path == "/user":
            return _error(403, "Resource not accessible by integration") if self.is_app else (200, us, {})
        match = re.fullmatch(r"/repos/([^/]+/[^/]+)/issues/(\d+)/comments", path)
        reference = match and f"{match[1]}#{match[2]}"
        if reference not in self.issues:
            return super()._route(path, query)
        ours = {place: number for number, place in self.ids.items()}
        comments = [
            {
                "id": ours.get((reference, n), n),
                "body": text,
                "user": us if (reference, n) in ours else _OTHER,
            }
            for n, text in enumerate(self.issues[reference].comments)
        ]
        return 200, *self._page(comments, path, query)

    def write(self, method, path, authorization, body):
        self.writes.append(method)
        if self.refusals:
            return self.refusals.pop(0)
        if authorization != f"Bearer {self.token}":
            return _error(401, "Bad credentials")
        if len(body) > MAX_BODY:
            return _error(422, "Validation Failed")
        if method == "POST":
            reference = "{}#{}".format(*re.fullmatch(r"/repos/(.+)/issues/(\d+)/comments", path).groups())
            number, texts = next(self._numbers), self.issues[reference].comments
            self.ids[number] = reference, len(texts)
            texts.append(body)
            return 201, {"id": number, "body": body}, {}
        repository, number = re.fullmatch(r"/repos/(.+)/issues/comments/(\d+)", path).groups()
        reference, position = self.ids.get(int(number), ("", 0))
        if not reference.startswith(f"{repository}#"):
            return _error(404, "Not Found")
        self.issues[reference].comments[position] = body
        return 200, {"id": int(number), "body": body}, {}


class _WritingHandler(_Handler):
    def do_POST(self):
        github = self.server.owner
        text = json.loads(self.rfile.read(int(self.headers["content-length"])))["body"]
        status, body, headers = github.write(self.command, self.path, self.headers["authorization"], text)
        if not github.loses_answers:
            content = json.dumps(body).encode()
            self.send_response(status)
            for name, value in (headers | {"content-length": len(content)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_PATCH = do_POST
