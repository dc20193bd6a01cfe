"""What the forms share: reading their fields, and returning to the form when a post is refused."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.web.middleware.admission import FORM_ALLOWANCE
from compilewatch_server.web.middleware.problems import REFUSALS, Refusal, refusal_of

T = TypeVar("T")
FormText = Annotated[str, Form()]
Unit = Literal["characters", "bytes"]
ShowForm = Callable[[Request, FormData, Refusal], Response]


@dataclass(frozen=True)
class _Form:
    show: ShowForm
    limits: Mapping[str, int]
    unit: Unit


_FORMS: dict[object, _Form] = {}


def returns_to(
    show: ShowForm, limits: Mapping[str, int] | None = None, unit: Unit = "characters"
) -> Callable[[T], T]:
    """Have a route's refusals answered by `show`, which draws the form again with what was typed.

    `limits` gives each field's greatest length, in `unit`. The router's `route_class` must be `FormRoute`.
    """

    def register(endpoint: T) -> T:
        _FORMS[endpoint] = _Form(show, limits or {}, unit)
        return endpoint

    return register


class FormRoute(APIRoute):
    """A route that answers every refusal with its form, if it is marked with `returns_to`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, form = super().get_route_handler(), _FORMS.get(self.endpoint)
        if form is None:
            return handler

        async def handle(request: Request) -> Response:
            typed = FormData()
            try:
                most = FORM_ALLOWANCE * request.app.state.context.settings.api.max_body
                typed = await request.form(max_files=0, max_part_size=most)
                _validate_lengths(typed, form)
                return await handler(request)
            except (*REFUSALS, ValidationError) as error:
                problem = _in_form_words(error)
            response = await run_in_threadpool(form.show, request, typed, problem)
            response.headers.update(problem.headers or {})
            return response

        return handle


def _validate_lengths(typed: FormData, form: _Form) -> None:
    for name, most in form.limits.items():
        text = str(typed.get(name, "")).replace("\r\n", "\n")  # Browsers double each line's end.
        length = len(text.encode(errors="replace") if form.unit == "bytes" else text)
        if length > most:
            message = f"the {name} has {length:,} {form.unit}, which is too many: the limit is {most:,}"
            raise CompilewatchError(message)


def _in_form_words(error: Exception) -> Refusal:
    if not isinstance(error, ValidationError | RequestValidationError):
        return refusal_of(error)
    first = error.errors()[0]
    field = next((part for part in reversed(first["loc"]) if isinstance(part, str)), "form")
    reason = first["msg"].removeprefix("Value error, ").replace("String should", "it should")
    return Refusal(422, f"check the {field.replace('_', ' ')} field: {reason[:1].lower()}{reason[1:]}")


def filled(shape: type[T], **defaults: str) -> Callable[[Request], T]:
    """Make a dependency that reads the query, less the empty values of choices that a form left open."""
    adapter = TypeAdapter(shape)

    def read(request: Request) -> T:
        try:
            return adapter.validate_python(defaults | {k: v for k, v in request.query_params.items() if v})
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error

    return read
