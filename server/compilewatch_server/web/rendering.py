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

from compilewatch_common.compile_work import percent
from compilewatch_common.resources import WEB
from compilewatch_common.vocabulary import HARNESS_VERSION, LAYER_NAMES, Kind, Layer, Mark, Way
from compilewatch_server.db.models import now

# Top to bottom. Each mark has a row and a shape of its own, so colour is never the only cue.
MARKS: dict[Mark, tuple[str, str, str]] = {
    "pass": ("pass", "circle", "--good"),
    "fallback": ("pass (fallback)", "circle-open", "--good"),
    "flaky": ("flaky", "diamond", "--odd"),
    "fail": ("fail", "x", "--bad"),
    "other": ("other failure", "triangle-up", "--odd"),
    "skip": ("skip", "line-ew-open", "--quiet"),
    "infra": ("infra", "hourglass", "--quiet"),
}
_LONGEST_HIGHLIGHTED = 100_000
_WAYS: dict[Way, str] = {
    "compile": "torch.compile",
    "export": "torch.export",
    "aoti": "AOTInductor",
    "compiled_autograd": "compiled autograd",
    "inductor": "Inductor, called directly",
    "higher_order": "a higher-order operator",
}


def short_version(version: str) -> str:
    """Shorten a nightly's version to its date."""
    day = version.partition(".dev")[2]
    return f"{day[:4]}-{day[4:6]}-{day[6:]}" if len(day) == 8 else version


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
    return _day_of(moment)


def _day_of(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d}"


def _in_full(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _calls(count: int) -> str:
    return f"{count / 1e6:.3f} M"


@pass_context
def _here(context: Context, **changes: object) -> str:
    """Return this page's address with some parameters changed, starting again at the first page."""
    query = {**context["request"].query_params, "page": None, **changes}
    given = {name: value for name, value in query.items() if value}
    return f"{quote(context['request'].url.path)}?{urlencode(given)}".rstrip("?")


environment = Environment(
    loader=FileSystemLoader(WEB / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    lstrip_blocks=True,
    auto_reload=False,
)
environment.filters.update(
    python=_python,
    prose=_prose,
    sentence=_sentence,
    ago=_ago,
    day_of=_day_of,
    in_full=_in_full,
    plural=_plural,
    percent=percent,
    calls=_calls,
    short=short_version,
)
environment.globals.update(
    here=_here,
    published=None,  # On a static site, when it was made and where it is served.
    HARNESS_VERSION=HARNESS_VERSION,
    FIRST_RELEASE="2.0.0",  # The first with torch.compile.
    WAYS=_WAYS,
    KINDS={kind: kind.replace("_", " ") for kind in get_args(Kind)} | {"wrong": "wrong result"},
    LAYERS=get_args(Layer),
    LAYER_NAMES=LAYER_NAMES,
    MARKS={mark: look[0] for mark, look in MARKS.items()},
)
environment.policies["json.dumps_function"] = lambda value, **_: to_json(value).decode()  # For speed.


def render(request: Request, name: str, status_code: int = 200, **context: Any) -> Response:
    """Render a template. If the context has a `problem`, that refusal's status is the page's.

    After a post, `address` is the page that a reload shows: by default its own.
    """
    if problem := context.get("problem"):
        status_code = problem.status
    context.setdefault("address", quote(request.scope["path"]) if request.method == "POST" else None)
    page = request.app.state.templates.get_template(f"{name}.html").render(context, request=request)
    return HTMLResponse(page.encode(errors="replace"), status_code)
