"""Finds the known bugs that are likely to be the same as a new one.

Bugs are compared by their operators, of which the rare ones count most, by their culprit, and by their
exception. That two bugs both give a wrong value says nothing.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.operators import family, operators_in
from compilewatch_common.signatures import Failure, same_failure, words
from compilewatch_common.vocabulary import Kind

_MOST = 5
_LIKELY = 0.5
_TELLING_WORDS = 3
"""An exception with fewer words in its message, and no place, is too general to match by."""
EVERYDAY = frozenset(
    """
    view reshape permute transpose t contiguous clone detach flatten squeeze unsqueeze expand getitem to float
    add sub mul div neg sum mean abs sin cos exp tanh sigmoid relu gelu linear matmul ones zeros arange
    linspace full empty item square all any randn_like rand_like ones_like zeros_like
    """.split()
)
"""Operators of nearly every model. They count for little, however few bugs have them."""


@dataclass(frozen=True)
class Traits:
    operators: frozenset[str]
    kind: Kind | None = None
    errors: tuple[str, ...] = ()
    """The signatures of its exceptions, or what its report says of them."""
    culprit: str | None = None
    reduced: frozenset[str] = frozenset()
    """The operators that are left in its smallest repro."""

    @classmethod
    def of(cls, bug: Bug, explanation: Explanation | None = None, seen: Failure | None = None) -> "Traits":
        """Describe a bug by its file, its explanation and the failure that it was `seen` to have."""
        found = explanation if explanation and explanation.kind else None
        kind = found.kind if found else seen.kind if seen else bug.meta.kind
        texts = dict.fromkeys((bug.meta.reported_error, *(each.signature for each in (found, seen) if each)))
        return cls(
            operators=operators_in(bug.code),
            kind=kind,
            errors=tuple(filter(None, texts)) if kind in (None, "error", "missing_error") else (),
            culprit=found.culprit.name if found else None,
            reduced=frozenset(found.operators if found and found.reduced else ()),
        )


class Likeness(NamedTuple):
    bug: str
    score: float
    reason: str


def likely_duplicates(new: Traits, known: Mapping[str, Traits]) -> list[Likeness]:
    """List the few known bugs that are most like `new`, likeliest first."""
    counts = Counter(name for each in known.values() for name in _families(each.operators | each.reduced))

    def weight(name: str) -> float:
        return (0.25 if name in EVERYDAY else 1) * math.log((len(known) + 10) / (counts[name] + 1))

    def overlap(one: frozenset[str], other: frozenset[str]) -> tuple[float, list[str]]:
        ours, theirs = _families(one), _families(other)
        shared = sorted(ours & theirs, key=lambda name: (-weight(name), name))
        if not set(shared) - EVERYDAY:
            return 0, []
        sizes = [sum(weight(name) ** 2 for name in names) for names in (shared, ours, theirs)]
        return sizes[0] / math.sqrt(sizes[1] * sizes[2]), shared

    found = []
    for bug, old in known.items():
        score, shared = max(
            overlap(new.reduced or new.operators, each) for each in (old.operators, old.reduced)
        )
        score *= 0.5 if new.kind and old.kind and new.kind != old.kind else 1
        reasons = [f"uses {', '.join(shared[:3])}"] if shared else []
        if any(_is_same_error(one, other) for one in new.errors for other in old.errors):
            score, reasons = score + 1, ["raises the same exception", *reasons]
        if new.culprit and new.culprit == old.culprit:
            score += 1 if shared else 0.4
            reasons = [f"has the same culprit ({old.culprit})", *reasons]
        if score >= _LIKELY:
            found.append(Likeness(bug, round(score, 3), " and ".join(reasons)))
    return sorted(found, key=lambda each: (-each.score, each.bug))[:_MOST]


@lru_cache(maxsize=20_000)
def _families(names: frozenset[str]) -> frozenset[str]:
    return frozenset(map(family, names))


def _is_same_error(one: str, other: str) -> bool:
    is_telling = all(" at " in text or len(words(text)) > _TELLING_WORDS for text in (one, other))
    return is_telling and same_failure(Failure("error", one), Failure("error", other))
