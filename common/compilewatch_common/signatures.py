"""Failures with the noise removed, and whether two of them are the same failure.

| kind | signature |
|---|---|
| `error`, `missing_error` | `Type at file.py:function: message`; the frame and the message may be absent |
| `wrong` | `aspect of path in call N` |
| `crash` | the signal or the limit |
| `timeout` | `timeout` |

A run that breaks a key such as `max_graphs` has the signature `breaks max_graphs`. A way of compiling other
than `torch.compile` follows in brackets, as in `value of output in call 1 [export]`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, get_args

from compilewatch_common.bugs import SCRIPT_NAME, SYMPTOM_KINDS, Metadata
from compilewatch_common.vocabulary import Kind, Way

ASPECTS = frozenset("structure dtype shape device layout requires_grad strides aliasing".split()).union(
    "value gradient state lifetime check".split()
)
DEVICE_ASSERT = "device-side assert triggered"
"""All that CUDA's exception says when a kernel refuses a value, whatever the CPU would have said."""
DEVICE_FAULT = "CUDA error"
"""A GPU reports a kernel's fault to whoever next waits for it, so the traceback says nothing."""
_MAX_MESSAGE = 200
_SIMILAR = 0.6
_MEMORY_SIGNALS = {"SIGSEGV", "SIGABRT", "SIGBUS"}
# Frames that raise on behalf of their caller.
_MESSENGERS = re.compile(r"(/exc\.py:\w+|^__init__\.py:_check\w*|^_ops\.py:\w+)$")
_EXCEPTION = re.compile(r"(?:[\w.]*\.)?(\w+)(?: at (\S*[^\s:]))?(?::\s*(.*))?$", re.DOTALL)
_WAY = re.compile(rf" \[({'|'.join(get_args(Way))})\]$")
_MISSING_NAME = re.compile(
    r"(?:has no attribute|unexpected keyword argument) '\w+'|name '\w+' is not defined|'\w+ is not defined"
)
_NOISE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<![\w.])/(?:[\w.+@-]+/)+[\w.+@-]+", "PATH"),
        (r"\b0x[0-9a-fA-F]+", "ADDRESS"),
        (r"\b(?=[a-z]*\d)[a-z0-9]{24,}\b", "HASH"),
        (r"\b(tmp|buf|op|arg|s|u|zf|zuf|[dipqrxyz]|(?:in_|out_)+ptr|ks)\d+(?:_\d+)?\b", r"\1N"),
        (r"(?<=[a-z])_\d+\b", ""),
        (r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?L?\b", "N"),
        (r"[\u2018\u2019]", "'"),
        (r"\s+", " "),
    )
]
_FILLER = frozenset("a an and be but for got in is n not of on or path the to with".split())


class Failure(NamedTuple):
    kind: Kind
    signature: str

    @property
    def is_exception(self) -> bool:
        """Whether the signature is that of an exception, which tells unrelated bugs apart."""
        return self.kind in ("error", "missing_error") and _without_way(self) != symptom("expects_refusal")


def exception_signature(name: str, message: str, frames: Iterable[Sequence[str]] = ()) -> str:
    """Make an exception's signature. `frames` are the traceback's files and functions, outermost first."""
    places = [f"{path}:{function}" for file, function in frames if (path := path_in_torch(file))]
    place = next((place for place in reversed(places) if not _MESSENGERS.search(place)), None)
    text = clean_message(message)
    return name + (f" at {place}" if place else "") + (f": {text}" if text else "")


def path_in_torch(file: str) -> str | None:
    """Return a file's path inside the torch package. An environment may lie in a folder of that name too."""
    _, is_below, path = file.rpartition("/torch/")
    return path if is_below and "-packages/" not in path and not path.endswith(f"/{SCRIPT_NAME}") else None


def symptom(key: str) -> Failure:
    """Return the failure of a run that breaks one of the bug's own keys, such as `max_graphs`."""
    return Failure(SYMPTOM_KINDS[key], f"breaks {key}")


def with_way(signature: str, way: Way) -> str:
    """Add the way of compiling to a signature, unless it is `torch.compile`."""
    return signature if way == "compile" else f"{signature} [{way}]"


def _without_way(failure: Failure) -> Failure:
    return Failure(failure.kind, _WAY.sub("", failure.signature))


