"""Records the graphs that torch captures, and the code that Inductor generates for them."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any

import torch

from . import generated_code
from .recording import Recorder

_MAX_TEXT = 100_000


class Graphs:
    """Records each graph's operators and dtypes and, `with_code`, its text."""

    def __init__(self, recorder: Recorder, with_code: bool) -> None:
        self._recorder, self._with_code = recorder, with_code

    def add(self, module: Any) -> bool:
        """Record a graph module, and say whether any of its sizes is symbolic."""
        operators, dtypes, is_dynamic = [], set(), False
        with contextlib.suppress(Exception):
            for part in (each for each in module.modules() if isinstance(each, torch.fx.GraphModule)):
                for node in part.graph.nodes:
                    if node.op.startswith("call_"):
                        operators.append(_name(part, node))
                    value = node.meta.get("example_value", node.meta.get("val"))
                    if isinstance(value, torch.Tensor):
                        dtypes.add(str(value.dtype)[len("torch.") :])
                        is_dynamic |= any(isinstance(size, torch.SymInt) for size in value.shape)
            code = module.print_readable(print_output=False)[:_MAX_TEXT] if self._with_code else ""
            self._recorder.emit("graph", operators=sorted(set(operators)), dtypes=sorted(dtypes), code=code)
        return is_dynamic

    def follow_dynamo(self, on_dynamic: Any) -> None:
        """Record every graph that Dynamo hands to a backend."""
        owner: Any = getattr(importlib.import_module("torch._dynamo.output_graph"), "OutputGraph", None)
        hand_over = getattr(owner, "call_user_compiler", None)
        if hand_over is None:
            return

        @functools.wraps(hand_over)
        def recording(output: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
            if self.add(module):
                on_dynamic()
            return hand_over(output, module, *args, **kwargs)

        owner.call_user_compiler = recording

    def follow_inductor(self, codecache: Any) -> None:
        """Record the generated code."""
        generated_code.follow(codecache, lambda text: self._recorder.emit("code", text=text[:_MAX_TEXT]))


def _name(module: Any, node: Any) -> str:
    if node.op == "call_module":
        return type(module.get_submodule(node.target)).__name__
    return str(getattr(node.target, "__name__", node.target))
