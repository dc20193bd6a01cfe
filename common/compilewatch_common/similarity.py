"""Finds the known bugs that are likely to be the same as a new one.

Bugs are compared by the structure of their scripts, by their culprit, and by their exception. That two bugs
both give a wrong value says nothing.

Two structures are as alike as the cosine of their weighted features. A feature weighs more the fewer bugs
have it, and more again if the known bug's title names it, since that is what the bug is about.
"""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.operators import family, operators_in
from compilewatch_common.signatures import Failure, same_failure, words
from compilewatch_common.structure import STEP, plain_name, structure_of
from compilewatch_common.vocabulary import Kind

_MOST = 5
_MOST_COMPARED = 100
"""Only the bugs that share the most weight with a script are compared with it in full."""
_LIKELY = 0.5
_SAME = 0.99
_OTHER_KIND = 0.8
"""A report's kind of failure is often guessed, so a different one costs only a little."""
_CATCHING = frozenset(("try/except", "raises", "assertRaises", "assertRaisesRegex"))
_NEAR_THE_BEST = 0.75
"""Beside a good match, one that scores less than this share of it, or of 1, is only a distraction."""
_SUBJECT_WEIGHT = 2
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
_ORDINARY = EVERYDAY.union(
    """
    conv max_pool batch_norm layer_norm dropout softmax log_softmax embedding cat chunk pow sqrt rsqrt max
    sequential parameter parameters backward no_grad export cuda device float32 float16
    mse_loss cross_entropy cross_entropy_loss SGD Adam AdamW step zero_grad append list save load
    """.split(),
    ["with no_grad", "a branch", "a slice"],
)
"""Features that are rare among bugs, but not among the scripts that people have."""
_USUAL_KEYWORD = re.compile(
    r"(?:backend|dynamic|fullgraph|strict|device|dtype|requires_grad|dim|keepdim)=|mode=(?:max-|reduce-)"
)


@dataclass(frozen=True)
class Traits:
    operators: frozenset[str]
    kind: Kind | None = None
    errors: tuple[str, ...] = ()
    """The signatures of its exceptions, or what its report says of them."""
    culprit: str | None = None
    reduced: frozenset[str] = frozenset()
    """The operators that are left in its smallest repro."""
    structure: dict[str, float] = field(default_factory=dict)
    """The features of its script, each with its strength."""
    subject: frozenset[str] = frozenset()
    """Those of the features that its title names."""

    @classmethod
    def of(cls, bug: Bug, explanation: Explanation | None = None, seen: Failure | None = None) -> "Traits":
        """Describe a bug by its file, its explanation and the failure that it was `seen` to have."""
        found = explanation if explanation and explanation.kind else None
        kind = found.kind if found else seen.kind if seen else bug.meta.kind
        texts = dict.fromkeys((bug.meta.reported_error, *(each.signature for each in (found, seen) if each)))
        structure = structure_of(bug.code)
        return cls(
            operators=operators_in(bug.code),
            kind=kind,
            errors=tuple(filter(None, texts)) if kind in (None, "error", "missing_error") else (),
            culprit=found.culprit.name if found else None,
            reduced=frozenset(found.operators if found and found.reduced else ()),
            structure=structure,
            subject=_named_in(bug.meta.title or "", structure),
        )

    @classmethod
    def of_code(cls, code: str) -> "Traits":
        """Describe a piece of code of which nothing else is known."""
        return cls(operators_in(code), structure=structure_of(code))


class KnownTraits(dict[str, Traits]):
    """The traits of known bugs, by id. Features are counted at the first look-up, so add no bug later."""

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(chain.from_iterable(each.structure for each in self.values()))

    def weigh(self, structure: Mapping[str, float]) -> dict[str, float]:
        return {
            name: strength * _worth(name) * math.log((len(self) + 10) / (self._counts[name] + 1))
            for name, strength in structure.items()
        }


class Likeness(NamedTuple):
    bug: str
    score: float
    reason: str


