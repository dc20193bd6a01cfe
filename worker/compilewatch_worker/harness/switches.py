"""Lists the compiler's passes, patterns, decompositions and lowerings as they are used, and turns some off.

torch's own bisector names the stages, and the compiler asks it before each step of one. It takes a whole
pass of patterns as one step, so patterns are switched here one by one.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from typing import Any, Callable

from .callers import TORCH
from .recording import PATTERNS, Recorder


class Switches:
    def __init__(self, recorder: Recorder, off: list[list[str]]) -> None:
        """`off` holds pairs of a stage and a name."""
        self._recorder = recorder
        self._off = {(stage, name) for stage, name in off}
        self._met: set[tuple[str, str]] = set()
        self._stage = ""

    def install(self) -> None:
        """Take the bisector's place. Do nothing on a build that has none."""
        try:
            from torch._inductor import compiler_bisector, pattern_matcher

            bisector, backends = compiler_bisector.CompilerBisector, compiler_bisector.BACKENDS
        except (ImportError, AttributeError):
            return
        stages = [
            {"backend": backend, "name": stage.name, "setting": _setting(stage)}
            for backend, its_stages in backends.items()
            for stage in its_stages
        ]
        self._recorder.emit("stages", stages=stages)
        bisector.disable_subsystem = self._is_step_off
        for kind in pattern_matcher.PatternEntry.__subclasses__():
            kind.apply = self._switched(kind.apply)

    def _is_step_off(self, backend: str, stage: str, debug_info: Callable[[], str] | None = None) -> bool:
        self._stage = stage
        held = inspect.getclosurevars(debug_info).nonlocals.values() if debug_info else ()
        targets = (getattr(each, "target", each) for each in held)
        operator = next((each for each in targets if hasattr(each, "overloadpacket")), None)
        if operator is None:
            return self._is_off(stage, debug_info() if debug_info else stage, lambda: None)
        return self._is_off(stage, str(operator), lambda: _implementation(stage, operator))

    def _switched(self, apply: Any) -> Any:
        @functools.wraps(apply)
        def switched(entry: Any, *args: Any, **kwargs: Any) -> None:
            handler = getattr(entry, "handler", None) or _replacement(entry)
            name = getattr(entry, "pattern_name", None) or getattr(handler, "__name__", "pattern")
            if not self._is_off(PATTERNS, name, lambda: handler):
                apply(entry, *args, **kwargs)

        return switched

    def _is_off(self, group: str, name: str, find: Callable[[], Any]) -> bool:
        if (group, name) not in self._met:
            self._met.add((group, name))
            self._recorder.emit("switch", group=group, stage=self._stage, name=name, file=_file_of(find))
        return (group, name) in self._off


def _setting(stage: Any) -> str | None:
    """Spell the change of configuration that a stage stands for, if it is one."""
    if not hasattr(stage, "config_field"):
        return None
    module = "_inductor" if stage.config_name == "inductor" else "_functorch"
    return f"torch.{module}.config.{stage.config_field} = {stage.config_value!r}"


def _implementation(stage: str, operator: Any) -> Any:
    if stage == "lowerings":
        return sys.modules["torch._inductor.lowering"].lowerings[operator]
    return sys.modules["torch._inductor.decomposition"].select_decomp_table()[operator]


def _replacement(entry: Any) -> Any:
    """Find the function that a traced pattern is replaced by, which its check holds."""
    return inspect.getclosurevars(entry.extra_check).nonlocals.get("replace_fn")


def _file_of(find: Callable[[], Any]) -> str | None:
    """Return the path, from `torch/` on, of the file that defines a function."""
    with contextlib.suppress(Exception):
        function = inspect.unwrap(find())
        file = inspect.unwrap(getattr(function, "func", function)).__code__.co_filename
        return f"torch/{file[len(TORCH) :]}" if file.startswith(TORCH) else None
    return None
