"""Measures compiling: the calls that Python makes in each layer, the processor time, and what is generated.

Calls repeat from run to run, however busy the machine is. Building and benchmarking kernels is left out of
the count, so it is the same whether or not a kernel is reused.
"""

from __future__ import annotations

import contextlib
import cProfile
import functools
import re
import resource
import sys
import threading
import time
from typing import Any, Callable, Iterator

from . import generated_code, lanes
from .recording import Recorder

# The functions in which a layer takes over, apart from Dynamo's and export's, which are intercepted anyway.
# No build has them all. With None, the count stops.
_ENTRIES: tuple[tuple[str, str, str | None], ...] = (
    ("torch._dynamo.backends.common", "aot_module_simplified", "aotautograd"),
    ("torch._inductor.compile_fx", "aot_export_module", "aotautograd"),
    (
        "torch._inductor.compile_fx",
        "compile_fx compile_fx_forward compile_fx_backward _compile_fx_inner fx_codegen_and_compile "
        "_recursive_joint_graph_passes",
        "inductor",
    ),
    ("torch._inductor.graph", "GraphLowering.run GraphLowering.compile_to_module", "inductor"),
    ("torch._inductor.runtime.benchmarking", "Benchmarker.benchmark Benchmarker.benchmark_cpu", None),
    ("torch._inductor.select_algorithm", "AlgorithmSelectorCache.__call__", None),
    ("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.precompile CachingAutotuner.bench", None),
)
_HANDLES_PATHS = re.compile(
    r"\b(posixpath|genericpath|shlex|pathlib(/\w+)?|importlib[./]\w+|zipimport)(\.py|>)$"
)
"""The standard library's modules whose calls depend on where torch is installed, and on the import path."""


class _Meter(threading.local):
    def __init__(self, recorder: Recorder, counts_calls: bool) -> None:
        self.recorder, self._counts_calls = recorder, counts_calls
        self._layers: list[str | None] = []
        self._profiles: dict[str, cProfile.Profile] | None = None
        """None where calls are not being counted."""

    @contextlib.contextmanager
    def inside(self, layer: str | None) -> Iterator[None]:
        is_outermost = not self._layers
        outer = None if is_outermost else self._layers[-1]
        if is_outermost:
            started, kernels = cpu_seconds(), _kernels()
            # There is room for one profiler, and from Python 3.12 it sees every thread.
            self._profiles = (
                {} if self._counts_calls and not (_is_profiled() or lanes.has_company()) else None
            )
        self._layers.append(layer)
        self._switch(outer, layer)
        try:
            yield
        finally:
            self._switch(self._layers.pop(), outer)
            if is_outermost:
                taken = {"seconds": cpu_seconds() - started, "kernels": max(0, _kernels() - kernels)}
                self.recorder.emit("work", calls=self._calls(), **taken)

    @property
    def is_compiling(self) -> bool:
        return bool(self._layers)

    def _switch(self, old: str | None, new: str | None) -> None:
        if self._profiles is None or old == new:
            return
        if old:
            self._profiles[old].disable()
        if new:
            self._profiles.setdefault(new, cProfile.Profile(subcalls=False, builtins=False)).enable()

    def _calls(self) -> dict[str, int] | None:
        if self._profiles is None:
            return None
        return {layer: _count(profile) for layer, profile in self._profiles.items()}


_meter: _Meter | None = None


def install(
    on_import: Callable[[str, Callable[[Any], None]], None], recorder: Recorder, counts: bool
) -> None:
    """Measure all compiling in this process from now on. Calls are counted only with `counts`."""
    global _meter
    _meter = _Meter(recorder, counts)
    for module, names, layer in _ENTRIES:
        on_import(module, functools.partial(_wrap_all, names.split(), layer))

    def report_size(text: str) -> None:
        recorder.emit("generated", size=len(text.encode()))

    on_import("torch._inductor.codecache", lambda module: generated_code.follow(module, report_size))


def of_layer(layer: str | None) -> Any:
    """Return a context in which the work is this layer's or, with None, is not counted."""
    return _meter.inside(layer) if _meter and (layer or _meter.is_compiling) else contextlib.nullcontext()


def steady_sympy() -> None:
    """Have sympy try its rules in a fixed order. Its shuffling alone moves the count by about 1%."""
    with contextlib.suppress(KeyError):
        vars(sys.modules["sympy.core.assumptions"])["shuffle"] = list.sort
        sys.modules["sympy.core.symbol"].Dummy._base_dummy_index = 10**6


def cpu_seconds() -> float:
    """Return the processor time of this process and its finished children, which load hardly changes."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _wrap_all(names: list[str], layer: str | None, module: Any) -> None:
    for name in names:
        class_name, _, attribute = name.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        if function := getattr(owner, attribute, None):
            setattr(owner, attribute, _measured(function, layer))


def _measured(function: Any, layer: str | None) -> Any:
    @functools.wraps(function)
    def measured(*args: Any, **kwargs: Any) -> Any:
        with of_layer(layer):
            return function(*args, **kwargs)

    return measured


def _count(profile: Any) -> int:
    return sum(row.callcount for row in profile.getstats() if not _HANDLES_PATHS.search(row.code.co_filename))


def _is_profiled() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    return bool(sys.getprofile() or (monitoring and monitoring.get_tool(monitoring.PROFILER_ID)))


def _kernels() -> int:
    return int(getattr(sys.modules.get("torch._inductor.metrics"), "generated_kernel_count", 0))
