"""Finding the runs of Python among prose and logs, one top-level statement at a time."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from compilewatch_common.syntax import parse_python
from compilewatch_server.catalog.importer import markup
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.wording import says_it_is_meant_to_fail

_KEYWORD = r"(?:if|for|while|with|try|def|class|async|match)\b"
_COMPOUND = re.compile(rf"@|{_KEYWORD}")
_MAY_BE_CODE = re.compile(
    rf"(?:import|from|assert|del|raise)\b|{_KEYWORD}|@\w|[rbf]?(?:'''|\"\"\")|\.\.\.$|[(\[][\w(*]"
    r"|[\w.]++(?:[(\[,]|:.*=| *+[-+*/@|&%<>!]*+=| [-+*/@] |(?<=\w)$)"
)
_MEANT_AS_CODE = re.compile(r"(?:def|class) \w++ ?[(:]|@\w++\.|[\w.]++(?: = |\()")
_CLAUSE = re.compile(r"(?:else|finally) ?:|(?:elif|except)\b.*:")
_DECORATED = re.compile(r"@|(?:def|class|async) ")
_TOKEN = re.compile(r"""#.*|'''|\"\"\"|"(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?|[()\[\]{}]""")
_FRAME = re.compile(
    r"File [\"~/<]|Traceback \(most recent|You can suppress this exception|\S++:\d++: \w*Warning"
)
_PRINTED_VALUE = re.compile(
    r"[(\[]*+(?:tensor|array|torch\.Size|device|Parameter|[A-Z]\w*(?:Error|Result))\("
)
_PLACE = re.compile(r" on line \d+| \(detected at line \d+\)")
_HEADING = re.compile(r"#{2,6} \S")
# Minifiers print a setting's `repr`, which for a function or an object is not Python.
_UNPRINTABLE_SETTING = re.compile(r"torch\.[\w.]++ = .*<(?:function|class|built-in|[\w.]++ object) ")
# Rereading lines after a failed parse may cost this many passes over a passage, which keeps time linear.
_REREADS = 4


@dataclass(eq=False)
class Snippet:
    """An unbroken run of Python in a post."""

    post: int
    lead: str
    """The prose just above it."""
    lines: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    """A complaint for each statement that was left out because it does not parse."""
    trail: list[str] = field(default_factory=list)
    """The prose and logs between it and the next snippet."""

    @cached_property
    def is_meant_to_fail(self) -> bool:
        """Whether it is a control, which shows an exception that is right."""
        return says_it_is_meant_to_fail(self.lead)

    @cached_property
    def code(self) -> str:
        return "\n".join(self.lines).strip("\n") + "\n"

    @cached_property
    def program(self) -> Program:
        return Program(self.code)


def find_snippets(posts: list[str]) -> list[Snippet]:
    found: list[Snippet] = []
    for number, post in enumerate(posts):
        lead = ""
        for passage in markup.passages(post):
            current: Snippet | None = None
            comments: list[str] = []
            for kind, lines in _pieces(passage):
                if kind == "prose":
                    lead, current, comments = lines[0], None, []
                    if found and found[-1].post == number:
                        found[-1].trail.append(lead)
                elif kind == "comment":
                    (current.lines if current else comments).extend(lines)
                else:
                    if current is None:
                        current = Snippet(number, lead, comments)
                        found.append(current)
                        lead = ""
                    (current.lines if kind == "code" else current.broken).extend(lines)
    return found


def _pieces(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Classify each statement or other line as `code`, `comment`, `broken` or `prose`."""
    budget = _REREADS * sum(len(line) + 1 for line in lines)
    start = 0
    while start < len(lines):
        text, end = lines[start].lstrip(), start + 1
        if _FRAME.match(text):
            end = _end_of_frame(lines, start)
            yield "prose", [text]
        elif not text or (text.startswith("#") and not _HEADING.match(text)):
            yield "comment", [text]
        elif not _MAY_BE_CODE.match(text):
            yield "prose", [text]
        elif not _UNPRINTABLE_SETTING.match(text):
            end = _end_of_statement(lines, start)
            margin = lines[start][: _indent(lines[start])]
            kind, content = _classify([line.removeprefix(margin) for line in lines[start:end]])
            yield kind, content
            if kind == "prose" and budget > 0 and not _PRINTED_VALUE.match(text):
                budget -= sum(len(line) + 1 for line in lines[start:end])
                end = start + 1
        start = end


def _classify(lines: list[str]) -> tuple[str, list[str]]:
    if _PRINTED_VALUE.match(lines[0]):
        return "prose", lines
    try:
        statement = parse_python("\n".join(lines)).body[0]
    except SyntaxError as error:
        if isinstance(error, IndentationError) or (error.lineno or 1) > 1 or _MEANT_AS_CODE.match(lines[0]):
            line = lines[min(error.lineno or 1, len(lines)) - 1]
            return "broken", [f"`{line.strip()[:60]}` is not valid Python ({_PLACE.sub('', error.msg)})"]
        return "prose", lines
    except (RecursionError, MemoryError, ValueError):
        return "prose", lines
    match statement:
        case ast.Expr(ast.Name()) | ast.AnnAssign(value=None) | ast.Expr(ast.Constant(int() | float())):
            return "prose", lines
        case ast.Expr(ast.Constant(str())):
            return "code", lines
        case ast.Expr(value) if not any(isinstance(node, ast.Call) for node in ast.walk(value)):
            return "comment", []
    return "code", lines


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _end_of_frame(lines: list[str], start: int) -> int:
    """Find the end of the source that a traceback quotes, even where copying has lost its indentation."""
    end = start + 1
    while end < len(lines) and lines[end] and _indent(lines[end]) > _indent(lines[start]):
        end += 1
    if end == start + 1 and not lines[start].lstrip().startswith("Traceback"):
        quoted = 2 if lines[start].lstrip().startswith("You can") else 1
        while end <= start + quoted and end < len(lines) and not _FRAME.match(lines[end].lstrip()):
            if lines[end].strip() == "import torch":
                break
            end += 1
    return end


def _end_of_statement(lines: list[str], start: int) -> int:
    margin = _indent(lines[start])
    end = _end_of_logical_line(lines, start, margin)
    header = lines[start].lstrip()
    if not _COMPOUND.match(header):
        return end
    position = end
    while position < len(lines):
        line = lines[position]
        text = line.lstrip()
        if not text or (text.startswith("#") and _indent(line) <= margin):
            position += 1
            continue
        if _indent(line) == margin and (_DECORATED if header.startswith("@") else _CLAUSE).match(text):
            header = text
        elif _indent(line) <= margin or _FRAME.match(text):
            break
        position = end = _end_of_logical_line(lines, position, margin)
    return end


def _end_of_logical_line(lines: list[str], start: int, margin: int) -> int:
    """Follow brackets, triple quotes and backslashes. A new paragraph ends a bracket left open."""
    depth, quote = 0, ""
    for index in range(start, len(lines)):
        line, position = lines[index], 0
        is_new_paragraph = index > start and not lines[index - 1] and line and _indent(line) <= margin
        if is_new_paragraph and not quote and line.lstrip()[0] not in ")]}#":
            return index
        while True:
            if quote:
                close = line.find(quote, position)
                if close < 0:
                    break
                quote, position = "", close + 3
            elif token := _TOKEN.search(line, position):
                position = token.end()
                quote = token[0] if token[0] in ("'''", '"""') else ""
                depth += (token[0] in "([{") - (token[0] in ")]}")
            else:
                break
        if depth <= 0 and not quote and not line.endswith("\\"):
            return index + 1
    return len(lines)
