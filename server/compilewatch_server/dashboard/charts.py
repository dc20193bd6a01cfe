"""Plotly figures, as the plain data that its JavaScript takes.

`charts.js` completes them. It gives `x` to every trace, labels nightlies by their dates, turns a colour
such as `--bad` into the page's own, and opens `link` followed by the entry of `targets`
when a point is clicked. It also fits the axes in `fitted` to what they show, and switches between `views`.
"""

import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html import escape
from typing import Any

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Mark
from compilewatch_server.analysis.timeline import Timeline
from compilewatch_server.bisection.schemas import Change
from compilewatch_server.dashboard.queries.bug_view import ChannelHistory
from compilewatch_server.dashboard.queries.front import Trend
from compilewatch_server.dashboard.timing_plots import CROWDED, VIEW_AXIS, WORK_AXIS, timing_traces
from compilewatch_server.web.rendering import MARKS

Figure = dict[str, Any]

_CHANGES = {
    "fixed": ("fixed in", "--good"),
    "fallback": ("falls back in", "--good"),
    "regressed": ("regressed in", "--bad"),
    "changed": ("", "--odd"),
    "slower": ("slower in", "--link"),
    "faster": ("faster in", "--link"),
}
_BUDGETS = {
    "max_graphs": "y4",
    "max_graph_breaks": "y5",
    "max_compile_ratio": "y6",
    "max_slowdown": "y7",
}
_AXIS_TITLES = {  # Top to bottom.
    "y4": "graphs",
    "y5": "graph breaks",
    "y6": "compile / sample",
    "y7": "compiled / eager",
    WORK_AXIS: "compile work",
    VIEW_AXIS: "",  # The view's.
}
_MOST_LABELS = 3
_ROW, _PLOT, _GAP, _LABEL, _BELOW = 30, 95, 28, 16, 28  # Pixels.


def trend_figure(trend: Trend) -> Figure:
    """Chart bugs per build, stacked, so that a build that ran few does not look like a great fix."""
    bars = (("failing", "--bad-soft", ""), ("passing", "--good-soft", ""), ("silent", "--quiet-soft", "/"))
    return {
        "x": [point.build for point in trend.points],
        "link": f"/builds/{trend.channel}/",
        "targets": [point.build for point in trend.points],
        "data": [
            {
                "type": "bar",
                "name": "no evidence" if field == "silent" else field,
                "y": [getattr(point, field) for point in trend.points],
                "marker": {"color": colour, "pattern": {"shape": shape, "size": 4, "fillmode": "overlay"}},
            }
            for field, colour, shape in bars
        ],
        "layout": {
            "height": 215,
            "margin": {"l": 4, "r": 4, "t": 24, "b": 4},
            "barmode": "stack",
            "hovermode": "x unified",
            "dragmode": False,
            "xaxis": _build_axis([point.build for point in trend.points]),
            "yaxis": {"tickformat": ",d", "nticks": 4},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        },
    }


def history_figure(history: ChannelHistory, changes: Sequence[Change]) -> Figure:
    """Chart one channel's verdicts, budgets and timings, over one axis of builds."""
    line = history.timeline
    marks = [mark for mark in MARKS if mark in {"pass", "fail", *line.marks}]
    measured, views = timing_traces(line)
    timings = [*_budget_traces(line), *measured]
    axes = [axis for axis in _AXIS_TITLES if any(trace["yaxis"] == axis for trace in timings)]
    shapes, labels = _change_marks(_turns(history, changes), line.builds)
    verdicts = _ROW * len(marks)
    inner, top = verdicts + (_PLOT + _GAP) * len(axes), 8 + _LABEL * len(labels)
    limits = [_budget_line(key, budget) for key, budget in line.budgets.items()]
    layout = {
        "height": top + inner + _BELOW,
        "margin": {"l": 20, "r": 10, "t": top, "b": _BELOW},
        "xaxis": _build_axis(line.builds) | {"anchor": axes[-1] if axes else "y"},
        "yaxis": {
            "tickvals": list(range(len(marks))),
            "ticktext": [MARKS[mark][0] for mark in marks],
            "range": [len(marks) - 0.5, -0.5],
            "domain": [1 - verdicts / inner, 1],
        },
        "shapes": shapes + [shape for shape, _ in limits],
        "annotations": labels + [label for _, label in limits],
        "showlegend": False,
    }
    for place, axis in enumerate(reversed(axes)):
        low = place * (_PLOT + _GAP)
        title, domain = {"text": _AXIS_TITLES[axis]}, [low / inner, (low + _PLOT) / inner]
        layout[f"yaxis{axis[1]}"] = {"title": title, "rangemode": "tozero", "domain": domain, "nticks": 4}
    data = [*(_verdict_trace(line, mark, row) for row, mark in enumerate(marks)), *timings]
    return {
        "x": line.builds,
        "link": "/runs/",
        "targets": line.runs,
        "data": data,
        "layout": layout,
        "fitted": [axis for axis in axes if axis in (WORK_AXIS, VIEW_AXIS)],
        "views": [view._asdict() | {"axis": VIEW_AXIS} for view in views],
    }


