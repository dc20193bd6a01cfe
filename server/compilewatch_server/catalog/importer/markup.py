"""Taking Markdown, HTML and prompts off a post.

Fences are too often stray or unclosed to be paired, so each one is only a boundary between passages.
Whether a passage holds code is decided from its lines, in `snippets`.
"""

import html
import re

_BOUNDARY = re.compile(
    r"`{3,}+(?:[ \t]*+[\w+-]*+[ \t]*+$|py(?:thon)?3? )?"
    r"|^[ \t]*+~{3,}+[ \t]*+\w*+[ \t]*+$"
    r"|</?(?:details|summary|pre|code)\b[^<>\n]*+>"
    r"|<!--[^<>]*>",
    re.MULTILINE,
)
_QUOTE = re.compile(r"^ {0,3}(?:>(?!>>) ?)++", re.MULTILINE)
_PROMPT = re.compile(r"[ \t]*+(?:>>>|In ?\[[\d ]*+\]:)(?: |$)")
_CONTINUATION = re.compile(r"[ \t]*+\.{3,}+:?(?: |$)")
_TIMED = re.compile(r"^%time(?:it)? ")
_MAGIC = re.compile(r"[ \t]*+(?:%%?|!)[a-z]")
_COLOUR = re.compile(r"\x1b\[[\d;]*+[mK]")
_INVISIBLE = str.maketrans({"\xa0": " ", "\u200b": None, "\ufeff": None, "\f": None})


def normalize(text: str) -> str:
    """Make line ends and spaces plain, and drop a terminal's colours, whatever the text was copied from."""
    text = _COLOUR.sub("", text.encode(errors="replace").decode())
    return re.sub(r"\r\n?", "\n", text).translate(_INVISIBLE)


def unquote(post: str) -> str:
    return _QUOTE.sub("", post)


def passages(post: str) -> list[list[str]]:
    """Split a post at its fences, and each stretch into lines."""
    parts = _BOUNDARY.split(unquote(post))
    if "<pre" in post or "<code" in post:
        parts = [html.unescape(part) for part in parts]
    split = (
        [_without_backticks(line.rstrip()) for line in part.split("\n")] for part in parts if part.strip()
    )
    return [_without_prompts(_applied(lines)) for lines in split]


def _without_backticks(line: str) -> str:
    """Take single backticks off a line of code that opens or closes a span, or is one."""
    bare, count = line.strip(), line.count("`")
    if count and count == bare.startswith("`") + bare.endswith("`"):
        return line.replace("`", "")
    return line


def _applied(lines: list[str]) -> list[str]:
    """Keep the new side of a diff. Other passages are left alone."""
    if not any(line.startswith("@@ -") for line in lines):
        return lines
    return [line[1:] for line in lines if line.startswith(("+", " ")) and not line.startswith("+++")]


def _without_prompts(lines: list[str]) -> list[str]:
    """Keep what was typed, without what the interpreter answered."""
    last_prompt = max((index for index, line in enumerate(lines) if _PROMPT.match(line)), default=-1)
    typed = []
    in_session = in_input = False
    for index, line in enumerate(lines):
        prompt = _PROMPT.match(line) or (in_input and _CONTINUATION.match(line))
        if prompt:
            line = line[prompt.end() :]
            # A notebook's prompt stands alone above its cell, whose lines carry no mark.
            in_session, in_input = bool(line) or not prompt[0].lstrip().startswith("In"), True
        elif in_session and not (in_input and line.startswith("    ")):
            in_input = False
            in_session = bool(line) or index < last_prompt
            continue
        line = _TIMED.sub("", line)
        if not _MAGIC.match(line):
            typed.append(line)
    return typed
