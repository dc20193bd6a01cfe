"""Says what a run that passes could not see, so that "pass" never claims more than was compared."""

import re
from collections.abc import Iterator

from compilewatch_worker.oracle import source
from compilewatch_worker.oracle.case import Case

_RECOMPILE_LIMIT = re.compile(r"hit config\.\w*(recompile|cache_size)_limit")
_READS_CLOCK = re.compile(r"\b(perf_counter|time\.time|monotonic|timeit|do_bench|benchmark)\b")
_FROM_THE_HARNESS = {
    "capture": "calls during a CUDA graph capture were not observed",
    "unknown_origin": "a program that was edited or came from a file has no eager module to compare with",
}


def notes(case: Case) -> Iterator[str]:
    """Yield each thing that a reader of this pass should know."""
    meta, code, eager, compiled = case.bug.meta, case.own_code, case.eager, case.compiled
    calls = compiled.calls.values()
    if meta.max_graphs is None and _RECOMPILE_LIMIT.search(compiled.output):
        yield "the recompile limit was hit, and later calls ran uncompiled (max_graphs makes that a failure)"
    if meta.max_graph_breaks is None and compiled.breaks and compiled.way == "compile":
        yield f"graph breaks: {compiled.breaks} (max_graph_breaks sets a budget)"
    if any("fake_collectives" in call.marks for call in calls):
        yield "values under a fake process group mean nothing, and were not compared"
    if any(call.generators and not call.eager_random for call in calls if call.kind != "backward"):
        how = "compared only by statistics" if compiled.lopsided else "not compared"
        yield f"values that depend on random numbers were {how}"
    if unpaired := sum(
        not call.most_elements or call.key not in eager.calls
        for call in calls
        if call.kind == "call" and not call.stopped
    ):
        yield f"calls that were watched only for exceptions: {unpaired}"
    results = [
        value for call in calls for value in (call.outputs | call.after).values() if value.type == "Tensor"
    ]
    if any(value.values is None and value.device != "meta" for value in results):
        yield "the values of some tensors could not be read"
    if any(value.values and value.values.step > 1 for value in results):
        yield "large tensors were compared block by block"
    if any("large_variable" in call.marks for call in calls):
        yield "a variable holds 100,000 or more Python values, and side effects on it were not compared"
    if any("clock" in call.marks for call in eager.calls.values()):
        yield "a call reads a clock, and what depends on that was not compared"
    if any(call.concurrent for call in calls):
        yield "state that threads share was not compared"
    if compiled.unwatched_programs:
        yield "a program that it starts could not be watched"
    if any(call.yields is None for call in (*calls, *eager.calls.values())):
        yield "what a returned iterator yields could not be read"
    if eager.has_asked:
        yield "code asks whether it is being compiled, and what it then does on purpose was allowed"
    if eager.raised and compiled.succeeded and not eager.ended_in_a_call:
        yield "the script cannot run to its end in eager, so its own result when compiled counts"
    if source.watches_memory(code):
        yield "memory use is judged only by the script's own assertions and weak references"
    if _READS_CLOCK.search(code) and not (meta.max_slowdown or meta.max_compile_ratio):
        yield "time was not judged (max_slowdown and max_compile_ratio set budgets)"
    yield from (text for what, text in _FROM_THE_HARNESS.items() if what in compiled.notes)
