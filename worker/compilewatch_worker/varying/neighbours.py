"""Derives programs that differ from a taped call in one way each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from compilewatch_common.operators import operator_name
from compilewatch_common.similarity import EVERYDAY
from compilewatch_worker.explaining.framing import made_dynamic
from compilewatch_worker.explaining.program import Program
from compilewatch_worker.explaining.tape import Step
from compilewatch_worker.oracle.trace import Value
from compilewatch_worker.varying import relatives

_MOST_STEPS, _MOST_SIZES = 4, 3
_ODD_SIZE = 37
"""Longer than a vector of any dtype but bytes, and with a remainder."""
_FLOATS, _INTEGERS = (
    ("float64", "bfloat16", "float16", "float32"),
    ("int64", "int32", "int8", "uint8", "bool"),
)
_SPECIAL_FLOATS = {
    "NaN": "[torch.nan, torch.nan]",
    "infinities": "[torch.inf, -torch.inf]",
    "signed zeros": "[-0.0, 0.0]",
}
Neighbour = tuple[str, Program]
"""The change in words, and the program that has it."""


def standalone(program: Program) -> Program:
    """Replace the values that would need a data file with seeded ones."""
    inputs = program.inputs.items()
    large = {
        n for n, each in inputs if each.is_whole and each.exact(each.value.shape or [], "")[1] is not None
    }
    return replace(program, dropped=program.dropped | {("values", number) for number in large})


def backward(program: Program) -> Iterator[Neighbour]:
    if not program.tape.is_backward and any(each.is_float for each in program.inputs.values()):
        needing = _with_inputs(program, lambda value: {"requires_grad": _is_float(value)})
        steps = [step.model_copy(update={"grad": True}) for step in needing.steps]
        yield "backward", replace(needing, steps=steps, tape=replace(program.tape, is_backward=True))


def sibling_operators(program: Program) -> Iterator[Neighbour]:
    for step, name in _telling_steps(program):
        for other in relatives.siblings(name):
            callee = f"{step.callee.rpartition('.')[0]}.{other}"
            yield f"{other} in place of {name}", _with_step(program, step, callee=callee, operator=other)


def other_arguments(program: Program) -> Iterator[Neighbour]:
    for step, name in _telling_steps(program):
        for place, text in enumerate(step.arguments):
            for other in relatives.other_values(text):
                arguments = [*step.arguments[:place], other, *step.arguments[place + 1 :]]
                yield f"{name} with {other} for {text}", _with_step(program, step, arguments=arguments)
        given = [
            (key, other) for key, text in step.keywords.items() for other in relatives.other_values(text)
        ]
        for key, text in given + relatives.further_keywords(name):
            if step.keywords.get(key) != text:
                keywords = step.keywords | {key: text}
                yield f"{name} with {key}={text}", _with_step(program, step, keywords=keywords)


def other_forms(program: Program) -> Iterator[Neighbour]:
    """Yield each operator's in-place form, and its form with `out=`."""
    for step, name in _telling_steps(program):
        first = next((number for number in step.reads if step.arguments[:1] == [f"${number}"]), None)
        if first is None or step.writes or step.unpacks:
            continue
        yield f"{name} in place", _with_step(program, step, callee=f".{name}_", writes=[first])
        spare = 1 + max(number or 0 for each in program.steps for number in (*each.makes, *each.reads))
        writing = {
            "callee": f"torch.{name}" if step.callee.startswith(".") else step.callee,
            "keywords": step.keywords | {"out": f"torch.empty_like(${spare})"},
            "reads": step.reads | {spare: step.reads[first]},
        }
        pair = [step.model_copy(update={"makes": [spare]}), step.model_copy(update=writing)]
        steps = [new for each in program.steps for new in (pair if each is step else [each])]
        yield f"{name} with out=", replace(program, steps=steps)


def other_dtypes(program: Program) -> Iterator[Neighbour]:
    """Give another dtype to every input that has the first one's."""
    for first in list(program.inputs.values())[:1]:
        for dtype in (*_FLOATS, "int64", "complex64") if first.is_float else (*_INTEGERS, "float32"):
            if dtype != first.dtype:
                yield f"{dtype} for {first.dtype}", _retyped(program, first.dtype, dtype)


def other_sizes(program: Program) -> Iterator[Neighbour]:
    shapes = {number: each.value.shape or [] for number, each in program.inputs.items()}
    sizes = list(dict.fromkeys(size for shape in shapes.values() for size in reversed(shape) if size > 1))
    for size in sizes[:_MOST_SIZES]:
        seeded = {("values", number) for number, shape in shapes.items() if size in shape}
        for other in (0, 1, _ODD_SIZE + 2 * (size == _ODD_SIZE)):
            resized = replace(
                program, sizes={size: other}, dropped=program.dropped | (set() if other == 1 else seeded)
            )
            yield f"size {other} for {size}", resized


def other_strides(program: Program) -> Iterator[Neighbour]:
    yield "contiguous inputs", _laid_out(program, _strides)
    yield "transposed inputs", _laid_out(program, lambda shape: _strides(shape[::-1])[::-1])
    yield "channels_last inputs", _laid_out(program, _channels_last)
    yield "inputs with gaps", _laid_out(program, lambda shape: [2 * step for step in _strides(shape)])


def dynamic_shapes(program: Program) -> Iterator[Neighbour]:
    if not program.frame.is_dynamic:
        yield "dynamic shapes", replace(program, frame=made_dynamic(program.frame))


def special_values(program: Program) -> Iterator[Neighbour]:
    for number, each in list(program.inputs.items())[:1]:
        values = _SPECIAL_FLOATS if each.is_float else {"zero and minus one": "[0, -1]"}
        for name, text in values.items():
            yield f"{name} in the first input", replace(program, specials={number: text})


def _telling_steps(program: Program) -> list[tuple[Step, str]]:
    """Choose a few steps, one for each operator. The everyday operators come last."""
    by_name = {operator_name(step.operator): step for step in reversed(program.steps)}
    return [
        (by_name[name], name) for name in sorted(by_name, key=lambda name: name in EVERYDAY)[:_MOST_STEPS]
    ]


def _with_step(program: Program, step: Step, **changes: Any) -> Program:
    return replace(
        program, steps=[each.model_copy(update=changes) if each is step else each for each in program.steps]
    )


def _with_inputs(program: Program, changes: Callable[[Value], dict[str, Any]]) -> Program:
    """Describe each input anew, by the fields that `changes` returns for it."""
    new = {
        number: each.value.model_copy(update=changes(each.value)) for number, each in program.inputs.items()
    }
    steps = [
        step.model_copy(update={"reads": {n: new.get(n, value) for n, value in step.reads.items()}})
        for step in program.steps
    ]
    return replace(program, steps=steps)


def _retyped(program: Program, old: str, new: str) -> Program:
    changes = {"dtype": new} | ({"requires_grad": False} if new in _INTEGERS else {})
    return _with_inputs(program, lambda value: changes if value.dtype == old else {})


def _laid_out(program: Program, layout: Callable[[list[int]], list[int]]) -> Program:
    return _with_inputs(program, lambda value: {"strides": layout(value.shape or [])})


def _strides(shape: list[int]) -> list[int]:
    """Work out the strides of a contiguous tensor."""
    return [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]


def _channels_last(shape: list[int]) -> list[int]:
    if len(shape) != 4:
        return _strides(shape)
    _, channels, height, width = shape
    return [height * width * channels, 1, width * channels, channels]


def _is_float(value: Value) -> bool:
    return "float" in (value.dtype or "") or "complex" in (value.dtype or "")
