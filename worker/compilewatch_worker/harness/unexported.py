"""Takes exporting and packaging out of a script, so that it runs its plain modules instead."""

from __future__ import annotations

import copy
import functools
import os
from typing import Any, Callable


class _Program:
    """Stands for an exported program."""

    def __init__(self, mod: Any, *_: Any, **__: Any) -> None:
        self._module = mod
        self.constants: dict[str, Any] = {}

    @property
    def state_dict(self) -> Any:
        return self._module.state_dict()

    def module(self, **_: Any) -> Any:
        return self._module

    def run_decompositions(self, *_: Any, **__: Any) -> _Program:
        return copy.copy(self)


def install(on_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    """Replace each entry point, once its module has been imported."""
    files: dict[Any, _Program] = {}

    def save(ep: _Program, f: Any, **_: Any) -> None:
        files[_name(f)] = ep

    def load(f: Any, *_: Any, **__: Any) -> _Program:
        return files.get(_name(f)) or list(files.values())[-1]

    def package(exported_program: _Program, *_: Any, package_path: Any = None, **__: Any) -> Any:
        file = package_path or f"package{len(files)}.pt2"
        save(exported_program, file)
        return file

    table: dict[str, dict[str, Any]] = {
        "torch.export": {
            **dict.fromkeys(("export", "export_for_training", "draft_export"), _Program),
            "unflatten": _Program.module,
            "save": save,
            "load": load,
        },
        "torch._inductor": {
            "aoti_compile_and_package": package,
            "aoti_load_package": lambda path, *_, **__: load(path).module(),
        },
    }
    for name, entries in table.items():
        on_import(name, functools.partial(_replace, entries))


def _replace(entries: dict[str, Any], module: Any) -> None:
    vars(module).update(entries)


def _name(file: Any) -> Any:
    return os.fspath(file) if isinstance(file, (str, os.PathLike)) else id(file)
