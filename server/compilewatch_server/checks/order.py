"""Which bugs a patch is likeliest to alter."""

import re
from collections.abc import Iterable, Mapping

from compilewatch_common.bugs import Bug
from compilewatch_common.operators import operator_names
from compilewatch_common.patches import Patch
from compilewatch_common.similarity import EVERYDAY, Traits


def likeliest_first(bugs: Iterable[Bug], patch: Patch, known: Mapping[str, Traits]) -> list[Bug]:
    """Sort bugs by whether the patch names their issue, culprit or operators, or where they raise."""
    hunks = (f"{hunk.section_header}\n{hunk}" for change in patch.changes for hunk in change.hunks)
    words = set(re.findall(r"\w+", "\n".join(hunks)))
    operators, numbers = set(operator_names(words)) - EVERYDAY, set(re.findall(r"\d{4,}", patch.text))
    files = [change.path.removeprefix("torch/") for change in patch.changes]

    def likelihood(bug: Bug) -> tuple[bool, bool, int, bool]:
        traits = known.get(bug.id) or Traits.of(bug)
        return (
            (bug.meta.upstream or "").rpartition("#")[2] in numbers,
            not words.isdisjoint(
                set(re.findall(r"\w+", traits.culprit or "")) - {"aten", "default", "Tensor"}
            ),
            len(operators & (traits.operators | traits.reduced)),
            any(f" at {file}:" in error for error in traits.errors for file in files),
        )

    return sorted(bugs, key=likelihood, reverse=True)
