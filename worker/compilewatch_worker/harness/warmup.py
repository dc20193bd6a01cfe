"""Pays once for what every run needs, and finds out whether this build can compile at all."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import importlib.util
import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any, Iterator

from . import caches, kernels, listeners, vector_isa, work
from .forking import result_in_child
from .recording import describe_exception

# Modules that torch imports on first use. Builds that lack one do not need it.
_PRELOADED = (
    "torch.testing._comparison torch.func torch.distributions torch._dynamo.backends.debugging "
    "torch._dynamo.repro.after_dynamo torch._dynamo.repro.after_aot torch._inductor.compile_fx "
    "torch._inductor.compiler_bisector torch._inductor.select_algorithm torch._dynamo.graph_break_hints "
    "torch._inductor.choices torch._inductor.kernel_template_choice compilewatch_harness.interception"
)
_PRELOADED_FOR_CUDA = "torch._inductor.codegen.triton torch._inductor.runtime.triton_heuristics"
_KEYS = (("torch._inductor.codecache", "torch_key"), ("torch._inductor.runtime.triton_compat", "triton_key"))
_ASK_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"
"""With this set, `torch.cuda.is_available()` does not start the driver."""
# Tried in turn. No operator is in all of them, so one broken operator leaves a sample that works.
# The odd constant keeps these kernels from ever standing in for a script's.
SAMPLES = ("(x * 0.318273).sin().sum(1)", "(x * 0.318273).sin()", "x + 0.318273")


class StepFailed(Exception):
    """torch raised in one step of the warm-up: `import`, `device` or `compile`."""

    def __init__(self, step: str, error: Exception) -> None:
        self.step, self.error = step, error


def warm_up(device: str, cache: Path, store: str | None) -> dict[str, Any]:
    """Import torch, compile a sample and return facts about the build. Raise if no sample works.

    `store` holds what earlier warm-ups have compiled.
    """
    # Compiling imports setuptools, which puts its own copies of some packages on the path.
    packages = installed_packages()
    asked = listeners.hear_variables()
    with _step("import"):
        import torch
        import torch._dynamo
    import torch._inductor.config

    listeners.stop_hearing_variables()
    work.steady_sympy()
    torch.set_num_threads(1)  # A pool of threads does not survive a fork. Each pass starts its own.
    on_gpu = device == "cuda"
    if on_gpu:
        with _step("device"):
            torch.ones(1, device=device).neg().cpu()
    # A compile pool does not survive a fork, and 2.0 ignores the variable that turns it off.
    torch._inductor.config.compile_threads = 1
    # What these imports raise, the sample or the build's proof will meet again.
    for name in vector_isa.MODULES:
        with contextlib.suppress(Exception):
            vector_isa.remember(importlib.import_module(name), cache)
    with kernels.warming_up(store), caches.filling(cache, device == "cpu", lambda: _compile_sample(device)):
        _preload(_PRELOADED)
        _exercise_python(device)
        sample, errors = _compile_sample(device)
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    multiprocessing.set_start_method(None, force=True)  # Compiling has fixed it, and a script may choose it.
    # Older builds link kernels with -ffast-math, and loading one changes eager's arithmetic too.
    torch.set_flush_denormal(False)

    return {
        "torch": torch.__version__,
        "folder": str(Path(torch.__file__).parent),
        "sample": sample,
        "raised": errors[0] if errors else None,
        "commit": torch.version.git_version,
        "vector_bits": vector_isa.vector_bits(),
        "forks": not on_gpu and _survives_fork(),
        "gpu": torch.cuda.get_device_name() if on_gpu else None,
        "driver": _driver() if on_gpu else None,
        **surroundings(packages),
        "asked_for": sorted(asked),
    }


def load_without_cuda() -> bool:
    """Import what a pass on CUDA needs, and return whether that has left CUDA unstarted."""
    os.environ[_ASK_NVML] = "1"
    import torch

    torch.set_num_threads(1)
    _preload(f"torch._dynamo {_PRELOADED} {_PRELOADED_FOR_CUDA}")
    work.steady_sympy()
    # Each of these hashes a whole package, once in a process.
    for name, function in _KEYS:
        with contextlib.suppress(Exception):
            getattr(importlib.import_module(name), function)()
    del os.environ[_ASK_NVML]
    return not torch.cuda.is_initialized()


def _preload(names: str) -> None:
    for name in names.split():
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def surroundings(packages: dict[str, str]) -> dict[str, Any]:
    """Return the facts that take no import of torch, so that a patched one has no say in them."""
    found: Any = importlib.util.find_spec("torch")
    return {
        "python": platform.python_version(),
        "packages": packages,
        "paths": {
            "prefixes": [sys.prefix, sys.base_prefix],
            "whole": [sysconfig.get_path("include"), str(Path(__file__).parent)],
            "torch": list(found.submodule_search_locations),
            "imports": list(filter(None, sys.path)),
        },
    }


def installed_packages() -> dict[str, str]:
    """Return each installed package's version. Of two copies, the first on the path is the one imported."""
    return {dist.metadata["Name"]: dist.version for dist in list(importlib.metadata.distributions())[::-1]}


@contextlib.contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StepFailed(name, error) from error


def _compile_sample(device: str) -> tuple[str, list[dict[str, Any]]]:
    """Return the first sample that compiles correctly, and what those before it raised."""
    import torch

    errors: list[Exception] = []
    for sample in SAMPLES:
        function = eval(f"lambda x: {sample}", {})
        try:
            values = torch.arange(256.0, device=device).view(8, 32)
            if not torch.allclose(torch.compile(function)(values), function(values), rtol=1e-3, atol=1e-3):
                raise AssertionError(f"{sample} gives wrong values when compiled")
        except Exception as error:
            errors.append(error)
        else:
            return sample, [describe_exception(error, "") for error in errors]
    raise StepFailed("compile", errors[0])


def _exercise_python(device: str) -> None:
    """Fill the tables that modules set up on first use. This builds no kernel.

    No gradient is asked for: in some builds autograd refuses to work after a fork once it has run.
    """
    import torch

    # Only a head start: a build that fails here may still run most scripts.
    with contextlib.suppress(Exception), torch.no_grad():
        torch.compile(torch.nn.Linear(3, 5, bias=False, device=device))(torch.ones(7, 3, device=device))


def _survives_fork() -> bool:
    """Check that the warm-up has left autograd and the thread pool usable in a child."""
    import torch

    def try_both() -> bool:
        signal.alarm(60)
        torch.set_num_threads(2)
        torch.ones(100_000, requires_grad=True).exp().sum().backward()
        return True

    return bool(result_in_child(try_both, False))


def _driver() -> str | None:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        return os.fsdecode(subprocess.check_output(query)).split("\n")[0]
    return None
