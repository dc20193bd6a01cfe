"""Reuses a C++ kernel that was compiled from the same source, headers and flags by the same compiler.

A run only reads the store. What it compiles goes to a folder of its own, from which the worker may add it.
A warm-up does the same, and also reuses the precompiled header.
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

from . import work

NEW_KERNELS = ".new-kernels"
_DIRECTIVE = re.compile(r"^[ \t]*#(?![ \t]*pragma)(?:.*\\\n)*.*", re.MULTILINE)
_CALLERS = ("torch._inductor.cpp_builder", "subprocess", f"{__package__}.caches")
"""Older builds call `check_output`."""
_GCC_HEADERS = (".gch", ".gch.partial")
_DONE: subprocess.CompletedProcess[bytes] = subprocess.CompletedProcess([], 0, b"", b"")
_run = subprocess.run
_headers: dict[tuple[str, ...], str] = {}
"""By flags and preprocessor lines, a digest of every header that those bring in. Forks inherit it."""
_own_folders: set[str] = set()
"""This run's and the warm-up's, whose precompiled header a fork goes on naming."""


class _Compilation:
    """A command that makes one file of one C++ source, or of one header."""

    def __init__(self, command: list[str], folder: str | None) -> None:
        # Clang refuses a precompiled header whose sources have moved. GCC compares their content.
        self.is_header = "c++-header" in command and command[command.index("-o") + 1].endswith(_GCC_HEADERS)
        sources = (part for before, part in zip(["", *command], command) if before != "-include")
        [source] = [part for part in sources if part.endswith(".h" if self.is_header else ".cpp")]
        if any(part.endswith((".o", ".a", ".so", ".S")) for part in command[: command.index("-o")]):
            raise ValueError("it has further inputs")
        self.command, output = command, command.index("-o") + 1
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
        flags = [part if part.startswith("-Wl,") else _portable(part) for part in self._without_header]
        facts = compiler.st_size, compiler.st_mtime_ns, flags, _portable(self.source), _headers[self.question]
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def links(self) -> bool:
        """Say whether this command still assembles and links, by giving it an empty source."""
        compiler, *flags = self._without_header
        with tempfile.TemporaryDirectory() as folder:
            command = [compiler, "-x", "c++", os.devnull, "-x", "none", *flags, "-o", f"{folder}/empty"]
            return _run(command, capture_output=True, check=False).returncode == 0

    @property
    def _without_header(self) -> list[str]:
        return [
            part for pair in zip(["", *self.flags], self.flags) if "-include" not in pair for part in pair[1:]
        ]

    def _digest_headers(self) -> str:
        command = [*self.flags, "-M", "-MT", "kernel", "-x", "c++", "-"]
        listing = _run(command, input=self.directives, capture_output=True, text=True, check=True).stdout
        digest = hashlib.sha256()
        for name in listing.replace("\\\n", " ").split()[1:]:
            digest.update(hashlib.sha1(Path(name).read_bytes()).digest())
        return digest.hexdigest()


def follow(store: str | None, on_reuse: Callable[[], None]) -> None:
    """Keep the kernels compiled from now on, and take from `store`, if there is one, what need not be.

    With a store, a further header is precompiled only once a kernel has to be built.
    """
    new, put_off = Path.cwd() / NEW_KERNELS, []

    def compile_or_reuse(compilation: _Compilation, run: Callable[[], Any]) -> Any:
        if compilation.is_header and store:
            put_off.append(compilation.command)
            return _DONE
        # Listing headers takes time, which a run that reuses nothing may be measuring.
        if compilation.is_header or not (store or compilation.question in _headers):
            return run()
        if store and _has_taken(compilation, store):
            on_reuse()
            return _DONE
        while put_off:  # If one fails, the kernel meets the same error in the header's text.
            _run(put_off.pop(), capture_output=True, check=False)
        return _keeping(compilation, run(), new)

    _intercept(compile_or_reuse)


@contextlib.contextmanager
def warming_up(store: str | None) -> Iterator[None]:
    """Keep and reuse what is compiled meanwhile. No fork of this process has to digest its headers again."""
    has_linked, warming = False, os.getpid()

    def compile_or_reuse(compilation: _Compilation, run: Callable[[], Any]) -> Any:
        nonlocal has_linked
        if not compilation.is_header:
            if os.getpid() != warming:  # The fork that builds the header stops at its first kernel.
                return run()
            # With every kernel reused, nothing else would show that the compiler has been broken since.
            has_linked = has_linked or compilation.links()
        if store and (has_linked or compilation.is_header) and _has_taken(compilation, store):
            return _DONE
        return _keeping(compilation, run(), new)

    new = Path.cwd() / NEW_KERNELS
    _intercept(compile_or_reuse)
    try:
        yield
    finally:
        subprocess.run = _run


def _has_taken(compilation: _Compilation, store: str) -> bool:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        shutil.copyfile(Path(store, compilation.key()), compilation.output)
        return True
    return False


def _keeping(compilation: _Compilation, result: Any, new: Path) -> Any:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if result.returncode == 0:
            new.mkdir(exist_ok=True)
            partial = new / f"partial-{os.getpid()}"
            shutil.copyfile(compilation.output, partial)
            partial.rename(new / compilation.key())
    return result


def _intercept(handle: Callable[[_Compilation, Callable[[], Any]], Any]) -> None:
    def run(args: Any, *more: Any, **options: Any) -> Any:  # Some callers give `args` by name.
        def as_asked() -> Any:
            return _run(args, *more, **options)

        caller, compilation = sys._getframe(1).f_globals.get("__name__"), None
        with work.of_layer(None):
            if isinstance(args, list) and caller in _CALLERS:
                with contextlib.suppress(ValueError, OSError, IndexError):
                    compilation = _Compilation(list(map(str, args)), options.get("cwd"))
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
