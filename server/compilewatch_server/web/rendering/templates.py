"""The Jinja environment and its filters."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any, get_args
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape
from pydantic_core import to_json
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from compilewatch_common.resources import WEB
from compilewatch_common.vocabulary import HARNESS_VERSION, Kind, Layer, Mark, Status, Way
from compilewatch_server.db.models import now
from compilewatch_server.web.queries.grid import Cell
from compilewatch_server.web.rendering import charts
from compilewatch_server.web.schemas.bugs import Standing

_LONGEST_HIGHLIGHTED = 100_000
_WAYS: dict[Way, str] = {
    "compile": "torch.compile",
    "export": "torch.export",
    "aoti": "AOTInductor",
    "compiled_autograd": "compiled autograd",
    "inductor": "Inductor, called directly",
    "higher_order": "a higher-order operator",
}


def _python(code: str) -> str:
    return _highlighted(code) if len(code) <= _LONGEST_HIGHLIGHTED else code


@lru_cache(maxsize=1000)
def _highlighted(code: str) -> Markup:
    return Markup(highlight(code, PythonLexer(), HtmlFormatter(nowrap=True)))


def _prose(text: object) -> Markup:
    """Show a message that was also written for terminals, with what it has in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(str(text)))))


def _sentence(text: object, lead: str = "") -> Markup:
    """Make a sentence of an error's message, after a few words of the page's own if there are any."""
    message = f"{lead}: {text}" if lead else str(text)
    first, _, rest = message.partition(" ")
    is_word = first.isalpha() and first.islower() and first not in ("compilewatch", "torch")
    message = f"{first.capitalize() if is_word else first} {rest}".strip()
    return _prose(message if message.endswith((".", "?", "!")) else f"{message}.")


def _ago(moment: datetime) -> str:
    seconds = (now() - moment).total_seconds()
    for unit, size, most in (("minute", 60, 60), ("hour", 3600, 48), ("day", 86400, 60)):
        if (number := int(abs(seconds) // size)) < most:
            text = _plural(number, unit)
            return "just now" if not number else f"{text} ago" if seconds > 0 else f"in {text}"
    return f"{moment:%Y-%m-%d}"


def _plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _strip(cells: list[Cell | None], builds: list[str]) -> Markup:
    """Write a row of the grid. A page has over a thousand cells, which a template is slow to write."""
    return Markup(
        "".join(
            f'{_cell(version, cell.mark, cell.confirmed)}{_in_url(cell.run)}"></a>' if cell else "<i></i>"
            for version, cell in zip(builds, cells, strict=True)
        )
    )


def _in_url(run_id: str) -> str:
    return run_id if run_id.isalnum() else quote(run_id)  # Quoting is slow, and seldom changes an id.


@lru_cache(maxsize=2000)
def _cell(version: str, mark: Mark, confirmed: bool) -> str:
    title = escape(f"{version}: {charts.MARKS[mark][0]}{'' if confirmed else ', not yet confirmed'}")
    return (
        f'<a class="m {mark}{"" if confirmed else " unconfirmed"}" title="{title}" tabindex="-1" href="/runs/'
    )


@lru_cache(maxsize=5000)
def _status_cell(status: Status, since: str | None, fallback: bool) -> Markup:
    """Write a standing for the grid, whose rows repeat the same few."""
    parts: Any = _environment.get_template("parts.html").module
    return Markup(parts.standing(Standing(status=status, since=since, fallback=fallback)))


@pass_context
def _here(context: Context, **changes: object) -> str:
    """Return this page's address with some parameters changed, starting again at the first page."""
    query = {**context["request"].query_params, "page": None, **changes}
    return f"{quote(context['request'].url.path)}?{urlencode({k: v for k, v in query.items() if v})}".rstrip(
        "?"
    )


_environment = Environment(
    loader=FileSystemLoader(WEB / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters.update(
    python=_python,
    prose=_prose,
    sentence=_sentence,
    ago=_ago,
    plural=_plural,
    strip=_strip,
    status_cell=_status_cell,
    short=charts.short_version,
    history_figure=charts.history_figure,
    trend_figure=charts.trend_figure,
)
_environment.globals.update(
    here=_here,
    HARNESS_VERSION=HARNESS_VERSION,
    FIRST_RELEASE="2.0.0",  # The first with torch.compile.
    WAYS=_WAYS,
    KINDS={kind: kind.replace("_", " ") for kind in get_args(Kind)} | {"wrong": "wrong result"},
    LAYERS=get_args(Layer),
    MARKS={mark: look[0] for mark, look in charts.MARKS.items()},
)
_environment.policies["json.dumps_function"] = lambda value, **_: to_json(value).decode()  # For speed.


def render(request: Request, name: str, status_code: int = 200, **context: Any) -> Response:
    """Render a template. After a post, `address` is the page that a reload shows: by default its own."""
    context.setdefault("address", quote(request.scope["path"]) if request.method == "POST" else None)
    page = _environment.get_template(f"{name}.html").render(context, request=request)
    return HTMLResponse(page.encode(errors="replace"), status_code)
