"""Bugs as people name them. Every field, route and command reads a reference here.

A reference is a bug's id, its file's name or its page's URL; or its upstream issue as a URL,
`owner/repo#183370`, `issue 183370`, `#183370` or `183370`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

_REPOSITORY = r"(\w[\w.-]*/(?!\.+(?![\w.-]))[\w.-]+)"
_REFERENCE = re.compile(
    rf"{_REPOSITORY}#(\d+)|(?:https?://)?(?:www\.)?github\.com/{_REPOSITORY}/(?:issues|pull)/(\d+)(?:[/?#].*)?",
    re.ASCII,
)
PYTORCH = "pytorch/pytorch"
LONGEST_REFERENCE = 500
"""In a field that takes a report or a traceback too, a longer text is one of those."""
_NUMBER = re.compile(r"(?:(?:pytorch|github|gh|issues?|bug)[ :/-]*)*#? ?(\d{1,10})", re.ASCII | re.IGNORECASE)
_PAGE = re.compile(r"\S*/bugs/([^/?#\s]+)\S*")


@dataclass(frozen=True)
class IssueRef:
    repository: str
    number: int

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Read `owner/repo#N` or an issue's URL."""
        if match := _REFERENCE.fullmatch(text.strip()):
            return cls(match[1] or match[3], int(match[2] or match[4]))
        return None


def parse_issue(text: str) -> IssueRef | None:
    """Parse a typed issue, in lower case. A number without a repository is PyTorch's."""
    text = _trimmed(text)
    number = _NUMBER.fullmatch(text)
    return IssueRef(PYTORCH, int(number[1])) if number else IssueRef.parse(text.lower())


def pick_bugs(text: str, upstreams: Mapping[str, str | None]) -> list[str]:
    """List the ids that `text` names, likeliest first, among bugs given as id and upstream issue.

    An id names one bug. An issue may have several, and a bare number may be any repository's.
    """
    if text in upstreams:
        return [text]
    name, issue = as_id(text), parse_issue(text)
    if same := [bug for bug in upstreams if bug.lower() == name.lower()]:
        return [name] if name in same else same
    if issue is None:
        return []
    issues = {bug: (upstream or "").lower() for bug, upstream in upstreams.items()}
    found = [bug for bug in issues if issues[bug] == str(issue)]
    if not found and _NUMBER.fullmatch(_trimmed(text)):
        found = [bug for bug in issues if issues[bug].endswith(f"#{issue.number}")]
    return found


def _trimmed(text: str) -> str:
    """Strip the brackets, quotes and punctuation that come along when a reference is copied from prose."""
    return " ".join(text.split()).strip("<>()[]'\"`.,; ")


def as_id(text: str) -> str:
    page = _PAGE.fullmatch(text := _trimmed(text))
    return page[1] if page else text.removesuffix(".py")
