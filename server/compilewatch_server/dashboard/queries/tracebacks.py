"""The failures in a traceback as someone pasted it: from a terminal, a notebook, pytest or a CI log."""

import builtins
import re
import textwrap
from itertools import pairwise

from compilewatch_common.signatures import Failure, clean_message, exception_signature
from compilewatch_server.catalog.importer.exceptions import quoted_exceptions
from compilewatch_server.catalog.importer.failure import reported_failure

_MOST_FAILURES = 5
_LONGEST_LINE = 2000
# On its way through a pager, a log or JSON, a colour code's escape byte is often spelt out or lost.
_ESCAPE = r"[\x1b\ufffd␛←]|\^\[|ESC|#033|<0x1[bB]>|\\{1,4}(?:x1[bB]|0?33|e|u001[bB])"
_COLOUR = re.compile(rf"(?:{_ESCAPE})\[[0-9;]*[A-Za-z]|\??\[\d{{1,3}}(?:;\d{{1,3}}){{0,9}}m(?!s\])")
_COMPILER = re.compile(
    r"torch[./\\]++(?:_?(?:dynamo|inductor|export)|_subclasses|_higher_order_ops|fx)\b|torchinductor"
    r"|_functorch[./\\]++(?:_?aot_autograd|partitioners)"  # The rest of it is `torch.func`, which is eager.
    r"|BackendCompilerFailed|InductorError|InternalTorchDynamoError|TorchRuntimeError|CompiledFunction|TORCH_LOGS"
)
_MESSAGE = re.compile(r"(?:Error|Exception)\b|\.exc\.|Set TORCH_LOGS")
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
        r'File "([^"]+)", line \d+,? in (\S+)',  # A crash's dump has no comma.
        r"^(?:File )?(\S+\.py):\d+[,:] in (?:[\w.<>]+\.)?([\w<>]+)",  # IPython and pytest
        r"^(\S+\.py) in ([\w<>]+)\(",  # Colab
    )
]


def pasted_failures(text: str, *, may_be_bare: bool = True) -> list[Failure]:
    """Sign each failure in the text as a run would. A short text with no exception may be a bare message."""
    text = plain(text)
    if len(text) < _LONGEST_LINE and _SIGNATURE.fullmatch(text):
        return [Failure("error", text)]
    reported = reported_failure("", text, [])
    found = []
    if reported.kind == "missing_error" and reported.error:
        name, _, message = reported.error.partition(": ")
        found.append(Failure("missing_error", exception_signature(name, message)))
    if is_eager(text):
        return found
    if reported.kind == "crash" and reported.error:
        found.append(Failure("crash", reported.error))
    raised = {str(each) for each in quoted_exceptions(text)}
    for traceback in text.split("Traceback (most recent call last)"):
        frames = _frames(traceback)
        quoted = (each for each in quoted_exceptions(traceback) if str(each) in raised)
        found += [Failure("error", exception_signature(each.type, each.message, frames)) for each in quoted]
    found += [Failure("error", clean_message(cause)) for cause in _FAKE_RUN.findall(text)]
    if may_be_bare and not (found or raised) and text and text.count("\n") < 3:
        found.append(Failure("error", clean_message(" ".join(text.split()))))
    return list(dict.fromkeys(reversed(found)))[:_MOST_FAILURES]


def has_frames(text: str) -> bool:
    return any(map(_frame, text.split("\n")))


def is_eager(text: str) -> bool:
    """Tell whether the text has a traceback in which neither a frame nor an exception shows the compiler."""
    lines = text.split("\n")
    files = [frame[0] for line in lines if (frame := _frame(line))]
    # Optimizers and checkpoints pass through a frame of Dynamo's only to switch it off.
    entered = [file for caller, file in pairwise(["", *files]) if not caller.endswith("torch/_compile.py")]
    messages = [line for line in lines if _MESSAGE.search(line)]
    return bool(files) and not any(map(_COMPILER.search, entered + messages))


def is_too_general(failure: Failure, text: str) -> bool:
    """Tell whether a failure is only a type or one of Python's stock messages, with nothing of torch's."""
    is_stock = failure.kind == "error" and _STOCK_MESSAGE.fullmatch(failure.signature)
    return bool(is_stock) and not _COMPILER.search(text)


def plain(text: str) -> str:
    """Undo what a terminal, a CI log or JSON has done to a text, and cut its longest lines short."""
    if "\n" not in text.strip() and "Traceback" in text:  # Copied out of JSON, or a string's repr.
        text = text.replace("\\n", "\n").replace('\\"', '"')
    text = _TIMESTAMP.sub("", _COLOUR.sub("", text)).replace("\0", "").replace("\xa0", " ")
    return "\n".join(line[:_LONGEST_LINE] for line in textwrap.dedent(text).strip().splitlines())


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
