"""Proposing the keys for bugs that are no wrong value and no exception, from a report's words.

The title decides which key, or else a sentence that complains.
Budgets are tight, since a loose one would call a live bug fixed.
"""

import math
import re
from typing import NamedTuple

from compilewatch_common.signatures import words
from compilewatch_server.catalog.importer.compiling import compile_sites
from compilewatch_server.catalog.importer.failure import ReportedFailure
from compilewatch_server.catalog.importer.privacy import scrub
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.wording import phrases

_RECOMPILES = phrases(r"\bre-?compil|cache.size.limit|compiles? (again|twice|for (each|every))")
_FAILS_TO_RECOMPILE = phrases(r"(\b(?<!should )not|(?<!should)n't|fails to) (\w+ )?recompil")
_EVERY_TIME = phrases(
    r"\b(each|every)\b[^.\n]{0,30}\b(call|step|iteration|time|value|shape|size)|_limit|\bin range\("
)
_BREAK = r"(graph.?breaks?\b|breaks? (the )?graph)"
_BREAKS = phrases(_BREAK)
_BREAK_IS_CIRCUMSTANCE = phrases(rf"\b(after|across|before|around|without|no|on) (an? |the )?{_BREAK}|resum")
_COMPLAINT = (
    r"\b(?:there (?:is|are)|causes?|causing|gets?|getting|see|seeing|hits?|triggers?|introduces?|produces?|"
    r"results in|leads to|now|it|keeps|unexpected|unnecessary|needless|spurious) (?:[\w-]++ ){0,2}"
)
_COMPLAINS_OF_BREAKS = phrases(_COMPLAINT + _BREAK)
_COMPLAINS_OF_RECOMPILES = phrases(rf"{_COMPLAINT}re-?compil")
_IN_PASSING = phrases(
    r"n't\b|\b(no|not|never|without|if|when|unless|also|after|fine|ok|(?<!than )expected|harmless|unrelated|"
    r"intended|intentional|purpose|deliberate\w*|work-?around|avoid\w*|fix\w*|by the way)\b"
)
_OTHER_SUBJECT = phrases(r"memory|leak|\boom\b|warn|\blog|message|\bdoc|resum")
_WARNS = phrases(r"warn|\bnoisy\b|\bspam")
_LACKS_WARNING = phrases(r"(\bno|without|should|missing|n't|\bnot|drops?|only) (an? |any |the )?(\w+ )?warn")
_WARNING = re.compile(
    r"(?:Warning: |\[WARNING\] |\bW\d{4} [\d:.]++ \d++ [^\s\]]++\] (?:\[[\d/_]++\] )?)(.{1,300})"
)
_VARIES = re.compile(r"""[(\[<{]|\S*[\d/]|[.:] |`+\s*$|["']""")
_SHOULD_REFUSE = phrases(
    r"(\bnot|n't|fails? to|never) (\w+ )?(raise|throw|error|refuse|reject)|should (raise|throw|error|fail)"
    r"|silently (falls? back|runs? eager|skips?|succeeds?)|\bno (error|exception)"
)
_WANTED_EXCEPTION = re.compile(
    r"(?i:should|must|expect\w*|supposed to|not|n't|fails? to) [^.\n]{0,30}?(?i:rais|throw|get)\w* "
    r"(?:an? |the )?`?(?:\w++\.)*+(\w++(?<=Error)|Unsupported)\b"
)
_COMPILES_SLOWLY = phrases(
    r"\bcompil(e|ation).times?\b|(slow|long) (\w+ )?(to compile|compilation|compile\b)"
    r"|compil(ing|ation) [^.]{0,30}(slow|takes)|(seconds|minutes|hours) to compile"
)
_RUNS_SLOWLY = phrases(r"\bslow(er|s? ?down)?\b|perf(ormance)? (regression|drop|degrad)")
_TIMES_SLOWER = phrases(r"\b(?:x(\d{1,4}(?:\.\d)?)|(\d{1,4}(?:\.\d)?) ?(?:x|\u00d7|times)) (?:\w+ )?slow")
_CHECKS_ITS_COUNT = re.compile(r"assert.{0,200}(frame_count|graph_count|break_count|\.graphs\b|counters\[)")
_CHECKS_ITS_REFUSAL = re.compile(r"assertRaises|pytest\.raises")
_SHORTEST_WARNING = 12
_COMPILE_RATIO = 5.0
_LEAST_SLOWDOWN = 1.5


class Symptom(NamedTuple):
    """A key of the bug file, the value proposed for it, and why."""

    key: str
    value: float | str
    why: str

    def __str__(self) -> str:
        value = f'"{self.value}"' if isinstance(self.value, str) else f"{self.value:g}"
        return f"Proposed `{self.key} = {value}`, as the report {self.why}. Check the value."


