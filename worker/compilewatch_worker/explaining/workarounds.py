"""Lists what a user might change to get around a failure, the least costly first."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from compilewatch_common.bugs import Bug
from compilewatch_common.syntax import unparse
from compilewatch_common.vocabulary import Layer
from compilewatch_worker.explaining.editing import Change, Script, with_code
from compilewatch_worker.explaining.trials import PLAIN, Trials
from compilewatch_worker.oracle.case import PassOptions

SETTINGS: dict[Layer, dict[str, str]] = {
    "inductor": {
        "vectorization": "torch._inductor.config.cpp.simdlen = 1",
        "fusion": "torch._inductor.config.max_fusion_size = 1",
        "buffer reuse": "torch._inductor.config.inplace_buffers = False",
        "symbolic floats": "torch._dynamo.config.specialize_float = True",
    },
    "aotautograd": {
        "view replay": "torch._functorch.config.view_replay_for_aliased_outputs = False",
        "autocast in backward": 'torch._functorch.config.backward_pass_autocast = "off"',
        "memory budget": "torch._functorch.config.activation_memory_budget = 1.0",
        "symbolic floats": "torch._dynamo.config.specialize_float = True",
        "automatic dynamic shapes": "torch._dynamo.config.automatic_dynamic_shapes = False",
        "splitting for DDP": "torch._dynamo.config.optimize_ddp = False",
    },
    "dynamo": {
        "guards on hooks": "torch._dynamo.config.skip_nnmodule_hook_guards = False",
        "guards on integers": "torch._dynamo.config.allow_unspec_int_on_nn_module = True",
        "symbolic floats": "torch._dynamo.config.specialize_float = True",
        "scalar outputs": "torch._dynamo.config.capture_scalar_outputs = False",
        "NumPy": "torch._dynamo.config.trace_numpy = False",
    },
    "export": {"sizes of 0 and 1": "torch.fx.experimental._config.backed_size_oblivious = True"},
}
"""By layer, the settings that turn a part of it off, each under that part's name."""
_EXPORTS = ("export", "export_for_training")
_SIMPLER_BACKENDS = {"inductor": ("aot_eager", "eager"), "aotautograd": ("eager",)}


@dataclass(frozen=True)
class Workaround:
    text: str
    """Code for the user, with a comment that says where it goes."""
    bug: Bug | None
    """The original script as it then is, or None if the change does not apply to it."""
    options: PassOptions = PLAIN

    def works(self, trials: Trials) -> bool:
        return self.bug is not None and trials.run(self.bug, self.options).passes


class Workarounds:
    """Makes the changes to one script."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def setting(self, statement: str) -> Workaround:
        return Workaround(statement, self._script.bug, PassOptions(setup=statement))

    def backends(self, layer: Layer | None) -> Iterator[Workaround]:
        for name in _SIMPLER_BACKENDS.get(layer or "inductor", ()):
            yield Workaround(f'torch.compile(..., backend="{name}")', self._script.bug, PassOptions(name))

    def compile_options(self) -> Iterator[Workaround]:
        """Yield static shapes, and the leave to break the graph."""
        script = self._script
        for name in ("dynamic", "fullgraph"):
            calls = [
                call for call in script.calls("compile") if name == "dynamic" or self._is_set(call, name)
            ]
            changes = [script.with_keyword(call, name, "False") for call in calls]
            yield self._edit(f"torch.compile(..., {name}=False)", changes)

    def export_options(self) -> Iterator[Workaround]:
        """Yield the other way of tracing, and looser demands on sizes."""
        script = self._script
        calls = list(script.calls(*_EXPORTS))
        deferred = "prefer_deferred_runtime_asserts_over_guards"
        for name, value in (("strict", "True"), ("strict", "False"), (deferred, "True")):
            changes = [script.with_keyword(call, name, value) for call in calls]
            yield self._edit(f"torch.export.export(..., {name}={value})", changes)
        dynamic = "torch.export.Dim.DYNAMIC"
        yield self._edit(
            f"{dynamic}  # in place of each named Dim", [(c, dynamic) for c in script.calls("Dim")]
        )

    def unpackaged(self) -> Workaround:
        """Run the exported program itself, without AOTInductor."""
        script = self._script
        changes = [
            (call.func, "(lambda program, **_: program)") for call in script.calls("aoti_compile_and_package")
        ]
        changes += [
            (call.func, "(lambda program, **_: program.module())")
            for call in script.calls("aoti_load_package")
        ]
        return self._edit("program.module()  # in place of the package that AOTInductor makes of it", changes)

    def reset_before(self, statement: ast.stmt) -> Workaround:
        return self._before(statement, "torch.compiler.reset()")

    def break_before(self, statement: ast.stmt) -> Workaround:
        return self._before(statement, "torch._dynamo.graph_break()", breaks_graph=True)

    def outside_the_graph(self, same: list[ast.expr]) -> Workaround:
        """Have Python evaluate an expression, in each of the places where it stands."""
        old = unparse(same[0])
        new = f"torch.compiler.disable(lambda: {old})()"
        return self._edit(
            f"{new}  # in place of {old}, {self._at(same)}", [(each, new) for each in same], True
        )

    def disabled(self, function: ast.FunctionDef) -> Workaround:
        change = self._script.before(function, "@torch.compiler.disable")
        return self._edit(
            f"@torch.compiler.disable  # on {function.name}, {self._at([function])}", [change], True
        )

    def _before(self, statement: ast.stmt, line: str, breaks_graph: bool = False) -> Workaround:
        text = f"{line}  # before line {self._script.bug.line_in_script(statement.lineno)}"
        return self._edit(text, [self._script.before(statement, line)], breaks_graph)

    def _edit(self, text: str, changes: Sequence[Change], breaks_graph: bool = False) -> Workaround:
        script = self._script
        given = [
            each
            for call in script.calls("compile")
            if self._is_set(call, "fullgraph")
            for each in call.keywords
        ]
        if loosened := [(each.value, "False") for each in given if each.arg == "fullgraph" and breaks_graph]:
            text += ", and without fullgraph=True"
        return Workaround(
            text, with_code(script.bug, script.changed([*changes, *loosened])) if changes else None
        )

    def _at(self, nodes: Iterable[ast.expr | ast.stmt]) -> str:
        lines = sorted({self._script.bug.line_in_script(each.lineno) for each in nodes})
        return f"at line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"

    def _is_set(self, call: ast.Call, name: str) -> bool:
        return any(each.arg == name and self._script.text(each.value) != "False" for each in call.keywords)