def clean_message(message: str) -> str:
    """Keep the telling line of a message, without paths, addresses, numbers and generated names."""
    if message.startswith("C++ compile error") and (first := re.search(r"\berror: (.+)", message)):
        message = first[1]
    if re.match(r"at \d+:\d+:\n", message):  # Triton quotes the kernel first, down to a caret.
        message = re.split(r"(?m)^ *\^$", message)[-1]
    if message.startswith("Failed to import /"):  # Inductor names its generated module first.
        message = message.partition("\n")[2] or message
    line = message.strip().split("\n")[0][: 10 * _MAX_MESSAGE]
    # One headline covers many unsupported constructs; the explanation below it says which.
    if explanation := re.search(r"^ *Explanation: (.+)", message, re.MULTILINE):
        line += f" ({explanation[1][:_MAX_MESSAGE]})"
    for pattern, replacement in _NOISE:
        line = pattern.sub(replacement, line)
    return line[:_MAX_MESSAGE].strip()


@lru_cache(maxsize=4096)
def same_failure(one: Failure, other: Failure) -> bool:
    """Say whether two failures are one, allowing for rewording and moved code between releases."""
    if one.kind != other.kind:
        # What is over its budget on one build may run out of time on the next.
        return {one.kind, other.kind} in ({"timeout", "slow_compile"}, {"timeout", "slow_call"})
    one, other = _without_way(one), _without_way(other)
    if one.kind == "crash":
        return one.signature == other.signature or {one.signature, other.signature} <= _MEMORY_SIGNALS
    if one.is_exception and other.is_exception:
        return _same_exception(one.signature, other.signature, any_type=one.kind == "missing_error")
    return one.signature == other.signature


def is_reported(failure: Failure, meta: Metadata) -> bool:
    """Say whether `failure` is what the bug's report describes. A report may leave the details out."""
    failure, text = _without_way(failure), (meta.reported_error or "").strip()
    symptoms = [symptom(key) for key in meta.symptom_keys]
    if any(same_failure(failure, each) for each in symptoms):
        return True
    if symptoms and not text and meta.reported_kind in (None, *(each.kind for each in symptoms)):
        return False
    kinds = [meta.reported_kind] if meta.reported_kind else ["error", "missing_error"]
    if failure.kind not in kinds:
        return False
    is_refused_by_gpu = failure.kind == "missing_error" and DEVICE_ASSERT in failure.signature
    if not text or failure.kind == "timeout" or is_refused_by_gpu:
        return True
    if failure.kind == "wrong":
        return text not in ASPECTS or failure.signature.split()[0] == text
    # Most assertions have no message; for any other type, a bare name means that the report gave none.
    if text != "AssertionError" and re.match(rf"{re.escape(text)}(:| at |$)", failure.signature):
        return True
    return same_failure(failure, Failure(failure.kind, text))


@lru_cache(maxsize=4096)
def words(message: str) -> frozenset[str]:
    return frozenset(re.findall(r"[a-z_][a-z0-9_]*", clean_message(message).lower())) - _FILLER


def _same_exception(one: str, other: str, any_type: bool) -> bool:
    (type_a, function_a, words_a), (type_b, function_b, words_b) = _parts(one), _parts(other)
    # Python words these alike whatever is missing, so only the name tells them apart.
    if (name_a := _MISSING_NAME.search(one)) and (name_b := _MISSING_NAME.search(other)):
        return clean_message(name_a[0]) == clean_message(name_b[0])
    same_type = type_a == type_b or not (type_a and type_b)
    same_place = same_type and function_a and function_a == function_b
    # An assertion is known by where it stands; its message comes and goes.
    if same_place and (type_a == "AssertionError" or not (words_a and words_b)):
        return True
    if not (words_a or words_b):
        return same_type and not (function_a and function_b)
    shared = len(words_a & words_b)
    if not same_type and not any_type:
        # Exceptions get retyped too, but then the message must carry the match alone.
        return shared >= 3 and words_a == words_b
    # Against the shorter message, since releases append hints; but a stray word or two is no match.
    shorter, longer = sorted((len(words_a), len(words_b)))
    return shared > 0 and shared >= _SIMILAR * (shorter if shared >= 3 else longer)


def _parts(signature: str) -> tuple[str, str, frozenset[str]]:
    match = _EXCEPTION.match(signature)
    if match is None:
        return "", "", words(signature)
    return match[1], (match[2] or "").rpartition(":")[2], words(match[3] or "")
