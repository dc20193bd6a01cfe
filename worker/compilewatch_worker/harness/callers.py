"""Tells the script's code from torch's, whose own use of the compiler is not observed."""

from __future__ import annotations

from pathlib import Path

import torch

TORCH = str(Path(torch.__file__).parent) + "/"
_FOR_TESTS = ("testing/", "_dynamo/testing.py")
"""The helpers that torch ships for tests. They compile on behalf of the test that calls them."""


def is_torchs_own(file: str) -> bool:
    return file.startswith(TORCH) and not file[len(TORCH) :].startswith(_FOR_TESTS)
