"""The commits between two builds."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.overlays import in_wheel

REPOSITORY = "pytorch/pytorch"
MAX_COMMITS = 1000
"""More than this are counted, but neither listed nor searched."""
_MAX_TITLE = 200


class Unavailable(CompilewatchError):
    """The commits cannot be had. The message is a sentence for anyone to read: no path, address or secret."""

    def __init__(self, note: str, retry_at: datetime | None = None) -> None:
        super().__init__(note)
        self.retry_at = retry_at
        """When to ask again, if the cause may pass."""


class Edit(NamedTuple):
    path: str
    old: str | None
    new: str | None
    """Git's ids for the content. None where there is no ordinary file."""


class Logged(NamedTuple):
    sha: str
    title: str
    edits: tuple[Edit, ...] = ()
    """Known only from a clone."""


@dataclass(frozen=True)
class Span:
    old: str
    new: str
    count: int
    commits: list[Logged] = field(default_factory=list)
    """Oldest first, without `old`."""
    obstacle: str = ""
    """Why its commits cannot be laid over a build."""
    retry_at: datetime | None = None
    """When to ask again, if that obstacle may pass."""
    since: str | None = None
    """When the oldest was committed. Set only if they were listed by GitHub."""

    @cached_property
    def order(self) -> list[str]:
        """`old`, then each commit that alters a file which can be laid over a build."""
        return [self.old, *(c.sha for c in self.commits if any(in_wheel(edit.path) for edit in c.edits))]

    def files_at(self, sha: str) -> dict[str, str | None]:
        """Map each wheel path that the span alters to that commit's version of the file."""
        files: dict[str, str | None] = {}
        is_past = sha == self.old
        for commit in self.commits:
            for edit in commit.edits:
                for place in in_wheel(edit.path):
                    files[place] = files.get(place, edit.old) if is_past else edit.new
            is_past = is_past or commit.sha == sha
        return files


def too_long(old: str, new: str, count: int) -> Span:
    return Span(
        old, new, count, obstacle=f"{count:,} commits lie between them; the limit is {MAX_COMMITS:,}."
    )


def is_sha(text: str | None) -> bool:
    """Say whether this is a full commit id. What a worker reports must be, before it reaches git or a URL."""
    return bool(re.fullmatch(r"[0-9a-f]{40}", text or ""))


def built_from(sha: str, message: str) -> str:
    """Return the commit on main that a nightly's own commit names in its message, or else `sha`."""
    match = re.match(r"\d{4}-\d\d-\d\d nightly release \(([0-9a-f]{40})\)", message)
    return match[1] if match else sha


def title_of(message: str) -> str:
    line = message.partition("\n")[0][:_MAX_TITLE]
    return "".join(character if character.isprintable() else " " for character in line).strip()
