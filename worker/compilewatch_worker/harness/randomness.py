"""Saves and restores every global random generator."""

from __future__ import annotations

import contextlib
import pickle
import random

import numpy
import torch

_NO_OFFSET = bytes(8)
"""The end of the state of a CUDA generator that has drawn nothing."""


def capture() -> dict[str, bytes]:
    states = {
        "python": pickle.dumps(random.getstate()),
        "numpy": pickle.dumps(numpy.random.get_state()),
        "cpu": torch.get_rng_state().numpy().tobytes(),
    }
    if torch.cuda.is_initialized():
        with contextlib.suppress(RuntimeError):  # After a kernel's fault, every CUDA call raises.
            states["cuda"] = torch.cuda.get_rng_state().numpy().tobytes()
    return states


def advanced_since(before: dict[str, bytes]) -> dict[str, bytes]:
    """Return the state of each generator that has been used. One that has only been started has not."""
    now = capture()
    if "cuda" not in before and now.get("cuda", _NO_OFFSET).endswith(_NO_OFFSET):
        now.pop("cuda", None)
    return {name: state for name, state in now.items() if state != before.get(name)}


def restore(states: dict[str, bytes]) -> None:
    random.setstate(pickle.loads(states["python"]))
    numpy.random.set_state(pickle.loads(states["numpy"]))
    for device, generators in (("cpu", torch), ("cuda", torch.cuda)):
        if device in states:
            with contextlib.suppress(RuntimeError):
                generators.set_rng_state(torch.frombuffer(bytearray(states[device]), dtype=torch.uint8))
