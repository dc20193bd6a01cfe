"""Reuses a C++ kernel that was compiled from the same source, headers and flags by the same compiler.

A run only reads the store. What it compiles goes to a folder of its own, from which the worker may add it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator

NEW_KERNELS = ".new-kernels"
_DIRECTIVE = re.compile(r"^[ \t]*#(?![ \t]*pragma)(?:.*\\\n)*.*", re.MULTILINE)
_CALLERS = ("torch._inductor.cpp_builder", "subprocess")
"""Older builds call `check_output`."""
_run = subprocess.run
_headers: dict[tuple[str, ...], str] = {}
"""By flags and preprocessor lines, a digest of every header that those bring in. Forks inherit it."""
_own_folders: set[str] = set()
"""This run's and the warm-up's, whose precompiled header a fork goes on naming."""


class _Compilation:
    """A command that makes one file of one C++ source."""

    def __init__(self, command: list[str], folder: str | None) -> None:
        [source] = [part for part in command if part.endswith(".cpp")]
        if any(part.endswith((".o", ".a", ".so", ".S")) for part in command[: command.index("-o")]):
            raise ValueError("it has further inputs")
        output = command.index("-o") + 1
        self.output = Path(folder or ".", command[output])
        self.source = Path(folder or ".", source).read_text()
        self.flags = [part for part in command[: output - 1] + command[output + 1 :] if part != source]
        self.directives = "\n".join(_DIRECTIVE.findall(self.source))
        self.question = tuple(map(_without_own_folders, (*self.flags, self.directives)))

    def key(self) -> str:
        if self.question not in _headers:
            _headers[self.question] = self._digest_headers()
        compiler = Path(shutil.which(self.flags[0]) or "").stat()
        # Where headers lie does not matter, since their content counts. What the linker is told does.
        flags = [
            part if part.startswith("-Wl,") else _portable(part)
            for before, part in zip(["", *self.flags], self.flags)
            if before != "-include"
        ]
        facts = compiler.st_size, compiler.st_mtime_ns, flags, _portable(self.source), _headers[self.question]
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def _digest_headers(self) -> str:
        command = [*self.flags, "-M", "-MT", "kernel", "-x", "c++", "-"]
        listing = _run(command, input=self.directives, capture_output=True, text=True, check=True).stdout
        digest = hashlib.sha256()
        for name in listing.replace("\\\n", " ").split()[1:]:
            digest.update(hashlib.sha1(Path(name).read_bytes()).digest())
        return digest.hexdigest()


def follow(store: str | None, on_reuse: Callable[[], None]) -> None:
    """Keep what is compiled from now on, and take from `store`, if there is one, what need not be."""
    new = Path.cwd() / NEW_KERNELS

    def compile_or_reuse(compilation: _Compilation, run: Callable[[], Any]) -> Any:
        key = None
        # Listing headers takes time, which a run that reuses nothing may be measuring.
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            key = compilation.key() if store or compilation.question in _headers else None
            if store and key:
                shutil.copyfile(Path(store, key), compilation.output)
                on_reuse()
                return subprocess.CompletedProcess(compilation.flags, 0, b"", b"")
        result = run()
        with contextlib.suppress(OSError):
            if key and result.returncode == 0:
                new.mkdir(exist_ok=True)
                shutil.copyfile(compilation.output, new / "partial")
                (new / "partial").rename(new / key)
        return result

    _intercept(compile_or_reuse)


@contextlib.contextmanager
def learning_headers() -> Iterator[None]:
    """Digest the headers of what is compiled meanwhile, so that no fork of this process has to."""

    def learn(compilation: _Compilation, run: Callable[[], Any]) -> Any:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            compilation.key()
        return run()

    _intercept(learn)
    try:
        yield
    finally:
        subprocess.run = _run


def _intercept(handle: Callable[[_Compilation, Callable[[], Any]], Any]) -> None:
    def run(args: Any, *more: Any, **options: Any) -> Any:  # Some callers give `args` by name.
        compilation = None
        if isinstance(args, list) and sys._getframe(1).f_globals["__name__"] in _CALLERS:
            with contextlib.suppress(ValueError, OSError, IndexError):
                compilation = _Compilation(list(map(str, args)), options.get("cwd"))

        def as_asked() -> Any:
            return _run(args, *more, **options)

        return handle(compilation, as_asked) if compilation else as_asked()

    subprocess.run = run


def _without_own_folders(text: str) -> str:
    _own_folders.update((os.environ["HOME"], tempfile.gettempdir()))
    for folder in sorted(_own_folders, key=len, reverse=True):
        text = text.replace(folder, "<run>")
    return text


def _portable(text: str) -> str:
    """Remove the folders in which this run and this build happen to lie."""
    packages = str(Path(sys.modules["torch"].__file__ or "").parents[1])
    return _without_own_folders(text.replace(packages, "<packages>").replace(sys.prefix, "<prefix>"))
