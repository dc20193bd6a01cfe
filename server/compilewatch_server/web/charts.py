"""Plotly figures, as the plain data that its JavaScript takes."""

import textwrap
from html import escape
from typing import Any

from compilewatch_server.web.schemas import HistoryItem

_GREEN, _RED, _AMBER, _GREY, _BLUE = "#1f9d61", "#e0483e", "#c98a00", "#8a919c", "#3b82d6"
# Top to bottom. Each finding has a row and a shape of its own, so colour is never the only cue.
_MARKERS = {
    "pass": ("circle", _GREEN),
    "pass (fallback)": ("circle-open", _GREEN),
    "flaky": ("diamond", _AMBER),
    "fail": ("x", _RED),
    "other failure": ("triangle-up", _AMBER),
    "skip": ("square-open", _GREY),
    "infra": ("hourglass", _GREY),
}
_CHANGES = {"fixed": ("fixed in", _GREEN), "regressed": ("arrived in", _RED)}
# The heights of the verdicts and of the timing plots below them, by the number of timing plots.
_DOMAINS: list[list[tuple[float, float]]] = [
    [(0, 1)],
    [(0.55, 1), (0, 0.45)],
    [(0.62, 1), (0.31, 0.55), (0, 0.24)],
]
_SERIES = (
    ("compile", "compile", "y2", 1, _BLUE, "circle"),
    ("eager", "eager call", "y3", 1e6, _GREY, "square"),
    ("compiled", "compiled call", "y3", 1e6, _BLUE, "diamond"),
)


def finding(item: HistoryItem) -> str:
    if item.verdict == "fail" and not item.is_reference:
        return "other failure"
    return "pass (fallback)" if item.fallback else item.verdict


def history_figure(items: list[HistoryItem]) -> dict[str, Any]:
    """One channel's verdicts, compile times and steady-state times, over a shared axis of builds."""
    rows = [name for name in _MARKERS if name in {"pass", "fail", *map(finding, items)}]
    changes = [(item.build, *_CHANGES[item.change]) for item in items if item.change in _CHANGES]
    timings = _timing_traces(items)
    plots = sorted({trace["yaxis"] for trace in timings})
    domains = _DOMAINS[len(plots)]
    titles = {"y2": {"title": {"text": "compile, s"}, "rangemode": "tozero"}}
    titles["y3"] = {"title": {"text": "one call, µs"}, "rangemode": "tozero"}
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    label = {"yref": "paper", "y": 1, "yanchor": "bottom", "showarrow": False}
    position = {item.build: index for index, item in enumerate(items)}
    return {
        "data": [*_verdict_traces(items), *timings],
        "layout": {
            "height": 220 + 120 * len(plots),
            "margin": {"l": 20, "r": 20, "t": 28, "b": 20},
            "xaxis": {
                "type": "category",
                "categoryorder": "array",
                "categoryarray": list(position),
                "anchor": plots[-1] if plots else "y",
                "range": [-0.6, len(items) - 0.4],
            },
            "yaxis": {
                "type": "category",
                "categoryorder": "array",
                "categoryarray": rows[::-1],
                "range": [-0.5, len(rows) - 0.5],
                "domain": domains[0],
            },
            **{
                f"yaxis{axis[1]}": titles[axis] | {"domain": d}
                for axis, d in zip(plots, domains[1:], strict=True)
            },
            "shapes": [
                line
                | {"x0": position[build], "x1": position[build], "line": {"color": colour, "dash": "dot"}}
                for build, _, colour in changes
            ],
            "annotations": [label | {"x": position[b], "text": f"{words} {b}"} for b, words, _ in changes],
            "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
        },
    }


def _verdict_traces(items: list[HistoryItem]) -> list[dict[str, Any]]:
    common = {"x": [item.build for item in items], "showlegend": False}
    # Plotly drops the rows that have no point, and "fail" should be there to be seen empty.
    rows = {"x": [items[0].build] * 2, "y": ["pass", "fail"], "opacity": 0, "hoverinfo": "skip"}
    verdicts = {
        "name": "verdict",
        "y": [finding(item) for item in items],
        "mode": "markers",
        "marker": {
            "size": 12,
            "symbol": [_MARKERS[finding(item)][0] for item in items],
            "color": [_MARKERS[finding(item)][1] for item in items],
            "opacity": [1 if item.confirmed else 0.45 for item in items],
        },
        "customdata": [item.run for item in items],
        "hovertext": [_hover(item) for item in items],
        "hoverinfo": "text",
    }
    return [common | verdicts, common | rows | {"mode": "markers"}]


def _hover(item: HistoryItem) -> str:
    heading = f"{item.build}: {finding(item)}" + ("" if item.confirmed else ", not yet confirmed")
    # Plotly reads tags in labels, and signatures are strangers' text.
    lines = [heading, *textwrap.wrap(item.signature or item.reason, 70)]
    return "<br>".join(escape(line, quote=False) for line in lines)


def _timing_traces(items: list[HistoryItem]) -> list[dict[str, Any]]:
    """A line never joins two kinds of hardware, nor crosses a build without a figure."""
    traces: list[dict[str, Any]] = []
    for field, name, axis, scale, colour, symbol in _SERIES:
        machines = dict.fromkeys(item.hardware for item in items if getattr(item.timings, field))
        for number, hardware in enumerate(machines):
            timings = [item.timings.model_dump() if item.hardware == hardware else {} for item in items]
            spreads = [(each.get(f"{field}_spread") or 0) * scale / 2 for each in timings]
            traces.append(
                {
                    "name": name if len(machines) == 1 else f"{name}, machine {number + 1}",
                    "x": [item.build for item in items],
                    "y": [each[field] * scale if each.get(field) else None for each in timings],
                    "error_y": {"array": spreads, "thickness": 1, "width": 0},
                    "customdata": [item.run for item in items],
                    "hovertemplate": "%{x}: %{y:.3~r}",
                    "yaxis": axis,
                    "mode": "lines+markers",
                    "marker": {"color": colour, "symbol": symbol},
                    "line": {"width": 1.5},
                }
            )
    return traces
