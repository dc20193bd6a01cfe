"""The one list of features, and how their parts are found."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules
from typing import Any

from fastapi import APIRouter

from compilewatch_server.work.runs import BuildRuns
from compilewatch_server.work.source import Source

FEATURES = ("bisection", "checks", "explanations", "suites", "variants")
"""Each is a package, whose `plan` has a `SOURCE`. Its `api` and `pages`, if it has them, have a `router`."""


def sources() -> list[type[Source[Any]]]:
    return [BuildRuns, *(import_module(f"compilewatch_server.{name}.plan").SOURCE for name in FEATURES)]


def routers() -> Iterator[tuple[APIRouter, bool]]:
    """Yield the routers of the dashboard and of each feature, and for each whether it is part of the API."""
    for part in ("api", "pages"):
        dashboard = import_module(f"compilewatch_server.dashboard.{part}")
        names = [module.name for module in iter_modules(dashboard.__path__, f"{dashboard.__name__}.")]
        names += filter(find_spec, (f"compilewatch_server.{name}.{part}" for name in FEATURES))
        yield from ((import_module(name).router, part == "api") for name in names)
