"""Sets up what a pass does for an explanation: a tape of one call, a changed setting, or switches."""

from __future__ import annotations

import functools
import importlib
from typing import Any, Callable

import torch

from . import tape
from .graphs import Graphs
from .recording import Recorder
from .switches import Switches
from .tracing import Tracing


class Inspection:
    def __init__(self, run: dict[str, Any], recorder: Recorder) -> None:
        self.graphs = Graphs(recorder, with_code=run["inspects"])
        self._run, self._recorder = run, recorder
        self._is_prepared = run["mode"] != "compiled"
        self._settings = tape.Settings(run["script"]) if run["tape"] else None

    def install(self, on_import: Callable[[str, Callable[[Any], None]], None]) -> None:
        if self._settings:
            for name in tape.CONFIGS:
                on_import(name, functools.partial(self._settings.note_defaults, name))

    def prepare(self) -> None:
        """Change the compiler as asked. It waits for the first call, when the script has made its imports."""
        if self._is_prepared:
            return
        self._is_prepared = True
        if self._run["inspects"]:
            self.graphs.follow_inductor(importlib.import_module("torch._inductor.codecache"))
            Switches(self._recorder, self._run["off"]).install()
            Tracing(self._recorder, self._run["script"]).install()
        if self._run["setup"]:
            importlib.import_module("torch._inductor.compile_fx")
            exec(self._run["setup"], {"torch": torch})

    def taping(self, key: str, act: Callable[[], Any]) -> Callable[[], Any]:
        """Return `act`, made to write a tape if this is the wanted call."""
        settings = self._settings
        if settings is None or key != self._run["tape"]:
            return act

        def taped() -> Any:
            self._recorder.emit("settings", lines=settings.changed())
            mode = tape.Tape(self._recorder, self._run["script"])
            with mode:
                result = act()
            self._recorder.emit("returned", tensors=mode.numbers_in(result))
            return result

        return taped
