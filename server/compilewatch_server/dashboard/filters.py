"""The template filters that draw the grid and the charts."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote

from markupsafe import Markup, escape

from compilewatch_common.vocabulary import Mark, Status
from compilewatch_server.analysis.side_by_side import Cell
from compilewatch_server.dashboard import charts, timing_plots
from compilewatch_server.dashboard.queries.bugs import Standing
from compilewatch_server.web.rendering import MARKS, environment


def _strip(cells: list[Cell | None], builds: list[str]) -> Markup:
    """Write a row of the grid. A page has over a thousand cells, which a template is slow to write."""
    marks = (
        f'{_cell(version, cell.mark, cell.confirmed)}{_in_url(cell.run)}"></a>' if cell else "<i></i>"
        for version, cell in zip(builds, cells, strict=True)
    )
    return Markup("".join(marks))


def _in_url(run_id: str) -> str:
    return run_id if run_id.isalnum() else quote(run_id)  # Quoting is slow, and seldom changes an id.


@lru_cache(maxsize=2000)
def _cell(version: str, mark: Mark, confirmed: bool) -> str:
    title = escape(f"{version}: {MARKS[mark][0]}{'' if confirmed else ', not yet confirmed'}")
    return (
        f'<a class="m {mark}{"" if confirmed else " unconfirmed"}" title="{title}" tabindex="-1" href="/runs/'
    )


@lru_cache(maxsize=5000)
def _status_cell(status: Status, since: str | None, fallback: bool) -> Markup:
    """Write a standing for the grid, whose rows repeat the same few."""
    parts: Any = environment.get_template("parts.html").module
    return Markup(parts.standing(Standing(status=status, since=since, fallback=fallback)))


environment.filters.update(
    strip=_strip,
    status_cell=_status_cell,
    history_figure=charts.history_figure,
    layer_shares=timing_plots.layer_shares,
    trend_figure=charts.trend_figure,
)
