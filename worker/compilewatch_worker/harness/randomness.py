"""Saves and restores every global random generator."""

from __future__ import annotations

import pickle
import random

import numpy
import torch


def capture() -> dict[str, bytes]:
    states = {
        "python": pickle.dumps(random.getstate()),
        "numpy": pickle.dumps(numpy.random.get_state()),
        "cpu": torch.get_rng_state().numpy().tobytes(),
    }
    if torch.cuda.is_initialized():
        states["cuda"] = torch.cuda.get_rng_state().numpy().tobytes()
    return states


def restore(states: dict[str, bytes]) -> None:
    random.setstate(pickle.loads(states["python"]))
    numpy.random.set_state(pickle.loads(states["numpy"]))
    for device, generators in (("cpu", torch), ("cuda", torch.cuda)):
        if device in states:
            generators.set_rng_state(torch.frombuffer(bytearray(states[device]), dtype=torch.uint8))
