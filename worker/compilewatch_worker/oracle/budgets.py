"""Holds a run against the keys for bugs that are no wrong value: graphs, breaks, warnings and time."""

from itertools import compress
from statistics import median

from compilewatch_common.signatures import symptom
from compilewatch_worker.oracle.case import Case, Judgement, fail, infra, skip
from compilewatch_worker.oracle.trace import Trace

SAMPLE_CALL = "torch.compile(lambda x: (x * 0.318273).sin().sum(1))(torch.ones(8, 32))"
"""What `max_compile_ratio` is measured against. Changing it changes the meaning of every such budget."""
_BEYOND_DOUBT = 2
"""A compile time this many times over its budget is not measured again."""
_SAMPLES = 3


def broken_count(case: Case) -> Judgement | None:
    """Fail a script that compiles too many graphs, breaks too often, or gives the reported warning."""
    meta, compiled = case.bug.meta, case.compiled
    calls = compiled.calls.values()
    for key, budget, what, counts in (
        ("max_graphs", meta.max_graphs, "graphs", [call.graphs for call in calls]),
        ("max_graph_breaks", meta.max_graph_breaks, "graph breaks", [call.breaks for call in calls]),
    ):
        if budget is not None and sum(counts) > budget:
            *_, last = compress(calls, counts)
            reason = f"{what}: {sum(counts)}, where {key} allows {budget}"
            return fail(*symptom(key), reason, case.quote(last.line), compiled.way)
    if (text := meta.reported_warning) and compiled.has_warned(text):
        if case.eager.has_warned(text):
            return skip(f"the reported warning appears in eager too: {text}")
        return fail(*symptom("reported_warning"), f"only when compiled, it warns: {text}", way=compiled.way)
    return None


def broken_time(case: Case) -> Judgement | None:
    """Fail a script that compiles or runs too slowly. What is over its budget is measured again."""
    for name, measure, wording in (
        ("compile_ratio", _compile_ratio, "compiling takes {:.1f} times as long as for the sample"),
        ("slowdown", _slowdown, "the compiled call takes {:.1f} times as long as eager's"),
    ):
        key = f"max_{name}"
        if (budget := getattr(case.bug.meta, key)) is None:
            continue
        ratio = measure(case, budget)
        if isinstance(ratio, Judgement):
            return ratio
        case.measured[name] = round(ratio, 3)
        if ratio > budget:
            reason = f"{wording.format(ratio)}, where {key} allows {budget:g}"
            return fail(*symptom(key), reason, way=case.compiled.way)
    return None


def _compile_ratio(case: Case, budget: float) -> float | Judgement:
    def seconds(compiled: Trace) -> float:
        """Add up the processor time that the calls which compiled took beyond eager's."""
        eager = case.eager.calls
        calls = [c for c in compiled.calls.values() if c.graphs or c.compile_seconds or c.kind == "backward"]
        return sum(
            max(0, c.cpu_seconds - (eager[c.key].cpu_seconds if c.key in eager and c.kind != "step" else 0))
            for c in calls
        )

    def sample(count: int) -> float:
        return median(
            sum(c.cpu_seconds for c in case.evidence.sample(n).calls.values()) for n in range(count)
        )

    first = case.evidence.sample(0)
    if not (first.succeeded and sample(1)):
        return infra("the sample that compile times are measured against did not compile", first.raised)
    taken = seconds(case.compiled)
    if taken / sample(1) < budget / _BEYOND_DOUBT:
        return taken / sample(1)
    unit = max(sample(_SAMPLES), 1e-3)
    if budget < taken / unit < _BEYOND_DOUBT * budget and (again := case.evidence.compiled(1)).ending:
        taken = min(taken, seconds(again))
    return taken / unit


def _slowdown(case: Case, budget: float) -> float | Judgement:
    ratio = case.compiled.slowdown
    if ratio is None:
        return skip("its calls could not be repeated, so their speed is unknown")
    return ratio if ratio <= budget else min(ratio, case.evidence.compiled(1).slowdown or ratio)
