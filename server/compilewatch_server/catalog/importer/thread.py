"""A report as a thread: what its header says, and its posts."""

import re
from dataclasses import dataclass, field
from typing import Literal

from compilewatch_server.catalog.importer.wording import phrases

PYTORCH = "pytorch/pytorch"

_TEMPLATE_HEADING = phrases(
    r"\W*(describe the bug|bug|bug report|(issue )?description|summary|error logs?|versions?|environment"
    r"|((minified|minimal) )?(repro|reproducer|reproduction)|(steps )?to reproduce|code( example)?)\W*"
)
_BYLINE = re.compile(
    r"\[user\]|@?[\w\[\]-]+ (commented|opened)( this issue)? (on \w{3} \d.*|.{1,20} ago.*|yesterday|last \w+)"
    r"|[\w\[\]-]+ · (description|comment) · .*"
)
_REPOSITORY = r"(?P<repository>[\w.-]+/[\w.-]+)"
_OWN = r"(?P<own>(upstream|issue|source|url|link|from|repro(duction)? (of|for)):?\s+)"
_HEADERS = [
    phrases(pattern)
    for pattern in (
        rf"{_OWN}?<?(https?://)?(www\.)?github\.com/{_REPOSITORY}/(issues|pull)/(?P<number>\d+)\S*",
        rf"{_OWN}?{_REPOSITORY}#(?P<number>\d+)",
        rf"{_REPOSITORY} · (issue|pull request) #(?P<number>\d+)( · (?P<state>open|closed))?.*",
        rf"(?P<title>.+) · Issue #(?P<number>\d+) · {_REPOSITORY}( · GitHub)?",
        r"number:\s+(?P<number>\d+)",
        r"#(?P<page_number>\d+)",
        r"(state:\s+)?(?P<state>open|closed)",
        r"labels:\s+(?P<labels>.+)",
        r"title:\s+(?P<title>.+)",
        r"(author|comments|assignees|projects|milestone|labels):.*|-+|=+|new issue|jump to bottom",
        r"skip to content|copy link|member|contributor|collaborator",
    )
]
_OTHER_ISSUE = phrases(
    r"\W*(\S+ ){0,4}\S*(github\.com/\S+|\w/[\w.-]+#\d+)(\W+(and\W+)?\S*\d)*\W*"
    r"|\W*(related|see|cf|refs?|fixes|similar|same|dup(licate)?|follow.up|possibl[ey])\b"
    r".{0,24}#\d[\d#, ]*\W*"
)
_GREETING = phrases(
    r"\W*((hi|hello|hey|dear|greetings|good (morning|afternoon|evening|day))( [@\w'-]+){0,4} ?([,!.:]+\s*|$)"
    r"|(many )?(thanks|thank you)\b[^.!]*[.!]*\s*)+"
)
_NOT_A_TITLE = re.compile(r"[>~<$@]|```|`?(import|from|def|class) |In \[|Traceback|[\w.]+( = |\(\S)")
_MIRROR_PREFIX = re.compile(r"^\w+ - \W*How to fix\) (Fix )?")
_NUMBERED_TITLE = re.compile(r"(.+)(?<! in)(?<! of)(?<! to)(?<! by)(?<! as)(?<!after) #(\d{4,})")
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


def without_pleasantries(line: str) -> str:
    """Take a greeting or thanks off the start of a line."""
    greeting = _GREETING.match(line[:_LONGEST_HEADER])
    return line[greeting.end() :] if greeting else line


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
    number, state, title = header.get("number"), header.get("state", "").lower(), header.get("title")
    # An issue's page prints its number after its title. Anywhere else, that would be another issue's number.
    opening = lines[body_start].strip("#*_ ") if body_start < len(lines) else ""
    if state or (len(opening) < _LONGEST_HEADER and _BYLINE.fullmatch(opening)):
        numbered = _NUMBERED_TITLE.fullmatch(title or "")
        number = number or header.get("page_number")
        if numbered and number in (None, numbered[2]):
            title, number = numbered.groups()
    return Thread(
        posts=[post for post in map("\n".join, posts) if post.strip()] or [""],
        title=title,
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
        fields = {key: value for key, value in match.groupdict().items() if value} if match else {}
        is_bare_link_below_title = "title" in header and fields.keys() == {"repository", "number"}
        if match and not is_bare_link_below_title:
            header = fields | header
        elif _OTHER_ISSUE.fullmatch(line):
            continue
        elif (
            "title" in header
            or _NOT_A_TITLE.match(line)
            or line.endswith((":", ","))
            or _GREETING.match(line)
        ):
            return header, index
        else:
            header["title"] = _MIRROR_PREFIX.sub("", line.lstrip("# ").removeprefix("**").removesuffix("**"))
    return header, min(len(lines), _HEADER_LINES)
