"""Reads the settings that torch keeps for each thread, which a compiled call must leave as eager does."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

import torch


def _autocast(device: str) -> Any:
    if hasattr(torch, "get_autocast_dtype"):
        return torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
    if device == "cpu":
        return torch.is_autocast_cpu_enabled() and torch.get_autocast_cpu_dtype()
    return torch.is_autocast_enabled() and torch.get_autocast_gpu_dtype()


def autocast_statement() -> str | None:
    """Spell the autocast that is on, if any."""
    for device in ("cuda", "cpu"):
        if dtype := _autocast(device):
            return f"torch.autocast({device!r}, dtype={dtype})"
    return None


def _autocast_nesting() -> Any:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def _function_modes() -> list[Any]:
    """List the modes by type. The one behind `set_default_device` is listed by its device."""
    modes = torch.overrides._get_current_function_mode_stack()
    return [vars(mode).get("device", type(mode).__name__) for mode in modes]


_QUESTIONS: dict[str, Callable[[], Any]] = {
    "grad mode": torch.is_grad_enabled,
    "inference mode": torch.is_inference_mode_enabled,
    "forward grad mode": lambda: torch._C._is_fwd_grad_enabled(),
    "forward grad level": lambda: torch.autograd.forward_ad._current_level,
    "CPU autocast": lambda: _autocast("cpu"),
    "CUDA autocast": lambda: _autocast("cuda"),
    "autocast cache": torch.is_autocast_cache_enabled,
    "autocast nesting": _autocast_nesting,
    "torch function": lambda: torch._C._is_torch_function_enabled(),
    "function modes": _function_modes,
    "dispatch modes": lambda: torch._C._len_torch_dispatch_stack(),
    "functorch level": lambda: torch._C._functorch.maybe_current_level(),
    "saved tensor hooks": lambda: torch._C._autograd._saved_tensors_hooks_is_enabled(),
    "default dtype": torch.get_default_dtype,
    "deterministic algorithms": torch.are_deterministic_algorithms_enabled,
}


def capture() -> dict[str, str]:
    """Return each setting as text, leaving out those that this build lacks."""
    state = {}
    for name, ask in _QUESTIONS.items():
        with contextlib.suppress(Exception):
            state[name] = str(ask())
    return state
