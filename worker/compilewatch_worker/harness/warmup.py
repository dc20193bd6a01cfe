"""Pays once for what every run needs, and proves that this build can compile here."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import os
import platform
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from . import caches, probes

# Modules that torch imports on first use. Builds that lack one do not need it.
_PRELOADED = (
    "torch.testing._comparison torch.func torch.distributions torch._dynamo.backends.debugging "
    "torch._dynamo.repro.after_dynamo torch._dynamo.repro.after_aot torch._inductor.compile_fx "
    "torch._inductor.compiler_bisector torch._inductor.select_algorithm torch._dynamo.graph_break_hints "
    "torch._inductor.choices torch._inductor.kernel_template_choice compilewatch_harness.interception"
)


def warm_up(device: str, cache: Path) -> dict[str, Any]:
    """Import torch, compile a sample and return facts about the build. Raise if the sample fails."""
    import torch
    import torch._dynamo
    import torch._inductor.config

    # A compile pool does not survive a fork, and 2.0 ignores the variable that turns it off.
    torch._inductor.config.compile_threads = 1
    for name in probes.MODULES:
        with contextlib.suppress(ImportError):
            probes.remember(importlib.import_module(name), cache)
    with caches.filling(cache, device == "cpu", lambda: _compile_sample(device)):
        for name in _PRELOADED.split():
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
        _exercise_python(device)
        _compile_sample(device)
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    # Older builds link kernels with -ffast-math, and loading one changes eager's arithmetic too.
    torch.set_flush_denormal(False)

    on_gpu = device == "cuda"
    return {
        "torch": torch.__version__,
        "commit": torch.version.git_version,
        "python": platform.python_version(),
        "vector_bits": probes.vector_bits(),
        "forks": not on_gpu and _survives_fork(),
        "gpu": torch.cuda.get_device_name() if on_gpu else None,
        "driver": _driver() if on_gpu else None,
        "packages": {dist.metadata["Name"]: dist.version for dist in importlib.metadata.distributions()},
        "paths": [
            sys.prefix,
            sys.base_prefix,
            sysconfig.get_path("include"),
            str(Path(torch.__file__).parent),
            str(Path(__file__).parent),
            *filter(None, sys.path),
        ],
    }


def _compile_sample(device: str) -> None:
    import torch

    # The odd constant keeps this kernel from ever standing in for a script's.
    def sample(values: Any) -> Any:
        return (values * 0.318273).sin().sum(1)

    values = torch.arange(256.0, device=device).view(8, 32)
    torch.testing.assert_close(torch.compile(sample)(values), sample(values), rtol=1e-3, atol=1e-3)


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

    child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            torch.set_num_threads(2)
            torch.ones(100_000, requires_grad=True).exp().sum().backward()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def _driver() -> str | None:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        return os.fsdecode(subprocess.check_output(query)).split("\n")[0]
    return None
