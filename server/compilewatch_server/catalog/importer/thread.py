"""A report as a thread: what its header says, and its posts."""

import re
from dataclasses import dataclass, field
from typing import Literal

PYTORCH = "pytorch/pytorch"

_TEMPLATE_HEADING = re.compile(
    r"\W*(describe the bug|bug|bug report|(issue )?description|summary|error logs?|versions?|environment"
    r"|((minified|minimal) )?(repro|reproducer|reproduction)|(steps )?to reproduce|code( example)?)\W*",
    re.IGNORECASE,
)
_BYLINE = re.compile(
    r"\[user\]|@?[\w\[\]-]+ (commented|opened)( this issue)? (on \w{3} \d.*|.{1,20} ago.*|yesterday|last \w+)"
    r"|[\w\[\]-]+ · (description|comment) · .*"
)
_REPOSITORY = r"(?P<repository>[\w.-]+/[\w.-]+)"
_HEADERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(\w+:\s+)?<?https://github\.com/{_REPOSITORY}/(issues|pull)/(?P<number>\d+)\S*",
        rf"((upstream|issue|source):\s+)?{_REPOSITORY}#(?P<number>\d+)",
        rf"{_REPOSITORY} · (issue|pull request) #(?P<number>\d+)( · (?P<state>open|closed))?.*",
        rf"(?P<title>.+) · Issue #(?P<number>\d+) · {_REPOSITORY}( · GitHub)?",
        r"(number:\s+|#)(?P<number>\d+)",
        r"(state:\s+)?(?P<state>open|closed)",
        r"labels:\s+(?P<labels>.+)",
        r"title:\s+(?P<title>.+)",
        r"(author|comments|assignees|projects|milestone|labels):.*|-+|=+|new issue|jump to bottom",
        r"skip to content|copy link|member|contributor|collaborator",
    )
]
_NOT_A_TITLE = re.compile(r"[>~<$@]|```|`?(import|from|def|class) |In \[|Traceback|[\w.]+( = |\(\S)")
_MIRROR_PREFIX = re.compile(r"^\w+ - \W*How to fix\) (Fix )?")
_HEADER_LINES = 25
_LONGEST_HEADER = 400


@dataclass(frozen=True)
class Thread:
    posts: list[str]
    """The description, then the comments."""
    title: str | None = None
    upstream: str | None = None
    state: Literal["open", "closed"] | None = None
    labels: list[str] = field(default_factory=list)


def is_template_heading(line: str) -> bool:
    return len(line) < 60 and bool(_TEMPLATE_HEADING.fullmatch(line))


def read_thread(text: str) -> Thread:
    """Read Markdown, the output of `gh issue view`, or text copied from an issue's page."""
    lines = text.split("\n")
    header, body_start = _read_header(lines)
    posts: list[list[str]] = [[]]
    for line in lines[body_start:]:
        if len(line) < _LONGEST_HEADER and _BYLINE.fullmatch(line.strip("#*_ ")):
            posts.append([])
        else:
            posts[-1].append(line)
    number, state = header.get("number"), header.get("state", "").lower()
    return Thread(
        posts=[post for post in map("\n".join, posts) if post.strip()] or [""],
        title=header.get("title"),
        upstream=f"{header.get('repository', PYTORCH)}#{int(number)}" if number else None,
        state="open" if state == "open" else "closed" if state == "closed" else None,
        labels=[label.strip() for label in header.get("labels", "").split(",") if label.strip()],
    )


def _read_header(lines: list[str]) -> tuple[dict[str, str], int]:
    """Read the fields above the description, and find where it starts. Later links are to other issues."""
    header: dict[str, str] = {}
    for index, line in enumerate(lines[:_HEADER_LINES]):
        line = line.strip()
        if not line:
            continue
        if len(line) > _LONGEST_HEADER or is_template_heading(line) or _BYLINE.fullmatch(line):
            return header, index
        match = next(filter(None, (pattern.fullmatch(line) for pattern in _HEADERS)), None)
        if match:
            header = {key: value for key, value in match.groupdict().items() if value} | header
        elif "title" in header or _NOT_A_TITLE.match(line) or line.endswith(":"):
            return header, index
        else:
            title = _MIRROR_PREFIX.sub("", line.lstrip("# ").removeprefix("**").removesuffix("**"))
            # The page prints the number after its title. In a sentence it would be another issue's.
            numbered = re.fullmatch(
                r"(.+)(?<! in)(?<! of)(?<! to)(?<! by)(?<! as)(?<!after) #(\d{4,})", title
            )
            header["title"] = numbered[1] if numbered else title
            if numbered:
                header.setdefault("number", numbered[2])
    return header, min(len(lines), _HEADER_LINES)