def propose_symptom(title: str, text: str, program: Program, failure: ReportedFailure) -> Symptom | None:
    """Propose the key that the report calls for, unless it tells of another failure or checks for itself."""
    code = program.code
    is_strict = re.search(r"fullgraph ?= ?True|error_on_graph_break|error_on_recompile|\bexport\(", code)
    if (failure.kind == "missing_error" and failure.error) or failure.kind in ("crash", "timeout"):
        return None
    if _SHOULD_REFUSE.search(title) and failure.kind != "missing_error":
        # An exception that the script catches is Python's own, and no refusal by the compiler.
        is_caught = any(name in title for name in re.findall(r"\bexcept \(?([A-Z]\w+)", code))
        return None if is_caught or _CHECKS_ITS_REFUSAL.search(code) else _refusal(f"{title}\n{text}", code)
    is_about_warning = _WARNS.search(title) and not (_LACKS_WARNING.search(title) or failure.error)
    if is_about_warning and (warning := _warning(title, text)):
        return warning
    # Outside strict modes, `Unsupported` is only the reason that a log gives for a break.
    is_only_logged = not is_strict and (failure.error or "").startswith("Unsupported")
    if (failure.kind and not is_only_logged) or _CHECKS_ITS_COUNT.search(code):
        return None
    own_breaks = len(re.findall(r"\bgraph_break\(\)", code))
    if _RECOMPILES.search(title) and not _FAILS_TO_RECOMPILE.search(title):
        return _recompiles(f"{title}\n{text}", program, own_breaks)
    if _BREAKS.search(title) and not (is_strict or _BREAK_IS_CIRCUMSTANCE.search(title)):
        return Symptom("max_graph_breaks", own_breaks, "complains of a graph break")
    is_slow_unspecified = _RUNS_SLOWLY.search(title) and "slower" not in title
    if _COMPILES_SLOWLY.search(f"{title}\n{text}" if is_slow_unspecified else title):
        return Symptom("max_compile_ratio", _COMPILE_RATIO, "complains of a long compile")
    if _RUNS_SLOWLY.search(title):
        return _slowdown(f"{title}\n{text}")
    if any(p.search(title) for p in (_BREAKS, _RECOMPILES, _OTHER_SUBJECT)):
        return None
    complaints = [each for each in re.split(r"[.!?;]\s|\n|\bbut\b", text) if not _IN_PASSING.search(each)]
    if any(map(_COMPLAINS_OF_RECOMPILES.search, complaints)):
        return _recompiles(f"{title}\n{text}", program, own_breaks)
    if any(map(_COMPLAINS_OF_BREAKS.search, complaints)) and not (is_strict or own_breaks):
        return Symptom("max_graph_breaks", 0, "complains of a graph break")
    return None


def _recompiles(text: str, program: Program, own_breaks: int) -> Symptom:
    # Shapes and numbers are first taken as constant, so one recompile is normal when they vary.
    each = 2 if "dynamic=True" not in program.code and _EVERY_TIME.search(f"{text}\n{program.code}") else 1
    return Symptom("max_graphs", each * (compile_sites(program) + own_breaks), "complains of recompiles")


def _refusal(text: str, code: str) -> Symptom | None:
    named = _WANTED_EXCEPTION.search(text)
    if named or re.search(r"fullgraph ?= ?True|error_on_graph_break", code):
        return Symptom(
            "expects_refusal", named[1] if named else "Unsupported", "says that the compiler should raise"
        )
    return None


def _warning(title: str, text: str) -> Symptom | None:
    """Take the quoted warning that is most like the title, and of it the first part that cannot vary."""
    quoted = [scrub(message) for message in _WARNING.findall(f"{text}\n{title}")[:50]]
    subject = words(title)
    message = max(quoted, key=lambda message: len(words(message) & subject), default="")
    parts = (part.strip(" ,.:;)]>}") for part in _VARIES.split(message))
    steady = next((part for part in parts if " " in part and len(part) >= _SHORTEST_WARNING), None)
    return Symptom("reported_warning", steady, "complains of this warning") if steady else None


def _slowdown(text: str) -> Symptom:
    """Put the budget halfway, on a logarithmic scale, between eager's time and the reported one."""
    times = _TIMES_SLOWER.search(text)
    budget = round(math.sqrt(float(times[1] or times[2])), 1) if times else 0
    return Symptom("max_slowdown", max(budget, _LEAST_SLOWDOWN), "says that compiled code is slow")