def likely_duplicates(new: Traits, known: Mapping[str, Traits], but: str | None = None) -> list[Likeness]:
    """List the few known bugs that are most like `new`, likeliest first. The bug `but` is left out."""
    known = known if isinstance(known, KnownTraits) else KnownTraits(known)
    ours = known.weigh(_smallest(new) or new.structure)
    nearest = set(
        heapq.nlargest(
            _MOST_COMPARED,
            known,
            key=lambda bug: sum(ours[name] ** 2 for name in ours.keys() & known[bug].structure.keys()),
        )
    )
    found = []
    for bug, old in known.items():
        score = 0.0
        reasons: list[str] = []
        if bug in nearest or (new.reduced and old.reduced):
            forms = [old.structure, _smallest(old)] if new.reduced else [old.structure]
            score, reasons = max(_compare(ours, known.weigh(each), old.subject) for each in forms)
        if score < _SAME and new.kind and old.kind and new.kind != old.kind:
            score *= _OTHER_KIND
        # Without its bad input, the script of a missing error is any sound use of its operator.
        expects_error = new.kind == "missing_error" or not _CATCHING.isdisjoint(new.structure)
        if score < _SAME and old.kind == "missing_error" and not expects_error:
            score *= _LIKELY
        if new.culprit and new.culprit == old.culprit:
            score += 1 if reasons else 0.4
            reasons = [f"has the same culprit ({old.culprit})", *reasons]
        if _raise_alike(new, old):
            score, reasons = score + 1, ["raises the same exception", *reasons]
        if score >= _LIKELY and bug != but:
            found.append(Likeness(bug, round(score, 3), " and ".join(reasons)))
    found.sort(key=lambda each: (-each.score, each.bug))
    return [each for each in found[:_MOST] if each.score >= _NEAR_THE_BEST * min(1, found[0].score)]


def _compare(
    ours: dict[str, float], theirs: dict[str, float], subject: frozenset[str]
) -> tuple[float, list[str]]:
    """Score two weighted structures from 0 to 1, and say what they share. It must be something telling."""

    def product(one: dict[str, float], other: dict[str, float]) -> float:
        shared = one.keys() & other.keys()
        return sum(one[n] * other[n] * (_SUBJECT_WEIGHT**2 if n in subject else 1) for n in sorted(shared))

    if not ours.keys() & theirs.keys():
        return 0, []
    cosine = product(ours, theirs) / math.sqrt(product(ours, ours) * product(theirs, theirs))
    telling = [name for name in ours.keys() & theirs.keys() if _is_telling(name, subject)]
    telling.sort(key=lambda name: (name not in subject, -ours[name] * theirs[name], name))
    if telling:
        return cosine, [f"uses {', '.join(telling[:3])}"]
    return (cosine, ["has the same structure"]) if cosine >= _SAME else (0, [])


def _is_telling(feature: str, subject: frozenset[str]) -> bool:
    return _worth(feature) == 1 and ("=" not in feature or feature in subject)


def _worth(feature: str) -> float:
    """Say how much a feature tells by its nature, however rare it is."""
    if STEP in feature:
        return 0.2 if _ORDINARY.issuperset(feature.split(STEP)) else 0.35
    if feature in _ORDINARY:
        return 0.35
    return 0.5 if _USUAL_KEYWORD.match(feature) else 1


def _smallest(traits: Traits) -> dict[str, float]:
    return dict.fromkeys(map(family, traits.reduced), 1)


def _named_in(title: str, features: Iterable[str]) -> frozenset[str]:
    """Pick the features that have a word of the title, or the start of one, as `grad` is of "gradient"."""
    spelt = re.findall(r"\w{3,40}", title[:300])
    said = {form for word in spelt for form in (word.lower(), plain_name(word))} - {"with", "true", "that"}
    said |= {word[:end] for word in said for end in range(4, len(word))} - {"with"}
    return frozenset(
        name for name in features if STEP not in name and said.intersection(re.findall(r"\w+", name.lower()))
    )


def _raise_alike(new: Traits, old: Traits) -> bool:
    """Tell whether two bugs have an exception in common. A missing error matches only another."""
    if not new.errors or (new.kind == "missing_error") != (old.kind == "missing_error"):
        return False
    return any(_is_same_error(one, other) for one in new.errors for other in old.errors)


def _is_same_error(one: str, other: str) -> bool:
    is_telling = all(" at " in text or len(words(text)) > _TELLING_WORDS for text in (one, other))
    return is_telling and same_failure(Failure("error", one), Failure("error", other))
