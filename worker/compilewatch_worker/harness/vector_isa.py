"""Caches Inductor's tests for the CPU's vector ISAs, since each compiles a file and starts Python."""

from __future__ import annotations

import contextlib
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

MODULES = ("torch._inductor.cpu_vec_isa", "torch._inductor.codecache")
"""Where the tests live from 2.5, and before."""
ANSWERS = "probes.json"


def remember(module: Any, cache: Path) -> None:
    """Answer each test as it was answered when this cache was filled."""
    base, method = _detector_in(module)
    if base is None:
        return
    ask, file = getattr(base, method), cache / ANSWERS
    answers = json.loads(file.read_text()) if file.exists() else {}

    def answer(isa: Any, *code: Any) -> bool:
        question = hashlib.sha1(f"{isa} {code}".encode()).hexdigest()
        if question not in answers:
            answers[question] = bool(ask(isa, *code))
            with contextlib.suppress(OSError):  # Only the warm-up may write here.
                file.write_text(json.dumps(answers))
        return bool(answers[question])

    setattr(base, method, answer)


def assume_success() -> None:
    for name in MODULES:
        base, method = _detector_in(sys.modules.get(name))
        if base is not None:
            setattr(base, method, lambda *_: True)


def vector_bits() -> int | None:
    """Return the widest vector ISA that the tests accepted, or None if they have not run."""
    for name in MODULES:
        accepted = getattr(sys.modules.get(name), "valid_vec_isa_list", None)
        if accepted is not None and accepted.cache_info().currsize:
            return max((int(isa.bit_width()) for isa in accepted()), default=0)
    return None


def _detector_in(module: Any) -> tuple[Any, str]:
    base = getattr(module, "VecISA", None)
    if base is None or base.__module__ != module.__name__:
        return None, ""
    return base, "check_build" if hasattr(base, "check_build") else "__bool__"
