"""A real git repository with a `main` and a `nightly` branch, kept as PyTorch keeps them."""

import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_START = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass
class Commit:
    message: str
    parent: str | None
    date: datetime
    changes: dict
    files: dict


class Repository:
    """Bare. Use it in a `with` block, and call `save` before anything reads it."""

    def __init__(self, folder):
        self.folder = folder
        self.commits = {}
        self._tips = {}
        subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", folder], check=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._git = subprocess.Popen(["git", "-C", folder, "fast-import", "--quiet"], **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._git.communicate()

    def commit(self, message, changes, branch="main", parent=None):
        """`changes` gives each path its new content, or None to delete it."""
        parent = parent or self._tips.get(branch)
        mark = len(self.commits) + 1
        date = _START + timedelta(minutes=len(self.commits))
        changes = {path: text.encode() if isinstance(text, str) else text for path, text in changes.items()}
        self._send(f"commit refs/heads/{branch}\nmark :{mark}\n")
        self._send(f"committer Test <test@example.invalid> {int(date.timestamp())} +0000\n")
        self._send_data(message.encode())
        self._send(f"from :{list(self.commits).index(parent) + 1}\n" if parent else "")
        for path, content in changes.items():
            self._send(f"D {path}\n" if content is None else f"M 100644 inline {path}\n")
            if content is not None:
                self._send_data(content)
        self._tips[branch] = sha = self._ask(f"\nget-mark :{mark}\n")
        files = (self.commits[parent].files if parent else {}) | changes
        files = {path: content for path, content in files.items() if content is not None}
        self.commits[sha] = Commit(message, parent, date, changes, files)
        return sha

    def nightly(self, day):
        """Copies main's tree onto the nightly branch. Returns what `torch.version.git_version` would be."""
        main, last = self._tips["main"], self._tips.get("nightly")
        changes = dict.fromkeys(self.commits[last].files if last else ()) | self.commits[main].files
        date = datetime.strptime(str(day), "%Y%m%d")
        return self.commit(f"{date:%Y-%m-%d} nightly release ({main})", changes, "nightly")

    def save(self):
        self._ask("checkpoint\nprogress saved\n")

    def history(self, sha):
        """Newest first."""
        shas = [sha]
        while parent := self.commits[shas[-1]].parent:
            shas.append(parent)
        return shas

    def _ask(self, text):
        self._send(text)
        self._git.stdin.flush()
        return self._git.stdout.readline().decode().strip()

    def _send(self, text):
        self._git.stdin.write(text.encode())

    def _send_data(self, content):
        self._git.stdin.write(b"data %d\n%b\n" % (len(content), content))
