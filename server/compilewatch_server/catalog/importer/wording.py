"""What a reporter's sentence says of the code or setting beside it."""

import re

_WORKS = re.compile(
    r"\b(works?|working|passes|succeeds|fine|ok|control|work-?arounds?|fix(es|ed)?|avoids?"
    r"|goes away|disappears|correct(ly)?|expected|no (error|crash|problem|issue)"
    r"|(not|n't|no longer) (fail|crash|happen|repro|occur)\w*)\b",
    re.IGNORECASE,
)
_NEGATED_SUCCESS = re.compile(
    r"(not|n't|no longer|never) (\w+ )?(work|pass|succeed|correct)\w*", re.IGNORECASE
)
_NEGATED_FAILURE = re.compile(
    r"(not|n't|no longer|no|without( an)?) (fail|crash|repro|error|raise)\w*", re.IGNORECASE
)
_FAILS = re.compile(
    r"\b(fail|crash|break|raise|throw|error|wrong|incorrect|segfault|repro|minif|minimal|trigger|mismatch)",
    re.IGNORECASE,
)
_LONGEST_SENTENCE = 300


def says_it_works(text: str) -> bool:
    sentence = _last_sentence(text)
    if re.search(r"work-?around", sentence, re.IGNORECASE):
        return True
    return bool(_WORKS.search(sentence)) and not says_it_fails(sentence)


def says_it_fails(text: str) -> bool:
    sentence = _last_sentence(text)
    return bool(_NEGATED_SUCCESS.search(sentence) or _FAILS.search(_NEGATED_FAILURE.sub("", sentence)))


def _last_sentence(text: str) -> str:
    return re.split(r"[.!?] (?=[A-Z])", text[-_LONGEST_SENTENCE:])[-1]
