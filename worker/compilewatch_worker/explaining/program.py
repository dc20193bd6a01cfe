"""A part of a tape, written out as a standalone script."""

import base64
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from compilewatch_common.bugs import Bug, Metadata, render_bug
from compilewatch_common.operators import operator_names
from compilewatch_worker.explaining import framing
from compilewatch_worker.explaining.framing import Check, Frame
from compilewatch_worker.explaining.inputs import DATA_FILE, Input
from compilewatch_worker.explaining.spelling import statement
from compilewatch_worker.explaining.tape import Step, Tape

Detail = tuple[str, object]
"""Something that the original had and the failure may not need, such as `("strides", tensor)`."""
_NEEDS_ORDER = re.compile(r"searchsorted|bucketize|histogram|segment|embedding_bag|sparse_c|tensor_split")
"""The operators whose result is undefined if an input is not sorted."""


@dataclass(frozen=True)
class Program:
    tape: Tape
    frame: Frame
    steps: list[Step]
    dropped: frozenset[Detail] = frozenset()
    sizes: dict[int, int] = field(default_factory=dict)
    """The size that stands for each of some original sizes."""
    specials: dict[int, str] = field(default_factory=dict)
    """For some inputs, a list of two values to put first and last in it."""
    keeps_gradient_strides: bool = False
    """Ask for the gradients, since accumulating them gives each its input's layout."""

    @cached_property
    def inputs(self) -> dict[int, Input]:
        """The tensors that are read and not made here, as they were when first read."""
        made = {number for step in self.steps for number in step.makes}
        found: dict[int, Input] = {}
        for step in self.steps:
            for number, value in step.reads.items():
                if number not in made and number not in found:
                    elements = self.tape.array(value.values) if value.values else np.zeros(0)
                    found[number] = Input(value, elements)
        return found

    @property
    def operators(self) -> list[str]:
        return operator_names(step.operator for step in self.steps)

    @property
    def details(self) -> list[Detail]:
        """List what could still be dropped."""
        found: list[Detail] = [*self.frame.details, *(("setting", line) for line in self.tape.settings)]
        found += [("autocast", step.autocast) for step in self.steps if step.autocast]
        found += [("cotangent", None)] if self.tape.is_backward else []
        for number, each in self.inputs.items():
            found += [("values", number)] if each.is_whole else []
            found += [("spread", number)] if each.is_float else []
            found += [] if each.is_contiguous else [("strides", number)]
            found += [("grad", number)] if self._had_grad(number) else []
        return [detail for detail in dict.fromkeys(found) if detail not in self.dropped]

    def checked(self, meta: Metadata) -> Iterator[Bug]:
        """Write the script with each check that might show its failure to plain Python, the widest first."""
        dtypes = [each.dtype for each in self.inputs.values()]
        yield (wide := self.bug(meta, Check(dtypes, False)))
        if (strict := self.bug(meta, Check(dtypes, True))).script != wide.script:
            yield strict

    def bug(self, meta: Metadata, check: Check | None = None) -> Bug:
        """Write the script."""
        saved: dict[str, Any] = {}
        making = list(self._making(saved))
        names = [self._names[number] for number in self.inputs]
        code = framing.script(
            self.frame.without(self.dropped),
            parameters=names,
            body=self._body(),
            setup=[line for line in self.tape.settings if self._has("setting", line)],
            run=[*([f'saved = np.load("{DATA_FILE}")'] if saved else []), *making, *self._calling(names)],
            check=check,
        )
        files = {DATA_FILE: _packed(saved)} if saved else {}
        meta = meta.model_copy(update={"files": list(files)})
        return Bug(id="repro", script=render_bug(meta, code), meta=meta, files=files)

    def _has(self, name: str, what: object = None) -> bool:
        return (name, what) not in self.dropped

    def _is_searched(self, number: int) -> bool:
        return any(number in step.reads and _NEEDS_ORDER.search(step.operator) for step in self.steps)

    def _had_grad(self, number: int) -> bool:
        return any(
            step.grad and step.reads[number].requires_grad for step in self.steps if number in step.reads
        )

    @cached_property
    def _with_grad(self) -> list[int]:
        return [number for number in self.inputs if self._had_grad(number) and self._has("grad", number)]

    @cached_property
    def _written(self) -> list[int]:
        return [number for number in self.inputs if any(number in step.writes for step in self.steps)]

    @cached_property
    def _names(self) -> dict[int, str]:
        letters = "xyzw" if len(self.inputs) <= 4 else [f"x{n}" for n in range(len(self.inputs))]
        made = (number for step in self.steps for number in step.makes if number is not None)
        return dict(zip(self.inputs, letters, strict=False)) | {n: f"t{i}" for i, n in enumerate(made, 1)}

    @cached_property
    def _outputs(self) -> list[int]:
        """What no later step reads, and what the original returned."""
        read = {number for step in self.steps for number in step.reads if number not in step.writes}
        made = [number for step in self.steps for number in step.makes if number is not None]
        return [number for number in made if number not in read or number in self.tape.returned]

    def _size(self, size: int) -> str:
        """Spell a size in the function: under dynamic shapes by an input that has it."""
        if size > 1 and self.frame.without(self.dropped).is_dynamic:
            for number, each in self.inputs.items():
                if size in (shape := each.value.shape or []):
                    return f"{self._names[number]}.shape[{shape.index(size)}]"
        return str(self.sizes.get(size, size))

    def _contexts(self, step: Step) -> list[str]:
        contexts = [step.autocast] if step.autocast and self._has("autocast", step.autocast) else []
        return contexts + (["torch.no_grad()"] if self._with_grad and not step.grad else [])

    def _body(self) -> list[str]:
        lines: list[str] = []
        for contexts, steps in groupby(self.steps, self._contexts):
            lines += [f"with {', '.join(contexts)}:"] if contexts else []
            lines += ["    " * bool(contexts) + statement(step, self._names, self._size) for step in steps]
        result = ", ".join(self._names[number] for number in self._outputs)
        if len(self._outputs) == 1 and lines[-1].startswith(f"{result} = "):
            result = lines.pop().removeprefix(f"{result} = ")
        return [*lines, f"return {result}"] if result else lines

    def _making(self, saved: dict[str, Any]) -> Iterator[str]:
        for number, each in self.inputs.items():
            name, shape = self._names[number], [self.sizes.get(size, size) for size in each.value.shape or []]
            if each.is_whole and self._has("values", number):
                text, array = each.exact(shape, name)
                saved.update({} if array is None else {name: array})
            else:
                text = each.seeded(shape, self._has("spread", number))
                text += ".sort().values" * (self._is_searched(number) and each.is_sorted)
            if number in self.specials:
                text = each.with_ends(text, self.specials[number])
            if not each.is_contiguous and self._has("strides", number):
                text = each.laid_out(text, shape)
            yield f"{name} = {text}" + ".requires_grad_()" * (number in self._with_grad)

    def _calling(self, names: list[str]) -> Iterator[str]:
        # A leaf that needs a gradient may not be written to, so the function gets a copy.
        copied = {self._names[number] for number in self._written if number in self._with_grad}
        call = f"f({', '.join(name + '.clone()' * (name in copied) for name in names)})"
        if not self.tape.is_backward:
            # A write through a view changes an input too.
            shows_inputs = any(step.writes for step in self.steps) or self.frame.failure.signature.startswith(
                "aliasing"
            )
            yield "return " + ", ".join([call, *names * shows_inputs])
            return
        # `randn_like` would draw in the order of the result's strides, which may rightly differ.
        loss = "(out * torch.randn(out.shape).to(out)).sum()" if self._has("cotangent") else "out.sum()"
        leaves = [self._names[number] for number in self._with_grad]
        if len(self._outputs) == 1:
            yield f"out = {call}"
        else:
            loss = f"sum({loss} for out in {call} if out.requires_grad)"
        if self.keeps_gradient_strides:
            yield f"return torch.autograd.grad({loss}, [{', '.join(leaves)}], allow_unused=True)"
        else:
            yield from (f"{loss}.backward()", "return " + ", ".join(f"{name}.grad" for name in leaves))


def _packed(arrays: dict[str, Any]) -> str:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return base64.b64encode(buffer.getvalue()).decode()
