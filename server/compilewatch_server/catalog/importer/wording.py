"""What a reporter's sentence says of the code or setting beside it."""

import re


def phrases(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for prose, in which case does not matter."""
    return re.compile(pattern, re.IGNORECASE)


_WORKS = phrases(
    r"\b(works?|working|passes|succeeds|fine|ok|control|work-?arounds?|fix(es|ed)?|avoids?"
    r"|goes away|disappears|correct(ly)?|expected|no (error|crash|problem|issue)"
    r"|(not|\w+n't|no longer) (fail|crash|happen|repro|occur)\w*)\b"
)
_NEGATED_SUCCESS = phrases(r"(not|n't|no longer|never) (\w+ )?(work|pass|succeed|correct|\w+ as expected)\w*")
_NEGATED_FAILURE = phrases(r"(not|n't|no longer|no|without( an)?) (fail|crash|repro|error|raise)\w*")
_FAILS = phrases(
    r"\b(fail|crash|break|raise|throw|error|wrong|incorrect|segfault|repro|minif|minimal|trigger|mismatch)"
)
_RAISING = r"(?:fail|raise|throw|error|reject|refus)"
_MEANT_TO_FAIL = phrases(
    rf"{_RAISING}[^.]{{0,80}}(?:\bas (?:expected|intended|it should)|\((?:expected|correct|good|ok)\)"
    rf"|which is (?:expected|correct|right|fine))|\b(?:correctly|properly|rightly) {_RAISING}"
    rf"|{_RAISING}\w* (?:correctly|properly)|\b(?:expected|meant|supposed) to {_RAISING}"
    rf"|\bcontrol\b(?! flow)[^.]{{0,40}}{_RAISING}"
)
_COMPLAINS = phrases(r"n't\b|\b(?:not|no|never|instead|silently|bug|but|yet)\b")
_LONGEST_SENTENCE = 300


def says_it_works(text: str) -> bool:
    sentence = _last_sentence(text)
    if re.search(r"work-?around", sentence, re.IGNORECASE):
        return True
    return bool(_WORKS.search(sentence)) and not says_it_fails(sentence)


def says_it_fails(text: str) -> bool:
    sentence = _last_sentence(text)
    return bool(_NEGATED_SUCCESS.search(sentence) or _FAILS.search(_NEGATED_FAILURE.sub("", sentence)))


def says_it_is_meant_to_fail(text: str) -> bool:
    """Tell "this raises, as expected" from "this is expected to raise, but does not"."""
    sentence = _last_sentence(text)
    return bool(_MEANT_TO_FAIL.search(sentence)) and not _COMPLAINS.search(sentence)


def _last_sentence(text: str) -> str:
    return re.split(r"[.!?] (?=[A-Z])", text[-_LONGEST_SENTENCE:])[-1]
