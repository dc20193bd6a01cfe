"""From two builds to the commits between them, and to the one that did it."""

from compilewatch_common.jobs import BuildSpec, Overlay
from compilewatch_server.service import Service


def advance(service: Service) -> bool:
    """Moves on every bisection at the stage `commits`. Returns whether any moved."""
    return False


def overlay(service: Service, build: BuildSpec, commit: str) -> Overlay:
    raise NotImplementedError