def _build_axis(builds: list[str]) -> Figure:
    return {"type": "category", "range": [-0.6, len(builds) - 0.4]}


def _turns(history: ChannelHistory, changes: Sequence[Change]) -> list[tuple[str, str]]:
    """List each change's heading and build, newest first. The status's own fix is always among them.

    A change whose build must be repeated again, as after the bug has proved flaky, is left out meanwhile.
    """
    line = history.timeline
    in_doubt = {build for build, firm in zip(line.builds, line.confirmed, strict=True) if firm is False}
    own = (change for change in changes if change.channel == history.channel and change.after not in in_doubt)
    turns = [("fallback" if c.type == "fixed" and c.fallback else c.type, c.after) for c in own]
    standing = history.standing
    if standing.status == "fixed" and standing.since and not standing.fallback:
        turns.append(("fixed", standing.since))
    return sorted(dict.fromkeys(turns), key=lambda turn: version_key(turn[1]), reverse=True)


def _change_marks(turns: list[tuple[str, str]], builds: list[str]) -> tuple[list[Figure], list[Figure]]:
    """Draw a line for each change, and label the newest on rows of their own, to fit a phone."""
    shapes: list[Figure] = []
    labels: list[Figure] = []
    for heading, build in (turn for turn in turns if turn[1] in builds):
        (words, colour), place = _CHANGES[heading], builds.index(build)
        span = {"x0": place, "x1": place, "yref": "paper", "y0": 0, "y1": 1}
        shapes.append(
            span | {"type": "line", "layer": "below", "line": {"color": colour, "dash": "dot", "width": 1}}
        )
        if words and len(labels) < _MOST_LABELS:
            labels.append(
                {
                    "text": f"{words} {build}",
                    "x": place,
                    "yref": "paper",
                    "y": 1,
                    "yanchor": "bottom",
                    "yshift": _LABEL * len(labels),
                    "showarrow": False,
                    "font": {"color": colour},
                }
            )
    return shapes, labels


def _verdict_trace(line: Timeline, mark: Mark, row: int) -> Figure:
    name, symbol, colour = MARKS[mark]
    own = [each == mark for each in line.marks]
    marker: Figure = {"size": 12 if len(own) < CROWDED else 6, "symbol": symbol, "color": colour}
    if False in line.confirmed:
        marker["opacity"] = [1 if confirmed else 0.45 for confirmed in line.confirmed]
    return {
        "name": name,
        "mode": "markers",
        "y": [row if is_own else None for is_own in own],
        "marker": marker,
        "text": [
            _hover(detail, confirmed) if is_own else ""
            for is_own, detail, confirmed in zip(own, line.details, line.confirmed, strict=True)
        ],
        "hovertemplate": f"%{{x}}: {name}%{{text}}<extra></extra>",
    }


@lru_cache(maxsize=1000)
def _hover(detail: str | None, confirmed: bool) -> str:
    # Plotly reads tags in labels, and signatures are strangers' text.
    lines = (escape(line, quote=False) for line in textwrap.wrap(detail or "", 48, max_lines=6))
    return "<br>".join(["" if confirmed else ", not yet confirmed", *lines])


def _budget_traces(line: Timeline) -> Iterator[Figure]:
    for key, values in line.budgeted.items():
        name = _AXIS_TITLES[_BUDGETS[key]]
        yield {
            "name": name,
            "y": values,
            "yaxis": _BUDGETS[key],
            "mode": "lines+markers",
            "marker": {"color": "--text", "size": 6 if len(values) < CROWDED else 3},
            "line": {"width": 1.5},
            "hovertemplate": f"%{{x}}: %{{y:.3~r}}, of {line.budgets[key]:g} allowed<extra></extra>",
        }


def _budget_line(key: str, budget: float) -> tuple[Figure, Figure]:
    """Draw a budget across its quantity's plot: a line, and its label."""
    place = {"xref": "paper", "yref": _BUDGETS[key]}
    ends = {"x0": 0, "x1": 1, "y0": budget, "y1": budget}
    label = {"text": f"budget {budget:g}", "x": 0, "y": budget, "xanchor": "left", "yanchor": "bottom"}
    return (
        place | ends | {"type": "line", "line": {"color": "--bad", "dash": "dash", "width": 1}},
        place | label | {"showarrow": False, "font": {"color": "--bad"}},
    )
