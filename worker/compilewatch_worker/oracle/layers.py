"""Finds the layer of the compiler in which a failure arises."""

from collections.abc import Callable

from compilewatch_common.signatures import same_failure
from compilewatch_common.vocabulary import Layer
from compilewatch_worker.oracle.case import Judgement

LAYER_BY_BACKEND: dict[str, Layer] = {"eager": "dynamo", "aot_eager": "aotautograd"}


def failing_layer(judgement: Judgement, judge_with: Callable[[str], Judgement]) -> Layer | None:
    """Find the first layer with whose backend a failure shows. Return None if another failure hides it."""
    failure = judgement.failure
    assert failure
    if judgement.way in ("aoti", "inductor"):
        return "inductor"
    if judgement.way == "export":
        return "export"
    if judgement.way == "higher_order":  # It takes no backend.
        return "dynamo" if "_dynamo/" in failure.signature else "aotautograd"
    for backend, layer in LAYER_BY_BACKEND.items():
        other = judge_with(backend)
        if other.failure and same_failure(other.failure, failure):
            return layer
    return "inductor" if other.verdict == "pass" or "_inductor/" in failure.signature else None
