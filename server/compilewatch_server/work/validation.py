"""What a posted result must satisfy. Workers run strangers' code, so nothing is taken on trust."""

import re
from typing import Any

from pydantic import ValidationError

from compilewatch_common.outcomes import COMMIT_PATTERN, Outcome
from compilewatch_common.tasks import MAX_CHARACTERS, Explained, Reply
from compilewatch_common.vocabulary import HARNESS_VERSION

_MAX_ENVIRONMENT_CHARACTERS = 50_000
_MAX_COUNT = 2**31 - 1
_MAX_TIMING = 2**53
_SURROGATE = re.compile("[\ud800-\udfff]")


def reply_id(posted: Any) -> str:
    key = posted.get("id") if isinstance(posted, dict) else None
    return key if isinstance(key, str) and re.fullmatch(r"[0-9a-f]{32}", key) else ""


def read_reply(posted: Any) -> Reply | str:
    """Return the reply that was posted, or what is wrong with it."""
    try:
        reply = Reply.model_validate(posted)
    except ValidationError as error:
        first = error.errors()[0]
        field = first["loc"][2:] or first["loc"] or ("reply",)  # A result's own fields follow its type.
        return f"{field[0]}: {first['type'].replace('_', ' ')}"
    if reply.harness_version != HARNESS_VERSION:
        return f"harness_version: the server's is {HARNESS_VERSION}"
    if isinstance(reply.result, Explained) and reply.result.explanation.bounded() != reply.result.explanation:
        return "explanation: too large"
    return (isinstance(reply.result, Outcome) and _fault(reply.result)) or reply


def _fault(result: Outcome) -> str | None:
    environment = result.environment
    facts = [value for _, value in environment if isinstance(value, str)]
    facts += [*environment.packages, *environment.packages.values(), *environment.sandbox_gaps]
    facts += [*environment.models, result.build_error or ""]
    texts = {name: getattr(result, name) or "" for name in MAX_CHARACTERS} | {"environment": " ".join(facts)}
    for name, text in texts.items():
        if len(text) > (limit := MAX_CHARACTERS.get(name, _MAX_ENVIRONMENT_CHARACTERS)):
            return f"{name}: longer than {limit:,} characters"
        if "\0" in text or (not text.isascii() and _SURROGATE.search(text)):
            return f"{name}: it holds a NUL or half a surrogate pair"
    if result.verdict == "flaky":
        return "verdict: one attempt cannot be flaky"
    is_failure = result.verdict == "fail"
    if (result.kind is not None, result.signature is not None) != (is_failure, is_failure):
        return "kind and signature: a failure has both, and nothing else has either"
    if (result.layer or result.way) and not is_failure:
        return f"{'layer' if result.layer else 'way'}: only a failure has one"
    if result.trouble and result.verdict != "infra":
        return "trouble: only `infra` has one"
    if not all(re.fullmatch(r"[0-9a-f]{40}", commit) for commit in environment.models.values()):
        return "environment: a model's commit is no commit"
    if not all(0 <= (count or 0) <= _MAX_COUNT for count in (result.graphs, result.graph_breaks)):
        return "graphs or graph_breaks: out of range"
    if not all(0 <= (value or 0) <= _MAX_TIMING for _, value in result.timings):
        return "timings: out of range"
    if not re.fullmatch(COMMIT_PATTERN, environment.commit or ""):
        return "environment: its commit is no commit"
    return None
