"""The lines of a bug's chart that show its compile work and its other timings.

Compile work has a plot of its own. The others share a second plot, which shows one **view** at a time.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from compilewatch_common.compile_work import WORK_FIELDS
from compilewatch_common.vocabulary import LAYER_NAMES
from compilewatch_server.analysis.timeline import Timeline

Trace = dict[str, Any]
Column = Sequence[float | None]

WORK_AXIS, VIEW_AXIS = "y2", "y3"
CROWDED = 60
"""From so many builds on, markers are small."""
_LAYER_LOOKS = {
    "dynamo": ("--odd", "square", "■"),
    "aotautograd": ("--good", "diamond", "◆"),
    "inductor": ("--link", "circle", "●"),
    "export": ("--quiet", "triangle-up", "▲"),
}


class View(NamedTuple):
    name: str
    title: str
    """Of its axis."""
    tickformat: str
    least_span: float = 0
    """What its axis spans at the least, so that ticks differ and noise stays flat."""


class LayerShare(NamedTuple):
    name: str
    colour: str
    glyph: str
    share: float


_BY_LAYER = View("By layer", "change by layer", "+.1~%", 0.06)
_KERNELS = View("Kernels", "kernels", "d", 3)
_CODE = View("Code size", "code, bytes", "~s")
_CPU_TIME = View("Compile time", "CPU time, s", "~r")
_RUN_TIME = View("Run time", "compiled / eager", "~r")
_VIEWS = (_BY_LAYER, _KERNELS, _CODE, _CPU_TIME, _RUN_TIME)


def timing_traces(line: Timeline) -> tuple[list[Trace], list[View]]:
    """Return the lines, and the views that have any. Those of all but the first view are hidden."""
    keys = [*_stretches(line)]
    counted = _series(keys)
    timed = _series([key and (*key, machine) for key, machine in zip(keys, line.hardware, strict=True)])
    work = [*_lines("compile work", line.timings["compile_work"], counted, "%{y:,} calls")]
    by_view = {
        _BY_LAYER: [*_layer_lines(line, counted)],
        _KERNELS: [*_lines("kernels", line.timings["kernels"], counted, "%{y:,} generated")],
        _CODE: [*_lines("code size", line.timings["code_bytes"], counted, "%{y:,} bytes")],
        _CPU_TIME: [*_lines("compile time", line.timings["compile"], timed, "%{y:.3~r} s of CPU time")],
        _RUN_TIME: [*_ratio_lines(line, timed)],
    }
    views = [view for view in _VIEWS if by_view[view]]
    others = [
        trace | {"yaxis": VIEW_AXIS, "meta": view.name, "visible": view is views[0]}
        for view in views
        for trace in by_view[view]
    ]
    return [trace | {"yaxis": WORK_AXIS} for trace in work] + others, views


def layer_shares(line: Timeline) -> list[LayerShare]:
    """Give each layer's share of the newest count. It is the key to the view by layer too."""
    counted = [place for place, basis in enumerate(line.basis) if basis is not None]
    shares = []
    for layer, field in WORK_FIELDS.items():
        counts, (colour, _, glyph) = line.timings[field], _LAYER_LOOKS[layer]
        if any(counts[place] for place in counted):
            share = (counts[counted[-1]] or 0) / (line.timings["compile_work"][counted[-1]] or 1)
            shares.append(LayerShare(LAYER_NAMES[layer], colour, glyph, share))
    return shares


def _stretches(line: Timeline) -> Iterator[tuple[int, int] | None]:
    """Yield each build's basis, after a number that keeps a line from passing over another verdict's."""
    number, last = 0, None
    for basis, mark in zip(line.basis, line.marks, strict=True):
        if basis is not None and mark != last:
            number, last = number + 1, mark
        yield None if basis is None else (number, basis)


def _series(keys: Sequence[object]) -> list[list[bool]]:
    """For each set of figures that can be compared, say which builds belong to it."""
    return [[key == own for key in keys] for own in dict.fromkeys(filter(None, keys))]


def _lines(name: str, values: Column, series: list[list[bool]], hover: str) -> Iterator[Trace]:
    """Yield a line for each series that has a figure. It reaches across the builds that have none."""
    for members in series:
        own = [value if is_member else None for value, is_member in zip(values, members, strict=True)]
        if own.count(None) < len(own):
            yield {
                "name": name,
                "y": own,
                "mode": "lines+markers",
                "connectgaps": True,
                "marker": {"color": "--link", "size": 6 if len(own) < CROWDED else 3},
                "line": {"width": 1.5},
                "hovertemplate": f"%{{x}}: {hover}<extra></extra>",
            }


def _layer_lines(line: Timeline, series: list[list[bool]]) -> Iterator[Trace]:
    """Yield each layer's change since its line began, since on one scale of counts no step would show."""
    for layer, field in WORK_FIELDS.items():
        counts, (colour, symbol, _) = [count or None for count in line.timings[field]], _LAYER_LOOKS[layer]
        hover = f"{LAYER_NAMES[layer]} %{{customdata:,}} calls, %{{y:+.1%}} since the line began"
        for trace in _lines(LAYER_NAMES[layer], counts, series, hover):
            first = next(filter(None, trace["y"]))
            yield trace | {
                "y": [count and round(count / first - 1, 4) for count in trace["y"]],
                "customdata": trace["y"],
                "marker": trace["marker"] | {"color": colour, "symbol": symbol},
            }


def _ratio_lines(line: Timeline, series: list[list[bool]]) -> Iterator[Trace]:
    halves = [spread and spread / 2 for spread in line.timings["call_ratio_spread"]]
    bars = {"array": halves, "thickness": 1, "width": 3 if len(halves) < CROWDED else 0, "color": "--edge"}
    hover = "%{y:.3~r} ± %{error_y.array:.2~r} times eager's time"
    for trace in _lines("run time", line.timings["call_ratio"], series, hover):
        yield trace | {"error_y": bars}
