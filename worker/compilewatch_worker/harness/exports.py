"""Observes the ways of compiling ahead of a call: `torch.export`, AOTInductor and Inductor by itself.

Each step, such as exporting, saving or packaging, is an observed call. When compiled, it does the real work
and tries the result on the example inputs. In eager, it runs the original module on those inputs. Scripts
go on to use an exported program in many ways, so eager then exports as well, unobserved. Packaging takes
far longer, and in eager a small file stands in for the package.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import os
import re
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any, Callable

import torch

from . import lanes
from .callers import is_torchs_own
from .observer import Observer
from .origins import Origin

# A script that loads its package tries it by itself, and one built without its weights cannot be tried.
_NEEDS_NO_TEST_RUN = re.compile(r"load_package|aot_load|package_constants|package_cpp_only")


class Exports:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._programs: weakref.WeakKeyDictionary[Any, tuple[Origin | None, str]] = (
            weakref.WeakKeyDictionary()
        )
        """For each exported program, its origin and its code when it was made."""
        self._files: dict[str, Origin | None] = {}
        """By a digest of what was saved or packaged."""
        self._libraries: list[Origin | None] = []

    def install(self, on_import: Callable[[str, Callable[[Any], None]], None]) -> None:
        """Replace each of torch's entry points, once its module has been imported."""
        table: dict[str, dict[str, Any]] = {
            "torch.export": {
                **dict.fromkeys(("export", "export_for_training", "draft_export"), self._export),
                **dict.fromkeys(("ExportedProgram.run_decompositions", "unflatten"), self._transform),
                "ExportedProgram.module": self._module,
                "save": self._save,
                "load": self._load,
            },
            "torch._dynamo": {"export": self._dynamo_export, "eval_frame.export": self._dynamo_export},
            "torch._inductor": {
                **dict.fromkeys(("compile", "standalone_compile"), self._inductor),
                "aoti_compile_and_package": self._package,
                "aoti_load_package": self._load_package,
                "aot_compile": self._library,
            },
            "torch._inductor.compile_fx": {"compile_fx": self._inductor},
            "torch._inductor.package": {"load_package": self._load_package},
            "torch._export": {"aot_compile": self._library, "aot_load": self._load_package},
        }
        for name, entries in table.items():
            on_import(name, functools.partial(_replace, entries))

    def _export(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        module, examples, keywords = _leading(args, kwargs, "mod", "args", "kwargs")
        origin = Origin.of(module, examples, keywords)
        default = getattr(inspect.signature(real).parameters.get("strict"), "default", True)
        step = "strict tracing" if kwargs.get("strict", default) else "non-strict tracing"
        program = self._step(step, lambda: real(*args, **kwargs), origin, _runnable, watched=module)
        return self._remember(program, origin)

    def _dynamo_export(self, real: Any, function: Any, *early: Any, **options: Any) -> Any:
        """Observe `export(f)(*args)`, or its older form `export(f, *args)`."""
        keywords = {
            name: options[name] for name in options.keys() - inspect.signature(real).parameters.keys()
        }
        is_early = early or keywords
        trace = functools.partial(real, function, **options) if is_early else real(function, **options)
        is_static = not (options.get("dynamic_shapes") or options.get("constraints"))

        def export(*args: Any, **kwargs: Any) -> Any:
            origin = Origin.of(getattr(function, "_observed_function", function), args, kwargs or keywords)
            watched = function if isinstance(function, torch.nn.Module) else None
            result = self._step(
                "strict tracing", lambda: trace(*args, **kwargs), origin, lambda it: it[0], None, watched
            )
            if origin:
                self._watch_graph(result[0], origin, is_static)
            return result

        return export(*early) if is_early else export

    def _watch_graph(self, graph: Any, origin: Origin, is_static: bool) -> None:
        """Observe the calls of a graph that checks none of its guards, and so holds only for like inputs."""
        traced, call = origin.conditions(origin.args, origin.kwargs, is_static), type(graph).__call__

        def eager(holder: Any, args: Any, kwargs: Any) -> Any:
            if origin.conditions(args, kwargs, is_static) == traced:
                return origin.run(args, kwargs)
            return call(holder, *args, **kwargs)

        self._watch_module(graph, eager)

    def _transform(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        origin = self._origin(*_leading(args, kwargs, "module"))
        step = "unflattening" if real.__name__ == "unflatten" else "decomposition"
        return self._remember(self._step(step, lambda: real(*args, **kwargs), origin, _runnable), origin)

    def _save(self, real: Any, *args: Any, **kwargs: Any) -> None:
        program, file = _leading(args, kwargs, "ep", "f")
        self._step("saving", lambda: real(*args, **kwargs))
        self._files[_digest(file)] = self._origin(program)

    def _load(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        origin = self._files.get(_digest(*_leading(args, kwargs, "f")))
        return self._remember(self._step("loading", lambda: real(*args, **kwargs), origin, _runnable), origin)

    def _module(self, real: Any, program: Any, *args: Any, **kwargs: Any) -> Any:
        with self._observer.making():
            module = real(program, *args, **kwargs)
        origin = self._unedited_origin(program)
        if origin is None:
            self._observer.note("unknown_origin")
            return module
        self._watch_module(module, lambda holder, args, kwargs: origin.run(args, kwargs, holder))
        return module

    def _watch_module(self, module: Any, in_eager: Callable[[Any, Any, Any], Any]) -> None:
        kind, call = type(module), type(module).__call__

        def observed(holder: Any, *args: Any, **kwargs: Any) -> Any:
            def eager(*args: Any, **kwargs: Any) -> Any:
                return in_eager(holder, args, kwargs)

            return self._observer.watch_program(
                "export", functools.partial(call, holder), eager, args, kwargs, holder
            )

        # The class is this module's own, and editing the graph resets it, which rightly ends the comparison.
        self._observer.replace_outside_calls(kind, "__call__", observed)

    def _package(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        origin = self._origin(*_leading(args, kwargs, "exported_program"))

        def stand_in() -> Any:
            file: Any = kwargs.get("package_path") or tempfile.mkstemp(".pt2")[1]
            content = f"package {len(self._files)}".encode()
            if hasattr(file, "write"):
                file.write(content)
                file.seek(0)
                return file
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_bytes(content)
            return os.fspath(file)

        is_tried = not _NEEDS_NO_TEST_RUN.search(Path(self._observer.script).read_text("utf-8"))
        load = torch._inductor.aoti_load_package if is_tried else None
        file = self._step("aoti", lambda: real(*args, **kwargs), origin, load, stand_in if origin else None)
        self._files[_digest(file)] = origin and origin.frozen()
        return file

    def _library(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        """Observe the older route, whose files the script packages or loads by itself."""
        origin = Origin.of(*_leading(args, kwargs, "f" if "f" in kwargs else "gm", "args", "kwargs"))
        files = self._step("aoti", lambda: real(*args, **kwargs))
        self._libraries.append(origin and origin.frozen())
        if isinstance(files, str):
            self._files[_digest(files)] = self._libraries[-1]
        return files

    def _load_package(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        (file,) = _leading(args, kwargs, "so_path" if "so_path" in kwargs else "path")
        origin = self._files.get(_digest(file), self._libraries[0] if len(self._libraries) == 1 else None)
        loaded = self._step(
            "aoti", lambda: real(*args, **kwargs), stand_in=(lambda: None) if origin else None
        )
        if origin is None:
            self._observer.note("unknown_origin")
            return loaded
        return _Package(self._observer, loaded, origin.frozen())

    def _inductor(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        (graph,) = _leading(args, kwargs, "model_" if "model_" in kwargs else "gm")
        compiled = self._step("inductor", lambda: real(*args, **kwargs), stand_in=lambda: graph)
        return _Compiled(self._observer, "inductor", compiled, graph)

    def _step(
        self,
        step: str,
        make: Callable[[], Any],
        origin: Origin | None = None,
        runnable: Callable[[Any], Any] | None = None,
        stand_in: Callable[[], Any] | None = None,
        watched: Any = None,
    ) -> Any:
        """Observe `make`, and try what `runnable` makes of its result against `origin`.

        `step` is `aoti`, `inductor`, or the name of one of export's steps.
        """
        observer, made = self._observer, []
        way = step if step in ("aoti", "inductor") else "export"

        def act() -> Any:
            if observer.compiling:
                with observer.making():
                    made.append(make())
            if origin is None or runnable is None:
                return None
            with torch.no_grad() if way == "aoti" else contextlib.nullcontext():
                if observer.compiling:
                    return origin.try_out(runnable(made[0]))
                return origin.try_out(lambda *args, **kwargs: origin.run(args, kwargs))

        observer.watch_step(way, step, act, made, watched)
        if not observer.compiling:
            with observer.making():
                made.append((stand_in or make)())
        return made[0]

    def _remember(self, program: Any, origin: Origin | None) -> Any:
        if hasattr(program, "graph_signature") and not isinstance(program, torch.nn.Module):
            self._programs[program] = origin, str(program.graph)
            if self._observer.compiling:
                self._observer.inspection.graphs.add(program.graph_module)
        return program

    def _unedited_origin(self, program: Any) -> Origin | None:
        origin, code = self._programs.get(program, (None, ""))
        return origin if origin and code == str(program.graph) else None

    def _origin(self, program: Any) -> Origin | None:
        """Return the module that a program came from or, if the script has edited it, its own graph."""
        with contextlib.suppress(Exception), self._observer.making():
            return self._unedited_origin(program) or Origin.of(program.module(), *program.example_inputs)
        return None


class _Compiled:
    """Stands for a compiled callable, and observes its calls."""

    def __init__(self, observer: Observer, way: str, real: Any, eager: Callable[..., Any]) -> None:
        self._observer, self._way, self._real, self._eager = observer, way, real, eager

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._observer.watch_program(self._way, self._real, self._eager, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_real"), name)


class _Package(_Compiled):
    """Stands for a loaded AOTInductor package, whose weights a script may replace."""

    def __init__(self, observer: Observer, real: Any, origin: Origin) -> None:
        super().__init__(observer, "aoti", real, torch.no_grad()(lambda *a, **k: origin.run(a, k)))
        self._module = origin.module

    def get_constant_fqns(self) -> Any:
        return self._real.get_constant_fqns() if self._real else list(self._module.state_dict())

    def get_metadata(self) -> Any:
        return self._real.get_metadata() if self._real else {}

    def load_constants(self, constants_map: dict[str, Any], **options: Any) -> None:
        if self._real:
            self._real.load_constants(constants_map, **options)
        self._module.load_state_dict(constants_map, strict=False, assign=bool(options.get("user_managed")))


def _replace(entries: dict[str, Any], module: Any) -> None:
    for path, observe in entries.items():
        owner_name, _, name = path.rpartition(".")
        owner = getattr(module, owner_name, None) if owner_name else module
        if callable(getattr(owner, name, None)):
            setattr(owner, name, _entry_point(getattr(owner, name), observe))


def _entry_point(real: Any, observe: Any) -> Any:
    @functools.wraps(real)
    def entry_point(*args: Any, **kwargs: Any) -> Any:
        if lanes.current.lane.depth or is_torchs_own(sys._getframe(1).f_code.co_filename):
            return real(*args, **kwargs)
        return observe(real, *args, **kwargs)

    return entry_point


def _leading(args: Any, kwargs: Any, *names: str) -> list[Any]:
    """Return a call's first arguments, whether they were given by position or by name."""
    return [args[index] if index < len(args) else kwargs.get(name) for index, name in enumerate(names)]


def _runnable(result: Any) -> Any:
    return result if isinstance(result, torch.nn.Module) else result.module()


def _digest(file: Any) -> str:
    """Hash a path's or a buffer's content. What cannot be read gives an empty text."""
    with contextlib.suppress(Exception):
        if hasattr(file, "getvalue"):
            return hashlib.sha1(file.getvalue()).hexdigest()
        getattr(file, "flush", lambda: None)()
        return hashlib.sha1(Path(file.name if hasattr(file, "flush") else file).read_bytes()).hexdigest()
    return ""
