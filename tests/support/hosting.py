"""What GitHub keeps for a repository between a workflow's runs, on loopback ports: artifacts and Pages."""

import functools
import io
import itertools
import json
import re
import secrets
import shutil
import tarfile
import threading
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

REPOSITORY, REPOSITORY_ID = "team/compilewatch", 42


@dataclass
class Artifact:
    id: int
    name: str
    run: int
    content: bytes
    created_at: str
    branch: str = "main"
    head_repository: int = REPOSITORY_ID
    expired: bool = False

    def read(self, name):
        return zipfile.ZipFile(io.BytesIO(self.content)).read(name)

    def described(self):
        run = {"id": self.run, "repository_id": REPOSITORY_ID, "head_repository_id": self.head_repository}
        own = {"id": self.id, "name": self.name, "expired": self.expired, "created_at": self.created_at}
        return own | {"workflow_run": run | {"head_branch": self.branch}}


class Hosting:
    """The REST API at `api_url`, and the site at `site_url`, which is a subfolder of a plain file server."""

    def __init__(self, folder):
        self.artifacts = []
        self.failures = {}
        """By a pattern of paths, on any of the servers, the status that they answer with."""
        self.pages_source = "workflow"
        self.pushed_at = datetime.now(UTC)
        self.tokens = {}
        """The permissions of each token."""
        self.jobs = {}
        """The status of each job of the present run."""
        self.is_cancelled = False
        self.site = folder / "pages" / "compilewatch"
        self.site.parent.mkdir(parents=True)
        handlers = _Api, _Storage, functools.partial(_Files, directory=self.site.parent)
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), handler) for handler in handlers]
        self.api_url, self.storage_url, files = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        self.site_url = f"{files}/compilewatch"
        self._uploads = itertools.count(1)

    def __enter__(self):
        for server in self._servers:
            server.hosting = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    @property
    def states(self):
        return [each for each in self.artifacts if each.name.startswith("tracker-state-")]

    def new_token(self, permissions):
        token = f"ghs_{secrets.token_hex(18)}"
        self.tokens[token] = permissions
        return token

    def upload(self, name, run, files, **facts):
        """Store `files`, the contents by name, as a zip. Ids fall, since nothing promises that they rise."""
        packed, number = io.BytesIO(), next(self._uploads)
        with zipfile.ZipFile(packed, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
        moment = _stamp(datetime(2026, 1, 1) + timedelta(minutes=number))
        self.artifacts.append(Artifact(10**10 - number, name, run, packed.getvalue(), moment, **facts))
        return self.artifacts[-1]

    def deploy(self, artifact):
        shutil.rmtree(self.site, ignore_errors=True)
        with tarfile.open(fileobj=io.BytesIO(artifact.read("artifact.tar"))) as archive:
            for member in archive:
                assert member.isfile() and member.mode & 0o004, f"Pages refuses {member.name}"
                (self.site / member.name).parent.mkdir(parents=True, exist_ok=True)
                (self.site / member.name).write_bytes(archive.extractfile(member).read())


def _stamp(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


class _Handler(BaseHTTPRequestHandler):
    def parse_request(self):
        if not super().parse_request():
            return False
        failures = [s for pattern, s in self.server.hosting.failures.items() if re.search(pattern, self.path)]
        if failures:
            self.answer(failures[0], {"message": "Out of order"})
        return not failures

    def answer(self, status, content, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Files(_Handler, SimpleHTTPRequestHandler):
    pass


class _Storage(_Handler):
    """The other host, to which a download is redirected. It must not be given the token."""

    def do_GET(self):
        (artifact,) = (each for each in self.server.hosting.artifacts if self.path == f"/blobs/{each.id}")
        self.answer(400 if self.headers["Authorization"] else 200, artifact.content)


class _Api(_Handler):
    def do_GET(self):
        hosting, url = self.server.hosting, urlsplit(self.path)
        route = url.path.removeprefix(f"/repos/{REPOSITORY}").split("/")[1:]
        granted = hosting.tokens.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if granted is None:
            return self.answer(401, {"message": "Bad credentials"})
        if route and granted.get(route[0]) not in ("write", "read" if self.command == "GET" else "write"):
            return self.answer(403, {"message": "Resource not accessible by integration"})
        match self.command, *route:
            case ("GET",):
                facts = {"default_branch": "main", "private": False, "pushed_at": _stamp(hosting.pushed_at)}
                return self.answer(200, facts)
            case "GET", "pages" if hosting.pages_source:
                facts = {"html_url": f"{hosting.site_url}/", "build_type": hosting.pages_source}
                return self.answer(200, facts)
            case "GET", "actions", "artifacts":
                query = {name: int(values[0]) for name, values in parse_qs(url.query).items()}
                size, page = min(query.get("per_page", 30), 100), query.get("page", 1)
                listed = [each.described() for each in hosting.artifacts[::-1][(page - 1) * size :][:size]]
                return self.answer(200, {"total_count": len(hosting.artifacts), "artifacts": listed})
            case "GET", "actions", "artifacts", number, "zip":
                (artifact,) = (each for each in hosting.artifacts if str(each.id) == number)
                location = f"{hosting.storage_url}/blobs/{number}"
                return self.answer(410 if artifact.expired else 302, b"", Location=location)
            case "GET", "actions", "runs", _, "jobs":
                jobs = [{"name": name, "status": status} for name, status in hosting.jobs.items()]
                return self.answer(200, {"total_count": len(jobs), "jobs": jobs})
            case "POST", "actions", "runs", _, "cancel":
                hosting.is_cancelled = True
                return self.answer(202, {})
        return self.answer(404, {"message": "Not Found"})

    do_POST = do_GET
