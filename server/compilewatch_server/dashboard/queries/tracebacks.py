"""The failures in a traceback as someone pasted it: from a terminal, a notebook, pytest or a CI log."""

import builtins
import re

from compilewatch_common.signatures import Failure, clean_message, exception_signature
from compilewatch_server.catalog.importer.exceptions import quoted_exceptions
from compilewatch_server.catalog.importer.failure import reported_failure

_MOST_FAILURES = 5
_LONGEST_LINE = 2000
# On its way through a pager, a log or JSON, a colour code's escape byte is often spelt out or lost.
_ESCAPE = r"[\x1b\ufffd␛←]|\^\[|ESC|#033|<0x1[bB]>|\\{1,4}(?:x1[bB]|0?33|e|u001[bB])"
_COLOUR = re.compile(rf"(?:{_ESCAPE})\[[0-9;]*[A-Za-z]|\??\[\d{{1,3}}(?:;\d{{1,3}}){{0,9}}m(?!s\])")
_COMPILER = re.compile(
    r"torch[./\\]+(?:_?(?:dynamo|inductor|export)|_functorch|_subclasses|_higher_order_ops|fx)\b|torchinductor"
    r"|BackendCompilerFailed|InductorError|InternalTorchDynamoError|TorchRuntimeError|CompiledFunction|TORCH_LOGS"
)
# Python says these of any program, so without a frame they tell nothing.
_STOCK_MESSAGE = re.compile(
    r"(?:\w+: )?(?:[\w ]*by zero|\w+ (?:assignment )?index out of range|pop from (?:an )?empty \w+"
    r"|'[\w.]+' object is not (?:callable|iterable|subscriptable)|(?:too many|not enough) values to unpack.*"
    r"|maximum recursion depth exceeded.*)"
    rf"|{'|'.join(name for name in dir(builtins) if name.endswith(('Error', 'Exception', 'Iteration')))}"
)
_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_SIGNATURE = re.compile(r"\w+ at \S+\.py:\S+.*")
# Older releases give the cause on the next line, without its type.
_FAKE_RUN = re.compile(r"Error: Failed running call_.*:\n(.+)")
_FRAMES = [
    re.compile(pattern)
    for pattern in (
        r'File "([^"]+)", line \d+, in (\S+)',
        r"^(?:File )?(\S+\.py):\d+[,:] in (?:[\w.<>]+\.)?([\w<>]+)",  # IPython and pytest
        r"^(\S+\.py) in ([\w<>]+)\(",  # Colab
    )
]


def pasted_failures(text: str) -> list[Failure]:
    """Sign each failure in the text as a run would. Text with no exception is taken for a bare message."""
    text = _plain(text)
    if len(text) < _LONGEST_LINE and _SIGNATURE.fullmatch(text):
        return [Failure("error", text)]
    if lacks_torch(text):
        return []
    is_compiled = bool(_COMPILER.search(text))
    reported = reported_failure("", text, [])
    found = [Failure("crash", reported.error)] if reported.kind == "crash" and reported.error else []
    raised = {str(each) for each in quoted_exceptions(text)}
    for traceback in text.split("Traceback (most recent call last)"):
        frames = _frames(traceback)
        if frames and not is_compiled and "/torch/" not in f"/{frames[-1][0]}":
            continue  # Someone's own code raised it, and the compiler had no part.
        quoted = (each for each in quoted_exceptions(traceback) if str(each) in raised)
        found += [Failure("error", exception_signature(each.type, each.message, frames)) for each in quoted]
    found += [Failure("error", clean_message(cause)) for cause in _FAKE_RUN.findall(text)]
    if not (found or raised) and text and text.count("\n") < 3:
        found.append(Failure("error", clean_message(" ".join(text.split()))))
    return list(dict.fromkeys(reversed(found)))[:_MOST_FAILURES]


def lacks_torch(text: str) -> bool:
    """Tell whether the text has a traceback's frames, none of them torch's, and no word of the compiler."""
    text = _plain(text)
    files = [frame[0] for line in text.split("\n") if (frame := _frame(line))]
    return bool(files) and not _COMPILER.search(text) and not any("/torch/" in f"/{file}" for file in files)


def is_too_general(failure: Failure, text: str) -> bool:
    """Tell whether a failure is only a type or one of Python's stock messages, with nothing of torch's."""
    is_stock = failure.kind == "error" and _STOCK_MESSAGE.fullmatch(failure.signature)
    return bool(is_stock) and not _COMPILER.search(text)


def _plain(text: str) -> str:
    if "\n" not in text.strip() and "Traceback" in text:  # Copied out of JSON, or a string's repr.
        text = text.replace("\\n", "\n").replace('\\"', '"')
    text = _TIMESTAMP.sub("", _COLOUR.sub("", text)).replace("\0", "").replace("\xa0", " ")
    return "\n".join(line[:_LONGEST_LINE] for line in text.strip().splitlines())


def _frames(traceback: str) -> list[tuple[str, str]]:
    """List the frames above the exception. Below it, torch quotes the user's own stack."""
    frames: list[tuple[str, str]] = []
    for line in traceback.split("\n"):
        if frame := _frame(line):
            frames.append(frame)
        elif frames and any(each.in_log for each in quoted_exceptions(line)):
            break
    return frames


def _frame(line: str) -> tuple[str, str] | None:
    match = next(filter(None, (pattern.search(line) for pattern in _FRAMES)), None)
    return (match[1].replace("\\", "/"), match[2]) if match else None
