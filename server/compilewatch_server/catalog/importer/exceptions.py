"""Reading the exceptions that a report quotes, with torch's wrappers taken off."""

import re
from dataclasses import dataclass, replace

from compilewatch_server.catalog.importer.privacy import scrub

_NAME = (
    r"(?:_?[A-Z]\w*(?:Error|Exception)|BackendCompilerFailed|Unsupported|StopIteration|Exception"
    r"|GuardOnDataDependentSymNode|PendingUnbackedSymbolNotFound|RecompileLimitExceeded|FailOnRecompileLimitHit"
    r"|TritonMissing)"
)
_EXCEPTION = re.compile(
    rf"(?<![\w.])(?P<module>(?:[a-z_]\w*+\.)*+)(?P<type>{_NAME})(?::(?!:) ?|(?P<as_repr>\(['\"])|$)"
)
_WRAPPERS = {
    *("BackendCompilerFailed", "InductorError", "LoweringException", "InternalTorchDynamoError"),
    *("SubprocException", "SubgraphLoweringException", "TorchRuntimeError"),
}
_FAKE_RUN = re.compile(r"Failed running call_|Dynamo failed to run FX node")
_GOT = re.compile(r": got (\w+)\([\"']?(.*?)[\"']?\)?$")
_LOG_PREFIX = re.compile(r"[\s#>*`-]*+(?:\[rank\d+\]:|E  )?\s*+")
_SOURCE_LINE = re.compile(r"\b(?:except|raise|class)\b[\w\s,.(]*$")
_FRAME = re.compile(r'File "?([^",]+)')
_COMPILER = re.compile(r"torch[./\\]_?(dynamo|inductor|functorch|subclasses|export|higher_order)")
_LONGEST_LINE = 2000
_LONGEST_DETAIL = 30
_LONGEST_MESSAGE = 300


@dataclass(frozen=True)
class Quoted:
    """An exception as a report quotes it."""

    type: str
    message: str
    from_compiler: bool
    """It came in one of torch's wrappers, or from a frame of the compiler."""
    in_log: bool
    """It starts its line, where one in a sentence does not."""
    context: str
    """The text that leads up to it."""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type

    @property
    def hides_cause(self) -> bool:
        return self.type in _WRAPPERS or self.message == "C++ compile error"


def quoted_exceptions(text: str) -> list[Quoted]:
    """List the exceptions in the text, less those that were being handled when another was raised."""
    lines = [line[:_LONGEST_LINE].rstrip() for line in text.split("\n") if line.strip()]
    found: list[Quoted] = []
    causes: list[int] = []
    wrapped: set[int] = set()
    frame = ""
    for index, line in enumerate(lines):
        if path := _FRAME.search(line):
            frame = path[1]
        elif "During handling of the above exception" in line:
            del found[-1:]
        elif (match := _EXCEPTION.search(line)) and not _SOURCE_LINE.search(line[: match.start()]):
            before = line[: match.start()]
            in_log = bool(_LOG_PREFIX.fullmatch(before))
            is_only_named = not (in_log or line[match.end() :] or ":" in before)
            if is_only_named and match["type"] not in _WRAPPERS:
                continue
            kind, message = _innermost(match, lines[index + 1 : index + 3])
            message = _telling_line(message, lines[index + 1 : index + _LONGEST_DETAIL])
            if match["type"] in _WRAPPERS or _FAKE_RUN.search(line):
                wrapped.add(len(found))
            from_compiler = match["type"] in _WRAPPERS or bool(_COMPILER.search(match[0] + frame))
            line_above = lines[index - 1] if index else ""
            context = line_above if in_log else before
            found.append(Quoted(kind, _tidy(message, before), from_compiler, in_log, context))
            frame = ""
        elif "was the direct cause of" in line and found:
            causes.append(len(found) - 1)
    for index in reversed(causes):
        if any(effect.from_compiler for effect in found[index + 1 : index + 2]):
            # A run's signature looks through a wrapper to its cause, but through no other exception.
            found[index] = replace(found[index], from_compiler=index + 1 in wrapped)
    return found


def _innermost(match: re.Match[str], following: list[str]) -> tuple[str, str]:
    kind, message = match["type"], match.string[match.end() :]
    if match["as_repr"]:
        message = re.split(r"\\n|['\"]\)", message)[0]
    while kind in _WRAPPERS or _FAKE_RUN.match(message):
        if _FAKE_RUN.match(message):
            got = _GOT.search(message)
            return (got[1], got[2].split("\\n")[0]) if got else ("TorchRuntimeError", message)
        if following and (not message or message.endswith("raised:")):
            message, following = following[0], following[1:]
        inner = _EXCEPTION.search(message)
        if inner is None:
            break
        kind, message = inner["type"], message[inner.end() :]
    return kind, message


def _telling_line(message: str, following: list[str]) -> str:
    """Complete a generic headline from the lines below it, as a run's signature does."""
    if message.startswith("C++ compile error"):
        errors = (line.partition(" error: ")[2] for line in following)
        return next(filter(None, errors), message)
    explanations = (line.partition("Explanation: ")[2] for line in following[:2])
    explanation = next(filter(None, explanations), None)
    return f"{message} ({explanation})" if explanation else message


def _tidy(message: str, before: str) -> str:
    """End the message where the code span, sentence or table cell that holds it ends."""
    if before.count("`") % 2:
        message = message.partition("`")[0]
    elif before.count("**") % 2:
        message = message.partition("**")[0]
    elif before.endswith('"') and before.count('"') % 2:
        message = message.partition('"')[0]
    elif before.endswith(" ") and before[-2:-1].isalpha():
        message = re.split(r"\. [A-Z]", message)[0]
    if before.lstrip().startswith("|"):
        message = message.partition("|")[0]
    message = re.split(r"Set TORCH(?:_LOGS|DYNAMO_VERBOSE)|```", message)[0]
    # Where a file lies says nothing about the failure, and may name the reporter.
    message = re.sub(r"(?<![\w.])/(?:[\w.+@-]++/)++[\w.+@-]*+", "", scrub(message))
    return " ".join(message.split())[:_LONGEST_MESSAGE]
