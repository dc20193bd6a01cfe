"""Package indexes on a loopback port.

To try the product against one by hand, with a fault planted from the second nightly to the third:

    python -m tests.support.index 20260101 20260102 20260103 20260104 --fault 20260102 20260103
"""

import argparse
import contextlib
import json
import shutil
import tempfile
import threading
from dataclasses import dataclass
from html import escape
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import quote, unquote

from tests.support import wheels
from tests.support.serving import Served


@dataclass
class File:
    open: object = None
    """Returns the path of the file's content. It is called only when the file is asked for."""
    yanked: bool = False
    sha256: str | None = None


class Index(Served):
    """Lists torch as PyTorch's index does: PEP 503, root-relative links, and 403 for what is missing.

    With `as_json` it answers as PEP 691 says.
    """

    def __init__(self, as_json=False):
        self.files = {}
        self.as_json = as_json
        self.status = 200
        self.downloading = threading.Event()
        self.may_finish = threading.Event()
        """Clear it to hold downloads half-way."""
        self.may_finish.set()
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}/whl"

    def __exit__(self, *_):
        self.may_finish.set()
        super().__exit__()

    def add(self, name, **facts):
        self.files[name] = File(**facts)

    def projects(self):
        return {"torch", *map(_project, list(self.files))}

    def listing(self, project="torch"):
        links = {name: f"/whl/files/{quote(name)}" for name in list(self.files) if _project(name) == project}
        if self.as_json:
            files = [
                {"filename": name, "url": links[name], "yanked": file.yanked, "hashes": _hashes(file)}
                for name, file in self.files.items()
                if name in links
            ]
            page = {"meta": {"api-version": "1.0"}, "name": project, "files": files}
            return "application/vnd.pypi.simple.v1+json", json.dumps(page)
        anchors = []
        for name, link in links.items():
            file = self.files[name]
            fragment = f"#sha256={file.sha256}" if file.sha256 else ""
            anchors.append(f'<a href="{link}{fragment}"{" data-yanked" * file.yanked}>{escape(name)}</a><br>')
        return "text/html", f"<!DOCTYPE html><html><body>{''.join(anchors)}</body></html>"


class NightlyIndex(Index):
    """The real torch wheel under `.devYYYYMMDD` versions, faulty from one date to another, both included."""

    def __init__(self, wheel, folder, fault=(0, 0)):
        super().__init__()
        self._wheel, self._folder, self._fault = wheel, folder, fault
        self._packing = threading.Lock()

    def publish(self, date, git_version=None, appended=None):
        version = f"2.14.0.dev{date}"
        name = wheels.renamed(self._wheel, f"{version}+cpu")

        def pack():
            with self._packing:
                if not (self._folder / name).exists():
                    # Each is 600 MB, so only the latest is kept.
                    for old in self._folder.glob("torch-*.whl"):
                        old.unlink()
                    faulty = self._fault[0] <= date <= self._fault[1]
                    wheels.repack(
                        self._wheel, f"{version}+cpu", self._folder, faulty, git_version, appended=appended
                    )
                return self._folder / name

        self.add(name, open=pack)
        return version


def _project(name):
    project = name.partition("-")[0].replace("_", "-")
    return project if project.endswith(("triton", "numpy", "scipy", "setuptools")) else "torch"


def _hashes(file):
    return {"sha256": file.sha256} if file.sha256 else {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server.owner
        file = index.files.get(unquote(self.path.removeprefix("/whl/files/")))
        if index.status != 200:
            self.send_error(index.status)
        elif self.path in {f"/whl/{project}/" for project in index.projects()}:
            kind, page = index.listing(self.path.split("/")[2])
            self._begin(kind, len(page.encode()))
            self.wfile.write(page.encode() * (self.command == "GET"))
        elif file and file.open:
            self._send(file.open(), index)
        else:
            self.send_error(403)

    do_HEAD = do_GET

    def _send(self, path, index):
        with path.open("rb") as content, contextlib.suppress(ConnectionError):
            size = path.stat().st_size
            self._begin("application/octet-stream", size)
            if self.command == "GET":
                self.wfile.write(content.read(min(size // 2, 50_000_000)))
                index.downloading.set()
                index.may_finish.wait()
                shutil.copyfileobj(content, self.wfile, 1 << 20)

    def _begin(self, kind, length):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("dates", nargs="+", type=int)
    parser.add_argument("--fault", nargs=2, type=int, default=(0, 0))
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        NightlyIndex(wheels.real_torch_wheel(), Path(scratch), options.fault) as nightlies,
    ):
        for each in options.dates:
            nightlies.publish(each)
        while True:
            nightlies.publish(int(input(f"Serving {nightlies.url}. Another date to publish: ")))
