"""Shares the precompiled header, and Triton's module for loading kernels, between runs.

Each run compiles into an empty cache of its own. The warm-up's cache is read-only to it.
"""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator

from . import kernels, vector_isa

SHARED_LIST = "shared.txt"
_CACHED_PATHS = ("cache_dir", "default_cache_dir", "get_local_cache_path", "cpp_prefix_path")


@contextlib.contextmanager
def filling(cache: Path, on_cpu: bool, compile_sample: Callable[[], object]) -> Iterator[None]:
    """Build Inductor's C++ header on a second core while the first compilation runs.

    A fork of this process compiles the sample without waiting for the ISA to be detected, and stops once the
    header is built. If another ISA is then picked, the header goes unused: compilers check.
    """
    listing = cache / SHARED_LIST
    builder = os.fork() if on_cpu and not listing.exists() else None
    if builder == 0:
        try:
            _build_header(compile_sample)
        finally:
            os._exit(0)
    yield
    if builder:
        os.waitpid(builder, 0)
    files = [path for path in cache.rglob("*") if path.is_file() and path.parent.name != kernels.NEW_KERNELS]
    shared = [path for path in files if path.suffix in (".gch", ".pch") or path.match("cuda_utils*.so")]
    # With the sample's kernel gone, the next warm-up has to ask the compiler for it again.
    for path in files:
        if path not in shared and path.suffix != ".h" and path.name != vector_isa.ANSWERS:
            path.unlink(missing_ok=True)
    listing.write_text("\n".join(str(path.relative_to(cache)) for path in shared))


def _build_header(compile_sample: Callable[[], object]) -> None:
    vector_isa.assume_success()
    start = subprocess.Popen.__init__

    def intercept(self: Any, *args: Any, **kwargs: Any) -> None:
        command = args[0] if args else kwargs["args"]
        sources = [part for part in command if str(part).endswith(".cpp")]
        if not sources or "-shared" not in command:
            return start(self, *args, **kwargs)
        # From 2.8 torch has precompiled the header by now. Before, the kernel includes a cached copy.
        header = re.search(r'^#include "(/[^"]+)"', Path(sources[0]).read_text(), re.MULTILINE)
        if header:
            subprocess.Popen.__init__ = start  # type: ignore[method-assign]
            output = command.index("-o") + 1 if "-o" in command else -1
            flags = [
                part
                for index, part in enumerate(command)
                if index != output and not re.match(r"-[olL]|-Wl,|-shared$|.*\.cpp$", part)
            ]
            partial = f"{header[1]}.gch.partial"
            subprocess.run([*flags, "-x", "c++-header", header[1], "-o", partial], check=True)
            Path(partial).rename(f"{header[1]}.gch")
        os._exit(0)

    subprocess.Popen.__init__ = intercept  # type: ignore[method-assign]
    compile_sample()


def seed(warm_cache: Path) -> None:
    """Link the shared files into this run's temporary folder, which mirrors the warm-up's."""
    listing = warm_cache / SHARED_LIST
    for name in listing.read_text().splitlines() if listing.exists() else []:
        link = Path(os.environ["TMPDIR"], name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(warm_cache / name)


def forget_folders() -> None:
    """Forget the folders that torch worked out during the warm-up, so that each fork finds its own."""
    tempfile.tempdir = None
    for name, module in list(sys.modules.items()):
        if name.startswith("torch._inductor"):
            for owner in (module, vars(module).get("CacheBase")):
                for attribute in _CACHED_PATHS:
                    getattr(getattr(owner, attribute, None), "cache_clear", lambda: None)()


def leave_warm_cache() -> None:
    """Point the folders that torch set as it was imported at this forked child's own."""
    codecache: Any = sys.modules["torch._inductor.codecache"]
    codecache._HEADER_DIR = str(Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "precompiled_headers"))
    codecache._HEADER_LOCK_DIR = str(Path(codecache._HEADER_DIR, "locks"))
    sys.modules["torch._dynamo"].config.debug_dir_root = str(Path.cwd() / "torch_compile_debug")
