"""Parses the templates of the filtered views, for `web/static/site/jinja.js` to render in a browser."""

from typing import Any

from jinja2 import Environment, meta, nodes

_VIEWS = ("front.html", "changes.html", "triage.html", "compare.html", "build.html", "history_table.html")
_FRAME = "base.html"
"""The page already has it, and only its blocks are rendered again."""


def browser_templates(environment: Environment) -> dict[str, Any]:
    """Return the syntax trees of the views and of all that they include, and the constants that they use."""
    trees: dict[str, object] = {}
    waiting = [*_VIEWS, "problem.html"]
    while waiting:
        if (name := waiting.pop()) not in (*trees, _FRAME):
            assert environment.loader
            tree = environment.parse(environment.loader.get_source(environment, name)[0])
            trees[name] = _plain(tree.body)
            waiting += filter(None, meta.find_referenced_templates(tree))
    return {
        "trees": trees,
        "constants": {name: v for name, v in environment.globals.items() if name.isupper()},
    }


def _plain(value: object) -> object:
    if isinstance(value, nodes.Node):
        return {"type": type(value).__name__} | {name: _plain(part) for name, part in value.iter_fields()}
    return list(map(_plain, value)) if isinstance(value, list) else value
