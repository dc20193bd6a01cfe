"""Spoils a call's result on purpose. A script whose check then holds is one that insists on its bug."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch.utils._pytree import tree_map


class PlantedError(RuntimeError, AssertionError, TypeError, ValueError, KeyError, IndexError):
    """Is caught by whichever of these a script waits for."""


def spoil(how: str, act: Callable[[], Any]) -> Any:
    """Raise in place of the call, or else change its values and swallow its exception."""
    if how == "raise":
        raise PlantedError("a planted failure")
    try:
        return tree_map(_changed, act())
    except Exception:
        return torch.zeros(())


def _changed(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return ~value if value.dtype == torch.bool else value.nan_to_num(7) * 2 + 1
    return not value if isinstance(value, bool) else value + 1 if isinstance(value, (int, float)) else value
