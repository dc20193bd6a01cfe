"""A Hugging Face Hub on a loopback port, with the two routes that fetching a model uses."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler

from tests.support.serving import Served


class Hub(Served):
    """Answers `/api/models/NAME/revision/REVISION` and `/NAME/resolve/COMMIT/FILE` as the Hub's API does."""

    def __init__(self):
        self.commits, self.refs, self.requests = {}, {}, []
        self.lists_sizes = True
        self.fault = {}
        """For `api` or `file`: a status to answer with, `hang`, or `cut` to stop half-way."""
        self.closing = threading.Event()
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}"

    def __exit__(self, *_):
        self.closing.set()
        super().__exit__()

    def push(self, name, files, branch="main"):
        commit = hashlib.sha1(repr((name, files)).encode()).hexdigest()
        self.commits[name, commit], self.refs[name, branch] = files, commit
        return commit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.owner
        hub.requests.append((self.command, self.path, self.headers.get("Authorization")))
        api = re.match(r"/api/models/(.+)/revision/([^/?]+)()", self.path)
        route = api or re.match(r"/(.+)/resolve/([^/]+)/(.+)", self.path)
        if not route:
            return self._answer(404, b"{}", {})
        name, revision, file = route.groups()
        commit = hub.refs.get((name, revision), revision)
        files, fault = hub.commits.get((name, commit)), hub.fault.get("api" if api else "file")
        if fault == "hang":
            return hub.closing.wait()
        if isinstance(fault, int) or files is None:
            # Without a token, a repository that does not exist looks like a private one.
            return self._answer(fault or 401, b"{}", {} if fault else {"X-Error-Code": "RepoNotFound"})
        if api:
            listed = [{"rfilename": n, "size": len(c) if hub.lists_sizes else None} for n, c in files.items()]
            return self._answer(200, json.dumps({"id": name, "sha": commit, "siblings": listed}).encode(), {})
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(files[file]).hexdigest()}"'}
        return self._answer(200, files[file], headers, is_cut=fault == "cut")

    do_HEAD = do_GET

    def _answer(self, status, content, headers, is_cut=False):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if is_cut else content)

    def log_message(self, *_):
        pass
