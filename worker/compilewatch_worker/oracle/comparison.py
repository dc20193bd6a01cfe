"""Compares one call's outputs and side effects between the eager pass and the compiled pass."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from compilewatch_common.explanations import MOST_ELEMENTS, Element
from compilewatch_worker.oracle import numerics
from compilewatch_worker.oracle.case import Case
from compilewatch_worker.oracle.excuses import Excuses
from compilewatch_worker.oracle.spies import written_by_spies
from compilewatch_worker.oracle.trace import Call, Value

_MAX_ALIASED_OUTPUTS = 200


@dataclass(frozen=True)
class Difference:
    aspect: str
    path: str
    detail: str
    elements: tuple[Element, ...] = ()


class CallComparison:
    """Compares one call."""

    def __init__(self, key: str, case: Case) -> None:
        self.key, self.eager, self.compiled, self.meta = key, case.eager, case.compiled, case.bug.meta
        self._case, self._excuses = case, Excuses(key, case)
        self._want, self._got = self.eager.calls[key], self.compiled.calls[key]
        self._is_dynamo = self._want.way == "compile" and "plain_operators" not in self._want.marks

    @property
    def is_possible(self) -> bool:
        """Whether both calls had like inputs and ran to their end.

        Random shapes and racing threads can prevent the first, and an outer checkpoint the second.
        """
        if (self._want.stopped or self._got.stopped) and not self._got.raised:
            return False
        inputs = self._got.before
        pairs = [(path, value, inputs[path]) for path, value in self._want.before.items() if path in inputs]
        if self._want.adrift and not self._is_the_same_call(pairs):
            return False
        if self._want.lane or self._want.concurrent:
            return all(
                (a.form, a.text) == (b.form, b.text) for path, a, b in pairs if path.startswith("args")
            )
        return self._want.kind == "backward" or all(
            a.form == b.form for path, a, b in pairs if not self._is_fact(path)
        )

    def first_difference(self) -> Difference | None:
        """Find the first difference that the code does not make on purpose."""
        return next(
            (self._named(each) for each in self._differences() if not self._is_meant(each.path)), None
        )

    def _is_the_same_call(self, pairs: list[tuple[str, Value, Value]]) -> bool:
        """Say whether a script that went on past a failure has called the same code with like values."""
        want, got = self._want, self._got
        names = [
            {path for path in call.before if path.isidentifier() and not self._is_fact(path)}
            for call in (want, got)
        ]
        return want.kind == "backward" or (
            (want.function, want.lines, names[0]) == (got.function, got.lines, names[1])
            and all(a.text == b.text for path, a, b in pairs if not self._is_fact(path))
        )

    def _is_meant(self, path: str) -> bool:
        """Say whether a path differs only because the code asks whether it is being compiled.

        Compiled code gets the answer "no" wherever Dynamo leaves a frame to eager. So it may match eager
        under either answer or, if there is such a frame, under neither.
        """
        other = self._with_other_answer
        if other is None:
            return False
        is_changed = path in self._got.effects and _differ(*self._got.effects[path])
        if path not in other._differing_paths and (path in other._want.results or not is_changed):
            return True
        is_mixed = self._want.way != "compile" or self.compiled.breaks > 0
        return is_mixed and self.depends_on_the_answer(path)

    def depends_on_the_answer(self, path: str) -> bool:
        """Say whether eager gives quite another result if the code is told that it is being compiled."""
        if (other := self._with_other_answer) is None:
            return False
        one, two = self._want.results.get(path), other._want.results.get(path)
        if not (one and two and one.values and two.values and one.form == two.form):
            return _differ(one, two)
        return numerics.are_far_apart(self.eager.array(one.values), other.eager.array(two.values))

    @cached_property
    def _with_other_answer(self) -> "CallComparison | None":
        case = self._case.other
        call = case and case.eager.calls.get(self.key)
        if not (case and call and bool(call.raised) == bool(self._got.raised)):
            return None
        other = CallComparison(self.key, case)
        return other if other.is_possible else None

    @cached_property
    def _differing_paths(self) -> set[str]:
        return {each.path for each in self._differences()}

    def _differences(self) -> Iterator[Difference]:
        if not (self._want.raised or self._got.raised):
            yield from self._differences_in_results()
        yield from self._thread_state()

    def _differences_in_results(self) -> Iterator[Difference]:
        want, got = self._want.results, self._got.results
        # Whatever only the compiled call changed has, in eager, the value that it had before.
        want = {path: old for path, (old, _) in self._got.effects.items()} | want
        paths = list(
            dict.fromkeys([*self._returned(self._want), *self._changed_state(), *self._side_effects()])
        )
        for form in self._differences_in_form(paths, want, got):
            if self._excuses.is_erratic():
                return
            yield form
        alike = (path for path in paths if path in got and want[path].form == got[path].form)
        yield from filter(None, (self._content(path, want[path], got[path]) for path in alike))
        yield from self._aliasing()

    def _returned(self, call: Call) -> list[str]:
        """List the paths of a call's outputs, and of what they yield if both passes know that."""
        is_known = self._want.yields and self._got.yields
        return [*call.outputs, *((call.yields or ()) if is_known else ())]

    def _thread_state(self) -> Iterator[Difference]:
        (want_before, want), (got_before, got) = self._want.states, self._got.states
        for name, value in got.items():
            is_cut_short = self._got.raised and not self._want.raised and value == got_before.get(name)
            if want_before.get(name) == got_before.get(name) and want.get(name) != value and not is_cut_short:
                yield Difference("state", name, f"eager leaves it {want.get(name)}, compiled {value}")

    def _is_fact(self, path: str) -> bool:
        """Say whether a path leads to what the script collects about compiling."""
        facts = written_by_spies(self._case.own_code)
        return bool(facts) and not facts.isdisjoint(re.findall(r"(?:^|\.)(\w+)", path))

    def _side_effects(self) -> Iterator[str]:
        for path, (old, new) in self._got.effects.items():
            if self._got.kind == "step" or self._is_fact(path):
                continue
            if path in self._want.effects:
                before, after = self._want.effects[path]
                if _differ(before, after) and (before.values or not _differ(before, old)):
                    yield path
            # While it compiles, the compiler may run any of the script's code for its own ends.
            elif (
                self._got.kind == "call"
                and _differ(old, new)
                and (path in self._got.after or not self._got.compile_seconds)
            ):
                yield path

    def _named(self, difference: Difference) -> Difference:
        path = re.sub(r"@\d+(?=\.grad$)", "", difference.path)
        is_gradient = difference.aspect == "value" and (self._want.kind == "backward" or ".grad" in path)
        return replace(difference, aspect="gradient" if is_gradient else difference.aspect, path=path)

    def _changed_state(self) -> Iterator[str]:
        want, got = self._want, self._got
        shares_state = (want.concurrent or got.concurrent) and want.kind == "call"
        for path, value in want.after.items():
            if self._is_fact(path) or (shares_state and not path.startswith("args")):
                continue
            if value.type == "Tensor":
                if (_changed(path, want) or _changed(path, got)) and not self._is_stale(path):
                    yield path
            # Libraries keep their own books when compiled, and exported programs leave Python's state be.
            elif (
                want.way == "compile"
                and _changed(path, want)
                and not _differ(want.before.get(path), got.before.get(path))
            ):
                yield path

    def _is_stale(self, path: str) -> bool:
        """Say whether a path is an earlier step's gradient, whose memory a CUDA graph is free to reuse."""
        return "cuda_graphs" in self._got.marks and path.endswith(".grad") and not _changed(path, self._want)

    def _differences_in_form(
        self, paths: list[str], want: dict[str, Value], got: dict[str, Value]
    ) -> Iterator[Difference]:
        for path, value in got.items():
            is_new = not any(each.traced for each in (want.get(path), self._got.before.get(path)) if each)
            if value.traced and is_new and not self._is_fact(path):
                yield Difference("structure", path, f"compiling has left a {value.type} here")
        for path in self._returned(self._got):
            if path not in want:
                yield Difference("structure", path, "only compiled returns this")
        for path in paths:
            expected, actual = want[path], got.get(path)
            if actual is None or actual.type != expected.type:
                if not (self._is_empty_gradient(path, expected, actual) or self._is_recast(expected, actual)):
                    detail = f"eager has {expected.type}, compiled {actual.type if actual else 'Nothing'}"
                    yield Difference("structure", path, detail.replace("Nothing", "nothing"))
                continue
            facts = {name: (getattr(expected, name), getattr(actual, name)) for name in _FACTS}
            if self.meta.compare_strides:
                facts["strides"] = (_telling_strides(expected), _telling_strides(actual))
            if not self._is_dynamo and not expected.requires_grad:
                del facts["requires_grad"]  # A higher-order operator gives all its outputs one node.
            for name, (in_eager, in_compiled) in facts.items():
                if in_eager != in_compiled:
                    aspect = "structure" if name == "subclass" else name
                    yield Difference(aspect, path, f"eager has {in_eager}, compiled {in_compiled}")

    def _is_recast(self, expected: Value, actual: Value | None) -> bool:
        """Say whether a type differs as this way of compiling is meant to make it."""
        types = {expected.type, actual.type if actual else ""}
        is_number = self._want.way == "aoti" and "Tensor" in types and types & {"int", "float", "bool"}
        return not self._is_dynamo and (types <= {"list", "tuple", "immutable_list"} or bool(is_number))

    def _is_empty_gradient(self, path: str, expected: Value, actual: Value | None) -> bool:
        """Say whether compiled gave zeros to an input that eager's backward never reaches."""
        is_gradient = self._want.kind == "backward" or path.endswith(".grad")
        if not (is_gradient and expected.type == "NoneType" and actual and actual.values):
            return False
        return not self.compiled.array(actual.values).any()

    def _aliasing(self) -> Iterator[Difference]:
        if self._want.way == "aoti" or self._want.concurrent or "plain_operators" in self._want.marks:
            return
        want, got = self._want.outputs | self._want.after, self._got.outputs | self._got.after
        tensors = [path for path, value in want.items() if value.span and path in got and got[path].span]
        tensors = [path for path in tensors if path in self._want.outputs or not self._is_stale(path)]
        outputs = (path for path in tensors if path in self._want.outputs and self._want.kind == "call")
        for path in islice(outputs, _MAX_ALIASED_OUTPUTS):
            for other in tensors:
                in_eager = _overlap(want[path], want[other])
                if in_eager != _overlap(got[path], got[other]):
                    where = "in eager only" if in_eager else "only when compiled"
                    yield Difference("aliasing", path, f"shares memory with {other} {where}")

    def _content(self, path: str, want: Value, got: Value) -> Difference | None:
        if (
            want.content == got.content
            or "fake_collectives" in self._got.marks
            or self._excuses.is_address(want, got)
        ):
            return None
        if want.values is None or got.values is None:
            if want.text == got.text or self._excuses.explains_text(path, want):
                return None
            return Difference("value", path, f"eager has {want.text!s:.200}, compiled {got.text!s:.200}")
        if want.values.step != got.values.step:
            return None
        actual, expected = self.compiled.array(got.values), self.eager.array(want.values)
        if actual.shape != expected.shape:
            return Difference("shape", path, f"eager has {expected.size} elements, compiled {actual.size}")
        agree = numerics.agreeing(actual, expected, self._excuses.tolerance(numerics.epsilon_of(want.dtype)))
        if agree.all() or self._excuses.explains_numbers(path, want, actual, expected):
            return None
        elements = tuple(
            Element(index=int(index), eager=str(expected[index]), compiled=str(actual[index]))
            for index in np.flatnonzero(~agree)[:MOST_ELEMENTS]
        )
        detail = numerics.describe_mismatch(actual, expected, agree)
        if want.values.step > 1:
            return Difference("value", path, f"with {want.values.step} elements taken as one, {detail}")
        return Difference("value", path, detail, elements)


_FACTS = ("dtype", "shape", "device", "layout", "requires_grad", "subclass")


def _differ(one: Value | None, other: Value | None) -> bool:
    if one is None or other is None:
        return one is not other
    return (one.form, one.content, one.strides) != (other.form, other.content, other.strides)


def _changed(path: str, call: Call) -> bool:
    return _differ(call.before.get(path), call.after.get(path))


def _telling_strides(value: Value) -> list[int]:
    """List the strides that matter: a dimension of size one can have any."""
    return [step for step, size in zip(value.strides or [], value.shape or [], strict=False) if size > 1]


def _overlap(one: Value, other: Value) -> bool:
    return bool(one.span and other.span and one.span[0] < other.span[1] and other.span[0] < one.span[1])
