"""A stand-in for GitHub's REST API on a loopback port, following docs.github.com/rest.

with FakeGitHub() as github:
    github.add("pytorch/pytorch#7", title="...", body="...", comments=["..."])
    GitHub(github.url).issue("pytorch/pytorch#7")
"""

import hashlib
import json
import re
import shlex
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.serving import Served

SEARCH_CAP = 1000
# ghstack numbers its branches by itself, not as the pull requests are.
_STACK_OFFSET = 100


@dataclass
class FakeIssue:
    title: str = "A bug"
    body: str | None = None
    state: str = "open"
    labels: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    updated_at: str = "2025-01-01T00:00:00Z"
    is_pull_request: bool = False


@dataclass
class Request:
    path: str
    query: dict
    headers: dict
    status: int


class FakeGitHub(Served):
    """Tests change its attributes, and those of the issues that `add` returns, as they go."""

    def __init__(self, token=None):
        self.token = token
        self.issues = {}
        self.repository = None
        """A `tests.support.repository.Repository`, served as pytorch/pytorch."""
        self.pulls = {}
        """The diff of each pull request of pytorch/pytorch, by its number."""
        self.stacks = {}
        """For each that ghstack made, its diff with its parents, or None if its branches are deleted."""
        self.transferred = {}
        self.deleted = set()
        self.incomplete_results = False
        self.remaining = {"core": 5000 if token else 60, "search": 30 if token else 10}
        self.reset = int(time.time()) + 3600
        self.requests = []
        self._scripted = []
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}"

    def add(self, reference, **fields):
        self.issues[reference] = FakeIssue(**fields)
        return self.issues[reference]

    def transfer(self, old, new):
        self.issues[new] = self.issues.pop(old)
        self.transferred[old] = new

    def delete(self, reference):
        del self.issues[reference]
        self.deleted.add(reference)

    def answer_next(self, status, body, headers=None, after=0):
        """Queues one answer, whatever is asked, to follow `after` ordinary ones."""
        self._scripted += [None] * after
        self._scripted.append((status, body, headers or {}))

    def throttle_next(self, status=403, retry_after=None):
        """A secondary rate limit, which leaves the primary quota as it is."""
        headers = {} if retry_after is None else {"retry-after": str(retry_after)}
        self.answer_next(status, {"message": "You have exceeded a secondary rate limit."}, headers)

    def answer(self, path, query, headers):
        resource = "search" if path.startswith("/search/") else "core"
        authorization = headers.get("authorization")
        if scripted := self._scripted and self._scripted.pop(0):
            status, body, extra = scripted
        elif "user-agent" not in headers:
            status, body, extra = _error(403, "Please make sure your request has a User-Agent header")
        elif authorization and authorization != f"Bearer {self.token}":
            status, body, extra = _error(401, "Bad credentials")
        elif self.remaining[resource] == 0:
            status, body, extra = _error(403, "API rate limit exceeded")
        elif pull := re.fullmatch(r"/repos/pytorch/pytorch/pulls/(\d+)", path):
            status, body, extra = self._pull(int(pull[1]), headers.get("accept"))
        elif stack := re.fullmatch(r"/repos/pytorch/pytorch/compare/main\.\.\.gh/ada/(\d+)/orig", path):
            status, body, extra = self._stack(int(stack[1]) - _STACK_OFFSET, headers.get("accept"))
        else:
            status, body, extra = self._route(path, query)
            if status == 200:
                extra["etag"] = f'W/"{hashlib.sha256(json.dumps(body).encode()).hexdigest()}"'
                if headers.get("if-none-match") == extra["etag"]:
                    status, body = 304, None
            if not (status == 304 and authorization):
                self.remaining[resource] -= 1
        self.requests.append(Request(path, query, headers, status))
        quota = {"remaining": self.remaining[resource], "reset": self.reset, "resource": resource}
        return status, body, {f"x-ratelimit-{name}": str(value) for name, value in quota.items()} | extra

    def _route(self, path, query):
        if path == "/search/issues":
            return self._search(path, query)
        if self.repository and (
            asked := re.fullmatch(r"/repos/pytorch/pytorch/(commits|compare)/?(.*)", path)
        ):
            return self._commits(*asked.groups(), path, query)
        match = re.fullmatch(r"/repos/([^/]+/[^/]+)/issues/(\d+)(/comments)?", path)
        reference = match and f"{match[1]}#{match[2]}"
        if reference in self.transferred:
            location = f"{self.url}/repos/{self.transferred[reference].replace('#', '/issues/')}"
            return 301, {"message": "Moved Permanently"}, {"location": location + (match[3] or "")}
        if reference in self.deleted:
            return _error(410, "This issue was deleted")
        if reference not in self.issues:
            return _error(404, "Not Found")
        if match[3]:
            return 200, *self._page([{"body": body} for body in self.issues[reference].comments], path, query)
        return 200, self._json(reference), {}

    def _pull(self, number, accept):
        if number not in self.pulls:
            return _error(404, "Not Found")
        if accept != "application/vnd.github.diff":
            stem = f"gh/ada/{number + _STACK_OFFSET}"
            head, base = (f"{stem}/head", f"{stem}/base") if number in self.stacks else ("fix", "main")
            branches = {"head": {"ref": head}, "base": {"ref": base, "repo": {"default_branch": "main"}}}
            return 200, {"number": number, **branches}, {}
        return 200, self.pulls[number].encode(), {"content-type": f"{accept}; charset=utf-8"}

    def _stack(self, number, accept):
        if self.stacks.get(number) is None:
            return _error(404, "Not Found")
        if accept != "application/vnd.github.diff":
            return 200, {"total_commits": 0, "commits": []}, {}
        return 200, self.stacks[number].encode(), {"content-type": f"{accept}; charset=utf-8"}

    def _commits(self, route, subject, path, query):
        commits, history = self.repository.commits, self.repository.history
        shas = (subject or query["sha"]).split("...")
        if not commits.keys() >= set(shas):
            return _error(404, "Not Found") if route == "compare" else _error(422, "No commit found for SHA")

        def shown(sha):
            committer = {"date": f"{commits[sha].date:%Y-%m-%dT%H:%M:%SZ}"}
            return {"sha": sha, "commit": {"message": commits[sha].message, "committer": committer}}

        if route == "compare":
            behind = set(history(shas[0]))
            ahead = [shown(sha) for sha in reversed(history(shas[1])) if sha not in behind]
            page, headers = self._page(ahead, path, query) if "per_page" in query else (ahead[-250:], {})
            return 200, {"total_commits": len(ahead), "commits": page}, headers
        if subject:
            return 200, shown(subject), {}
        found = [
            shown(sha)
            for sha in history(shas[0])
            if shown(sha)["commit"]["committer"]["date"] >= query["since"]
            and any(f"{file}/".startswith(f"{query['path']}/") for file in commits[sha].changes)
        ]
        return 200, *self._page(found, path, query)

    def _search(self, path, query):
        terms = shlex.split(query.get("q", ""))
        if not {"is:issue", "is:pull-request", "is:pr", "type:issue", "type:pr"} & set(terms):
            return _error(422, "Query must include 'is:issue' or 'is:pull-request'")
        if (int(query.get("page", 1)) - 1) * _page_size(query) >= SEARCH_CAP:
            return _error(422, "Only the first 1000 search results are available")
        found = [reference for reference in self.issues if all(self._matches(reference, t) for t in terms)]
        if query.get("sort") == "updated":
            found.sort(key=lambda item: self.issues[item].updated_at, reverse=query.get("order") != "asc")
        references, headers = self._page(found[:SEARCH_CAP], path, query)
        items = [self._json(reference) for reference in references]
        body = {"total_count": len(found), "incomplete_results": self.incomplete_results, "items": items}
        return 200, body, headers

    def _matches(self, reference, term):
        issue = self.issues[reference]
        match term.split(":", 1):
            case ["repo", repository]:
                return reference.startswith(f"{repository}#")
            case ["label", label]:
                return label in issue.labels
            case ["is" | "state", "open" | "closed" as state]:
                return issue.state == state
            case ["is" | "type", kind]:
                return issue.is_pull_request == (kind != "issue")
            case ["updated", bound]:
                moment = bound.lstrip("<>=")
                updated = issue.updated_at[: len(moment)]
                return ("=" if updated == moment else ">" if updated > moment else "<") in bound[:2]
        return term.lower() in f"{issue.title} {issue.body}".lower()

    def _page(self, items, path, query):
        size, page = _page_size(query), int(query.get("page", 1))
        last = -(-len(items) // size)
        pages = {"next": page + 1, "last": last} if page < last else {}
        links = [f'<{self.url}{path}?{urlencode(query | {"page": n})}>; rel="{r}"' for r, n in pages.items()]
        return items[(page - 1) * size : page * size], {"link": ", ".join(links)} if links else {}

    def _json(self, reference):
        issue = self.issues[reference]
        repository, number = reference.split("#")
        return {
            "repository_url": f"{self.url}/repos/{repository}",
            "html_url": f"https://github.com/{repository}/issues/{number}",
            "number": int(number),
            "title": issue.title,
            "body": issue.body,
            "state": issue.state,
            "labels": [{"name": name} for name in issue.labels],
            "comments": len(issue.comments),
            "updated_at": issue.updated_at,
        } | ({"pull_request": {}} if issue.is_pull_request else {})


def _page_size(query):
    return min(int(query.get("per_page", 30)), 100)


def _error(status, message):
    return status, {"message": message}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        asked = {name.lower(): value for name, value in self.headers.items()}
        status, body, headers = self.server.owner.answer(url.path, dict(parse_qsl(url.query)), asked)
        content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
