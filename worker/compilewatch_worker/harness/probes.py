"""Backends that each do a single part of AOTAutograd's work, to see if that part alone shows a failure."""

from __future__ import annotations

from typing import Any

import torch


def _python_decompositions(graph: Any, _: Any) -> Any:
    """Run a graph with the Python definitions that composite operators have while they are traced."""

    def run(*inputs: Any) -> Any:
        with torch._dispatch.python.enable_python_dispatcher():
            return graph(*inputs)

    return run


def _functionalization(graph: Any, _: Any) -> Any:
    return torch.func.functionalize(graph)


BACKENDS = {"python_decompositions": _python_decompositions, "functionalization": _functionalization}
