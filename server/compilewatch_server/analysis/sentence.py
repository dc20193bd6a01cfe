"""One channel's history in words. Only the status `fixed` may be called that."""

from collections.abc import Sequence
from itertools import groupby

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import NEVER_FAILED
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Point

_SPANS_SPELLED_OUT = 3


def story(history: History, known: Sequence[str], seen_elsewhere: bool = False) -> str:
    """Put a history into words, up to the last build that ran it.

    `known` are the channel's builds, tested or not, oldest first.
    """
    evidence = history.evidence
    if not evidence:
        return "No build has been able to run it yet." if history.points else "Not run yet."
    speaking = [point for point in evidence if not point.is_other]
    spans = [list(group) for fails, group in groupby(speaking, lambda p: p.is_reference) if fails]
    if spans:
        text = _failing(spans) + _ending(history, spans[-1][-1], known)
    else:
        text = _not_seen(history, "Not seen here" if seen_elsewhere else "Never reproduced")
    if spans and (start := evidence.index(spans[0][0])) and evidence[start - 1].is_other:
        text += ". Earlier builds fail in another way"
    return f"{text}. {history.missing}".strip()


def unknown_after(newest: str | None, known: Sequence[str]) -> str:
    """Return a further sentence if there are builds after the newest one with evidence."""
    is_behind = newest and known and version_key(known[-1]) > version_key(newest)
    return f" Nothing is known after {newest}." if is_behind else ""


def _span(points: Sequence[Point]) -> str:
    first, last = points[0].build, points[-1].build
    return f"on {first}" if first == last else f"from {first} to {last}"


def _failing(spans: list[list[Point]]) -> str:
    points = [point for span in spans for point in span]
    verb = "Fails now and then" if all(point.verdict == "flaky" for point in points) else "Fails"
    if len(spans) > _SPANS_SPELLED_OUT:
        return f"{verb} on and off {_span(points)}"
    return f"{verb} {' and again '.join(map(_span, spans))}"


def _ending(history: History, failing: Point, known: Sequence[str]) -> str:
    standing, last = history.standing, history.evidence[-1]
    later = history.evidence[history.evidence.index(failing) + 1 :]
    passes = [point for point in later if point.verdict == "pass"]
    if standing.status == "fixed":
        return _fix(history, failing, passes, known)
    if last.is_other:
        passed = f"passes {_span(passes)}, but " if passes else ""
        return f"; {passed}{last.build} fails in another way, which may hide it"
    if passes and standing.status in NEVER_FAILED:
        return f" under an older harness only; passes {_span(passes)}"
    if passes:
        return f"; passes {_span(passes)}, but that is not confirmed"
    if last.verdict == "flaky":
        rate = f", where {last.failures} of {len(last.counted)} attempts fail"
        is_only = sum(point.is_reference for point in history.evidence) == 1
        return rate if is_only else f"; flaky on {last.build}{rate}"
    skips = (point for point in history.points[history.points.index(last) :] if point.verdict == "skip")
    if skipped := next(skips, None):
        return f"; skipped since {skipped.build}"
    return ", the newest build tested" + ("" if last.is_confirmed else ", which awaits its repeats")


def _fix(history: History, failing: Point, passes: list[Point], known: Sequence[str]) -> str:
    if history.standing.fallback:
        if all(point.fallback for point in passes):
            return f"; passes {_span(passes)}, but only by falling back to eager"
        falling = next(point for point in reversed(passes) if point.fallback)
        return f"; passes {_span(passes)}, but on {falling.build} only by falling back to eager"
    since = history.standing.since or passes[0].build
    fallbacks = [
        point for point in passes if point.fallback and version_key(point.build) < version_key(since)
    ]
    low, high = version_key([failing, *fallbacks][-1].build), version_key(since)
    has_gap = any(low < version_key(version) < high for version in known)
    text = f"; fixed in {since}" + (" or earlier" if has_gap else "")
    return f"{text}, after falling back to eager from {fallbacks[0].build}" if fallbacks else text


def _not_seen(history: History, heading: str) -> str:
    evidence, status = history.evidence, history.standing.status
    passes = [point for point in evidence if point.verdict == "pass"]
    others = [point for point in evidence if point.is_other]
    if not passes:
        return f"Fails {_span(others)}, but not in the way that marks this bug"
    text = f"passes {_span(passes)}"
    if others:
        text = f"passes on {len(passes)} of the {len(evidence)} builds {_span(evidence)}"
        text += " and fails in another way on the rest"
    if passes[-1].fallback:
        text += f"; {passes[-1].build} only falls back to eager"
    headings = {"never_reproduced": heading, "passing": "Passing"}
    return f"{headings.get(status, 'Undecided')}: {text}"
